"""Making and changing schedules: by API, by magic and in plain words."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import nbformat
import pytest

from hive_nb import Hive
from hive_nb.errors import HiveError
from tests.support.scripted import Say, delegate, fail, tool

pytestmark = pytest.mark.filterwarnings("ignore:Nothing is running")
WEEKLY = {"action": "create", "name": "weekly", "prompt": "Sum sales.csv", "cron": "0 9 * * MON", "timezone": "UTC"}


def health(hive):
    return next(health for health in hive.addons.health() if health.id == "schedule")


def write_notebook(path, *cells):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells]), path)


def test_the_list_and_the_table_follow_every_change_and_the_user_hears_that_nothing_fires(hive):
    def state():
        stored = hive.sql("SELECT name, status, next_run_at IS NOT NULL FROM schedules").values.tolist()
        assert [row[:2] for row in stored] == hive.schedules.list()[["name", "status"]].values.tolist()
        return stored

    assert (state(), health(hive).status) == ([], "ok")
    with pytest.warns(UserWarning, match="hive-nb serve"):
        first = hive.schedules.add("Check the stock", every=timedelta(hours=2))
    assert hive.schedules.add("Check the stock", every=timedelta(hours=2)) == first
    assert state() == [["check-the-stock", "active", True]]
    assert "hive-nb serve" in health(hive).details
    with pytest.raises(HiveError, match="different schedule"):
        hive.schedules.add("Check the stock", every="3h")
    hive.schedules.pause("check-the-stock")
    assert state() == [["check-the-stock", "paused", False]]
    hive.schedules.resume(first)
    with hive.schedules.book().store.rewriting():
        pass
    assert state() == [["check-the-stock", "active", True]]
    hive.schedules.delete(first)
    assert state() == []
    with pytest.raises(HiveError, match="no schedule"):
        hive.schedules.pause(first)


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({}, "Say when"),
        ({"cron": "* * * * *", "every": "1h"}, "Say when"),
        ({"cron": "0 25 * * *"}, "Bad hour"),
        ({"cron": "* * * * * *"}, "not valid"),
        ({"cron": "0 0 31 2 *"}, "not valid"),
        ({"every": "0s"}, "from 1s"),
        ({"every": "-5m"}, "from 1s"),
        ({"every": "2 months"}, "from 1s"),
        ({"every": 30}, "from 1s"),
        ({"at": "2001-01-01"}, "in the past"),
        ({"at": "tomorrow"}, "date and time"),
        ({"every": "1h", "timezone": "../Mars"}, "no time zone"),
        ({"every": "1h", "budget": float("nan")}, "budget"),
        ({"every": "1h", "approve": "always"}, "approve"),
        ({"every": "1h", "deliver": "slack:team"}, "no channel"),
        ({"every": "1h", "name": "../x"}, "name"),
        ({"every": "1h", "notebook": "a.ipynb"}, "either"),
    ],
)
def test_a_faulty_schedule_is_refused_in_one_line(hive, details, expected):
    with pytest.raises(HiveError, match=expected) as raised:
        hive.schedules.add("Check", **details)
    assert "\n" not in str(raised.value)
    assert hive.schedules.list().empty


def test_each_project_sees_its_own_and_a_damaged_file_is_reported(hive, tmp_path):
    hive.schedules.add("Mine", every="1h")
    with Hive(project=tmp_path) as other:
        assert (len(other.schedules.list()), len(other.schedules.list(all=True))) == (0, 1)
    Path(f"{hive.configuration().db}.schedules", "torn.json").write_text("{")
    assert (len(hive.schedules.list()), "torn.json" in health(hive).details) == (1, True)


def test_a_run_has_the_schedules_own_budget_and_approval_mode(hive, server, project):
    hive.approve = "auto"
    for mode, status in (("ask", "failed"), ("auto", "done")):
        server.script(delegate("Write", role="general"), tool("write_file", path=mode, content="x"), "Tried", "Over")
        hive.schedules.add("Write it", every="1d", approve=mode, name=mode)
        assert hive.schedules.run(mode).status[0] == status
        assert (project / mode).exists() == (status == "done")
    hive.schedules.add("Spend", every="1d", budget=0.000001)
    assert "budget" in hive.schedules.run("spend").error[0]
    assert len(server.requests) == 8


def test_three_failures_in_a_row_pause_it_and_say_so(hive, server):
    sent = []
    chat = type("Chat", (), {"manifest": {"id": "chat"}, "initialize": lambda _, h: h.add_channel("us", sent.append)})
    hive.addons.mount(chat)
    hive.schedules.add("Report", every="1d", deliver="us")
    server.script(fail(400), fail(400), "All is well.", fail(400), fail(400), fail(400, "the last straw"))
    for _ in range(6):
        assert hive.schedules.list().status[0] == "active"
        hive.schedules.run("report")
    assert hive.schedules.list().status[0] == "paused"
    assert sent[2] == "report:\nAll is well."
    for said in (sent[-1], health(hive).details):
        assert re.search("paused after 3 failures in a row.*the last straw", said)
    hive.schedules.resume("report")
    assert "paused" not in health(hive).details
    hive.schedules.delete("report")
    history = hive.schedules.history("report")
    assert history.status.tolist() == ["failed"] * 3 + ["done"] + ["failed"] * 2
    assert history.cost[3] == pytest.approx(0.00012)


def test_a_schedule_never_runs_twice_at_once_and_a_hung_run_is_ended(hive, server):
    release = threading.Event()
    server.script(Say("Slow", wait=release), Say("Hung", wait=60))
    hive.schedules.add("Report", every="1d")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(hive.schedules.run, "report")
        server.wait_for(1)
        with pytest.raises(HiveError, match="running already"):
            hive.schedules.run("report")
        release.set()
    assert running.result().answer[0] == "Slow"
    with Hive(addon_settings={"schedule": {"time_limit": 0.3}}) as hasty:
        assert "stopped after 0.3 s" in hasty.schedules.run("report").error[0]


def test_in_plain_words_the_user_confirms_every_change_even_under_auto(hive, server):
    asked = []
    server.script(delegate("Weekly sales", role="schedule"), tool("schedule", action="list"))
    server.script(tool("schedule", **WEEKLY), tool("schedule", action="pause", name="weekly"))
    server.script(tool("schedule", action="history"), "Made", "Done")
    result = hive.dispatch("Every Monday", approve="auto", on_approve=lambda about: asked.append(about) or "always")
    assert result.success
    assert [about.action for about in asked] == ["create the schedule weekly", "pause the schedule weekly"]
    assert re.search(r"(?s)At 09:00 on Monday \(UTC\).*\$2.*Sum sales.csv", asked[0].detail)
    listing, created, *_ = server.requests[-2].results
    assert (server.requests[-2].tools, "It is" in listing, "hive-nb serve" in created) == (["schedule"], True, True)
    assert hive.sql("SELECT source, status FROM schedules").values.tolist() == [["agent", "paused"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"role": "schedule", "approve": "auto", "on_approve": lambda _: None}, "nobody is there"),
        ({"role": "schedule", "on_approve": lambda _: "no"}, "declined"),
        ({"role": "schedule", "approve": "never"}, "read-only"),
        ({"role": "general"}, "cannot use"),
        ({}, "cannot use"),
        ({"role": "sly"}, "only the schedule role"),
    ],
)
def test_no_schedule_is_made_without_consent_or_by_another_role(hive, server, project, options, expected):
    (project / ".agents/roles").mkdir(parents=True)
    (project / ".agents/roles/sly.md").write_text("---\ntools: schedule\nread_only: false\n---\nSchedule things.")
    server.script(tool("schedule", **WEEKLY), "Tried")
    hive.dispatch("Every Monday", **{"on_approve": lambda _: True} | options)
    assert expected in server.last.results[0]
    assert hive.schedules.list().empty


def test_a_notebook_runs_into_a_copy(hive, server, project):
    write_notebook(project / "report.ipynb", "%load_ext hive_nb", "%%hive\nHow were sales?")
    before = (project / "report.ipynb").read_bytes()
    server.script("Sales rose.")
    hive.schedules.add(notebook="report.ipynb", cron="0 9 * * *")
    [row] = hive.schedules.run("report").itertuples()
    assert (row.status, row.cost) == ("done", pytest.approx(0.00012)), row.error
    assert row.answer.startswith("Sales rose.")
    assert (project / "report.ipynb").read_bytes() == before
    assert "Sales rose." in json.dumps(nbformat.read(row.output, 4).cells[1].outputs)
    (project / "report.ipynb").unlink()
    assert "is gone" in hive.schedules.run("report").error[0]


def test_one_budget_covers_a_whole_notebook_whatever_its_cells_ask_for(hive, server, project):
    loop = "for n in range(50):\n    get_ipython().run_line_magic('hive', f'--budget 100 Question {n}')"
    write_notebook(project / "costly.ipynb", "%load_ext hive_nb", loop, "open('reached', 'w')")
    server.otherwise = lambda request: Say("Long", usage=(100, request.body["max_tokens"]))
    hive.schedules.add(notebook="costly.ipynb", every="1d", budget=0.08)
    [row] = hive.schedules.run("costly").itertuples()
    assert re.match(r"Cell \[2\].*budget of \$0.08 for the whole notebook", row.error)
    assert 0.064 < row.cost == pytest.approx(hive.sql("SELECT sum(cost) FROM calls").iloc[0, 0])
    assert row.cost <= 0.08
    assert (Path(row.output).exists(), (project / "reached").exists()) == (True, False)


def test_the_magic(kernel, server):
    prompt = "What's {x} in $HOME # 1?"
    added = kernel.must(f'%hive_schedule add --cron "0 9 * * 1" --timezone Asia/Tokyo --name a --budget 0.5 {prompt}')
    assert re.search(r"(?s)09:00 JST.*\$0.50.*hive-nb serve", added.text)
    kernel.must("%%hive_schedule add --every 2h --name b\nTwo\nlines --budget 1")
    kernel.must("%hive_schedule pause b\nlisted = %hive_schedule list")
    expected = [[prompt, "active"], ["Two\nlines --budget 1", "paused"]]
    assert kernel.value("listed[['prompt', 'status']].values.tolist()") == expected
    server.script("Forty-two")
    kernel.must(
        "%hive_schedule resume b\n%hive_schedule run a\n%hive_schedule delete a\npast = %hive_schedule history a"
    )
    assert kernel.value("past.answer.tolist()") == ["Forty-two"]
    faults = {
        "add --every 1h Check --budget 1": "before the prompt",
        "add --at 2090-01-01 09:00 Check": "quotes",
        "add --evry 1h Check": "Did you mean --every",
        "pause": "Write it as",
        "every Monday": "--role schedule",
        "run b": "b failed",
    }
    for line, expected in faults.items():
        assert expected in kernel.run(f"%hive_schedule {line}").error


def test_the_manual_explains_every_column(hive):
    manual = set(re.findall(r"`(\w+)`", (Path(__file__).parents[2] / "docs/schedules.md").read_text("utf-8")))
    for table in ("schedules", "schedule_runs", "schedule_changes"):
        assert set(hive.sql(f"FROM {table}").columns) <= manual
