import json

import numpy as np
import pandas as pd
import pytest

from hive_nb import Hive
from hive_nb.history.shared_takes import export_runs, import_runs
from tests.support.kernel import Kernel
from tests.support.scripted import Say, delegate, fail, python, tool

SETUP = "%load_ext hive_nb\nimport pandas as pd\nsales = pd.DataFrame({'amount': [1, None, 3]})"


def sales(changed=False):
    amounts = np.arange(10_000.0)
    amounts[7777] += changed
    return pd.DataFrame({"amount": amounts})


def counts_rows(request):
    return f"{request.results[-1]} rows." if request.results else python("len(sales)")


def ask(prompt="How many rows?", replay="auto", **options):
    """Each time in a new Hive, as after a restart."""
    with Hive() as hive:
        return hive.dispatch(prompt, replay=replay, **options)


def test_restart_and_run_all_is_free_needs_no_key_and_recreates_everything(server, project, monkeypatch):
    plot = "import matplotlib.pyplot as plt\nplt.plot([1])\nprint(np.random.random())"
    server.script(delegate("clean it", "plot it", role="general"), "Cleaned.", "Two are left.")
    server.on("clean it", Say(calls=[("python", {"code": "sales = sales.dropna()", "keep": ["sales"]})], wait=1), "ok")
    server.on("plot it", python(plot), "drawn")
    cells = ["%%hive\nClean @sales.", "%%hive --out said\nAnd how many are left?"]
    monkeypatch.setenv("HIVE_MODEL", "deepseek:scripted")
    with Kernel(project, {"DEEPSEEK_API_KEY": "dummy-key"}) as first:
        first.must(SETUP)
        first.must(cells[0], cellId="a", answers=["y"])
        first.must(cells[1], cellId="b")
    asked = len(server.requests)

    with Kernel(project) as second:
        second.must(SETUP + "\nunrelated = pd.DataFrame({'x': [1]})")
        cleaned, followed = second.must(cells[0], cellId="a"), second.must(cells[1], cellId="b")
        assert second.value("(len(sales), said)") == (2, "Two are left.")
        assert cleaned.shown("image/png")
        assert all(words in followed.text for words in ("replayed from 20", "$0.00", "--fresh"))
        second.must("spent = %hive_sql SELECT count(*) AS n, sum(cost) AS cost FROM calls WHERE replayed")
        assert second.value("[int(spent.n[0]), float(spent.cost[0])]") == [asked, 0]
        assert "DEEPSEEK_API_KEY" in second.run("%%hive --fresh\nClean @sales.", cellId="a").error
    assert len(server.requests) == asked


def test_it_goes_live_from_the_first_difference(server):
    server.otherwise = counts_rows
    assert not ask(variables={"sales": sales()}).replayed
    assert ask(variables={"sales": sales(), "other": 1}).replayed
    changed = ask(variables={"sales": sales(changed=True)})
    assert (changed.replayed, changed.replayed_calls, len(server.requests)) == (False, 1, 3)
    assert ask(variables={"sales": sales()}).replayed


@pytest.mark.parametrize("prompt", ["What is in sales?", "What is in my table?"])
def test_an_answer_given_without_code_is_not_replayed_for_other_data(server, prompt):
    server.otherwise = "Amounts."
    ask(prompt, variables={"sales": sales()})
    assert ask(prompt, variables={"sales": sales(), "new": sales()}).replayed
    assert not ask(prompt, variables={"sales": sales().head(5)}).replayed


@pytest.mark.parametrize(
    "reading",
    [
        tool("read_file", path="data/a.csv"),
        python("len(pd.read_csv('data/a.csv'))"),
        python("import glob; len([open(name).read() for name in glob.glob('data/*.csv')])"),
    ],
)
def test_a_change_deep_in_a_file_is_noticed(server, project, reading):
    (project / "data").mkdir()
    sales().to_csv(project / "data" / "a.csv")
    server.otherwise = lambda request: "Fine." if request.results else reading
    ask(role="explore")
    assert ask(role="explore").replayed
    sales(changed=True).to_csv(project / "data" / "a.csv")
    assert not ask(role="explore").replayed


def test_other_options_models_or_instructions_run_live(server, project, monkeypatch):
    server.otherwise = "Yes."
    ask()
    assert ask(budget=1).replayed
    for options in ({"replay": "off"}, {"replay": None}, {"system": "Be brief."}, {"model": "custom:other"}):
        assert not ask(**options).replayed
    monkeypatch.setenv("HIVE_MODEL", "custom:newer")
    assert not ask().replayed
    (project / "AGENTS.md").write_text("Use euros.")
    assert not ask().replayed


def test_an_edited_earlier_turn_sends_later_ones_live(server):
    server.otherwise = "Same words."

    def run_all(*prompts):
        with Hive() as hive:
            return [hive.dispatch(p, follow_up=True, cell_id=str(n)).replayed for n, p in enumerate(prompts)]

    assert run_all("one", "two") == [False, False]
    assert run_all("one", "two") == [True, True]
    assert run_all("edited", "two") == [False, False]


def test_a_cell_that_made_a_variable_replays_with_or_without_it(server):
    server.script(python("total = sum(rows)", keep=["total"]), "Saved.")
    ask("Save the sum of rows as total.", variables={"rows": [1, 2], "total": 3})
    again = ask("Save the sum of rows as total.", variables={"rows": [1, 2]})
    assert (again.replayed, again.variables) == (True, {"total": 3})


def test_a_failed_run_is_not_replayed_but_a_capped_one_goes_on(server):
    server.script(python("1 + 1"), fail(400))
    ask()
    server.script(Say(calls=[("python", {"code": "1 + 1"})], usage=(1000, 9000)))
    capped = ask(budget=0.025)
    assert (capped.status, capped.replayed_calls) == ("capped", 0)
    server.script("Two.")
    resumed = ask(budget=1)
    assert (resumed.text, resumed.replayed_calls, len(server.requests)) == ("Two.", 1, 4)


def test_a_run_with_effects_runs_live_and_only_shows_it_dated(server, project):
    server.otherwise = lambda r: "Written." if r.results else tool("write_file", path="out.txt", content="x")
    options = {"role": "general", "approve": "auto"}
    ask(**options)
    assert ask(**options).replayed_calls == 0
    (project / "out.txt").unlink()
    notices = []
    shown = ask(replay="only", on_event=lambda event: notices.append(getattr(event, "text", "")), **options)
    assert (shown.text, len(server.requests), (project / "out.txt").exists()) == ("Written.", 4, False)
    assert any("recorded on 20" in text and "write_file" in text for text in notices)


def test_only_fails_on_a_difference_and_names_it(server):
    server.otherwise = counts_rows
    assert "is not recorded" in ask(replay="only").error
    ask(variables={"sales": sales()})
    assert "sales has changed" in ask(replay="only", variables={"sales": sales(changed=True)}).error
    assert len(server.requests) == 2


def test_a_difference_never_switches_to_another_model_quietly(server, monkeypatch):
    monkeypatch.delenv("HIVE_MODEL")
    monkeypatch.delenv("HIVE_BASE_URL")
    for name in ("DEEPSEEK", "GROQ"):
        monkeypatch.setenv(f"{name}_BASE_URL", server.url)
    monkeypatch.setenv("DEEPSEEK_API_KEY", "dummy-key")
    server.otherwise = counts_rows
    ask(variables={"sales": sales()})
    monkeypatch.delenv("DEEPSEEK_API_KEY")
    monkeypatch.setenv("GROQ_API_KEY", "dummy-key")
    assert ask(variables={"sales": sales()}).replayed
    assert "out of reach" in ask(variables={"sales": sales(changed=True)}).error
    assert len(server.requests) == 2


def test_without_cell_ids_a_recording_serves_once(server):
    server.otherwise = "Yes."
    ask(follow_up=True)
    with Hive() as hive:
        assert hive.dispatch("How many rows?", follow_up=True).replayed
        hive.conversation.turns.clear()
        assert not hive.dispatch("How many rows?", follow_up=True).replayed


def test_someone_elses_recording_carries_no_approval(server, project, tmp_path, monkeypatch):
    server.script(python("rows = rows[:1]", keep=["rows"]), "Cut.")
    ask(variables={"rows": [1, 2]}, on_approve=lambda _: True)
    mine = ask(variables={"rows": [1, 2]})
    assert mine.replayed
    exported = json.dumps(export_runs(tmp_path / "hive-home", project, [mine.run_id], memories=False))

    monkeypatch.setenv("HIVE_HOME", str(tmp_path / "colleague"))
    assert [import_runs(tmp_path / "colleague", project, json.loads(exported)) for _ in range(2)] == [1, 0]
    assert not ask(replay="only", variables={"rows": [1, 2]}).success
    assert ask(replay="only", variables={"rows": [1, 2]}, approve="auto").variables == {"rows": [1]}


def test_code_that_holds_a_secret_is_never_replayed_masked(server, monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    server.otherwise = lambda r: "Done." if r.results else python("size = len('postgres!')", keep=["size"])
    assert [ask().variables for _ in range(3)] == [{"size": 9}] * 3


@pytest.mark.parametrize("prompt", ["Total of @sales?", "Total of sales?"])
def test_an_answer_about_a_missing_table_goes_live_once_it_is_loaded(server, prompt):
    server.otherwise = "There is no such variable."
    ask(prompt)
    assert ask(prompt, variables={"Total": 1}).replayed
    assert not ask(prompt, variables={"sales": sales()}).replayed


def test_out_is_an_input_unless_it_holds_the_cells_own_answer(server):
    server.otherwise = lambda _: f"answer {len(server.requests)}"
    namespace = {"note": "hola"}
    with Hive(namespace=namespace, replay="auto") as hive:
        hive.dispatch("Translate note.", out="note")
        namespace["note"] = "adios"
        assert not hive.dispatch("Translate note.", out="note").replayed

        hive.dispatch("Write a summary.", out="summary")
        fresh = hive.dispatch("Write a summary.", out="summary", replay="off")
        assert hive.dispatch("Write a summary.", out="summary").text == fresh.text == "answer 4"


def test_a_value_that_the_model_copied_from_its_description_is_compared(server):
    server.otherwise = lambda r: "Some." if r.results else python("(sales.amount > 100).sum()")
    ask(variables={"sales": sales(), "LIMIT": 100, "started": 1234.5})
    assert ask(variables={"sales": sales(), "LIMIT": 100, "started": 2345.6}).replayed
    assert not ask(variables={"sales": sales(), "LIMIT": 5}).replayed


def test_a_file_named_by_a_variable_is_compared(server, project):
    server.otherwise = lambda r: "It rises." if r.results else python("table = pd.read_csv(path)")
    sales().to_csv("a.csv")
    ask(variables={"path": project / "a.csv"})
    sales(changed=True).to_csv("a.csv")
    assert not ask(variables={"path": project / "a.csv"}).replayed


def test_a_cell_that_runs_again_beside_what_it_made_is_free(server):
    server.script(python("top = max(rows)"), python("top", keep=["top"]), "Kept.")
    with Hive(namespace={"rows": [1, 2], "a": 1}, replay="auto") as hive:
        hive.dispatch("Keep the largest of rows as a number.")
        hive.namespace["a"] = 2
        assert hive.dispatch("Keep the largest of rows as a number.").replayed


def test_turns_after_a_compaction_replay(server):
    full = fail(400, "maximum context length", code="context_length_exceeded")
    server.script("one", full, "a summary", "two", "three")

    def run_all():
        with Hive() as hive:
            return [hive.dispatch(name, follow_up=True, cell_id=name).replayed for name in "abc"]

    assert [run_all(), run_all()] == [[False] * 3, [True] * 3]


def test_background_workers_replay_in_their_recorded_order(server):
    starts = [("agent", {"role": "explore", "task": task, "background": True}) for task in ("slow", "quick")]
    server.script(Say(calls=starts))
    server.on("slow", Say("late", wait=1))
    server.on("quick", "early")
    server.otherwise = "Noted."
    ask()
    assert ask().replayed
