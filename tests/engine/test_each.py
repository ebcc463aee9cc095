import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import Hive, HiveError
from hive_nb.engine import events
from tests.support.scripted import Say, fail, python, tool

pytestmark = pytest.mark.filterwarnings("ignore:.*what is missing")
NUMBERS = [str(number) for number in range(60)]


class Triage(pydantic.BaseModel):
    length: int
    urgent: bool
    words: list[str]


def item_of(request):
    return request.messages[1]["content"].partition("Item:\n")[2]


def echo(request):
    return f"<{item_of(request)}>"


def test_a_frame_gives_typed_columns_in_its_own_order_and_a_bad_row_loses_only_itself(hive, server):
    def triage(request):
        text = json.loads(item_of(request))["text"]
        if text == "bad":
            return "no idea"
        return Say(
            json.dumps({"length": len(text), "urgent": "!" in text, "words": text.split()}), wait=0.2 * (text == "a b!")
        )

    server.otherwise = triage
    index = pd.MultiIndex.from_tuples([("z", 1), ("a", 2), ("a", 2), ("m", 0)])
    tickets = pd.DataFrame({"text": ["a b!", "bad", "c", "a b!"], "when": pd.NaT}, index=index)
    result = hive.map("Classify.", tickets, schema=Triage, variables={"private": "not for workers"})
    assert result.index.equals(index)
    assert list(result) == ["length", "urgent", "words", "hive_error", "hive_cost"]
    assert (result.length.dtype, result.urgent.dtype) == ("Int64", "boolean")
    assert result.length.tolist() == [4, pd.NA, 1, 4]
    assert result.words.tolist() == [["a", "b!"], None, ["c"], ["a", "b!"]]
    assert result.hive_error.notna().tolist() == [False, True, False, False]
    assert result.hive_cost.tolist() == pytest.approx([0.00012, 0.00036, 0.00012, 0])
    assert hive.sql("SELECT sum(cost) AS cost FROM calls").cost[0] == pytest.approx(result.hive_cost.sum())
    assert "private" not in str(server.last.body)
    assert server.last.tools == []


@settings(max_examples=15)
@given(items=st.lists(st.text("abé \n", min_size=1, max_size=2), max_size=30), workers=st.integers(1, 8))
def test_each_distinct_item_is_asked_once_and_answers_keep_their_places(hive, server, items, workers):
    server.otherwise, hive.max_workers = echo, workers
    server.requests.clear()
    assert hive.map("Echo.", items, replay="off").answer.tolist() == [f"<{item}>" for item in items]
    assert sorted(map(item_of, server.requests)) == sorted(set(items))


def test_added_rows_pay_only_for_themselves(hive, server):
    server.otherwise = echo
    hive.map("Echo.", ["a", "b"])
    result = hive.map("Echo.", pd.Series(["c", "b", "a", None]))
    assert result.answer.tolist()[:3] == ["<c>", "<b>", "<a>"]
    assert "missing" in result.hive_error[3]
    assert (result.hive_cost > 0).tolist() == [True, False, False, False]
    assert len(server.requests) == 3


def test_files_are_read_and_a_changed_one_is_asked_again(hive, server, project):
    for name in ("a.txt", "b.txt", ".env"):
        (project / name).write_text(f"about {name}")
    server.otherwise = echo
    assert hive.map("Read.", "*.txt").answer["b.txt"] == "<The file b.txt:\nabout b.txt>"
    (project / "a.txt").write_text("edited")
    result = hive.map("Read.", ["a.txt", "b.txt", "gone.txt", ".env"])
    assert result.hive_error.notna().tolist() == [False, False, True, True]
    assert [item_of(request) for request in server.requests[2:]] == ["The file a.txt:\nedited"]


def test_a_role_brings_its_tools_and_a_change_deep_in_a_file_is_noticed(hive, server, project):
    for name in "ab":
        (project / f"{name}.csv").write_text("n\n" + "1\n" * 5000)

    def audit(request):
        name = item_of(request).split("`")[1]
        return request.results[0] if request.results else python(f"len(pd.read_csv('{name}'))")

    server.otherwise = audit
    paths = [Path("a.csv"), Path("b.csv")]
    assert hive.map("Audit.", paths, role="explore").answer.tolist() == ["5000", "5000"]
    (project / "b.csv").write_text("n\n" + "1\n" * 4999 + "2\n")
    assert (hive.map("Audit.", paths, role="explore").hive_cost > 0).tolist() == [False, True]


def test_an_item_cannot_keep_variables_or_reach_the_kernel(hive, server):
    server.script(python("x = 1", keep=["x"]), python("x = 1", in_kernel=True), "done")
    hive.map("Go.", ["item"], role="general", on_approve=lambda _: True)
    assert [text[:7] for text in server.last.results] == ["Refused"] * 2


def test_a_job_that_will_pass_its_cap_says_so_early_and_goes_on_from_there(hive, server):
    server.otherwise = lambda request: Say(echo(request), usage=(500, 30))
    seen = list(hive.stream("Echo.", each=NUMBERS, budget=0.015))
    first = hive.last
    warning = next(n for n, event in enumerate(seen) if isinstance(event, events.Notice) and "this rate" in event.text)
    assert max([event.done for event in seen[:warning] if isinstance(event, events.ItemsDone)], default=0) < 10
    assert (first.status, first.cost.total <= 0.015) == ("capped", True)
    assert 10 < first.value.answer.notna().sum() < 60
    assert first.value.hive_error.dropna().unique().tolist() == ["Not done: the run reached its cap."]
    assert hive.map("Echo.", NUMBERS).hive_error.isna().all()
    assert len(server.requests) == 60


def test_after_a_crash_only_the_missing_items_are_paid_for(hive, server):
    server.otherwise = lambda request: Say(echo(request), wait=60 * (int(item_of(request)) >= 40))
    process = subprocess.Popen([sys.executable, "-c", f"import hive_nb; hive_nb.Hive().map('Echo.', {NUMBERS})"])
    server.wait_for(56)
    process.kill()
    process.wait()
    server.otherwise = echo
    assert (hive.map("Echo.", NUMBERS).hive_cost > 0).sum() == 20


def test_items_that_acted_are_not_done_twice_on_resuming_but_are_in_a_new_run(hive, server):
    acted, stop = [], threading.Event()
    hive.tool(lambda name: acted.append(name), name="act")
    hive.max_workers = 1

    def reply(request):
        if item_of(request) == "b" and not stop.is_set():
            stop.set()
            return Say("late", wait=60)
        return "done" if request.results else tool("act", name=item_of(request))

    server.otherwise = reply
    hive.map("Act.", ["a", "b"], role="general", abort_signal=stop)
    hive.map("Act.", ["a", "b"], role="general")
    assert acted == ["a", "b"]
    hive.map("Act.", ["a", "b"], role="general")
    assert acted == ["a", "b"] * 2


def test_a_bad_key_ends_the_job_at_once(hive, server):
    server.otherwise = fail(401, "bad key")
    with pytest.warns(UserWarning, match="key"):
        assert hive.map("Echo.", range(5000)).hive_error.notna().all()
    assert len(server.requests) <= 16


@pytest.mark.parametrize("items", [3, None, "*.nothing", pd.DataFrame([[1, 2]], columns=["a", "a"])])
def test_what_cannot_be_mapped_is_refused(hive, items):
    with pytest.raises(HiveError):
        hive.map("Echo.", items)


def test_an_interrupted_cell_binds_its_finished_rows_and_fails(kernel, server):
    server.otherwise = lambda request: Say(echo(request), wait=60 * (item_of(request) == "slow"))
    kernel.must("words = ['a', 'b', 'slow']\n%config Hive.max_workers = 1")
    running = kernel.start("%%hive --each words --out echoed\nEcho.")
    server.wait_for(3)
    kernel.interrupt()
    assert "2 of 3 items done" in kernel.finish(running).error
    assert kernel.value("echoed.hive_error.tolist()") == [None, None, "Not done: the run was stopped."]
    assert "<b>" in kernel.must("%%hive --each words[:2]\nEcho.").text
    kernel.must("%hive_undo")
    assert kernel.value("'echoed' in globals()") is False


@pytest.mark.timeout(240)
def test_a_dask_cluster_shares_one_cap_and_survives_a_killed_worker(server):
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    frame = pd.DataFrame({"n": range(40)}, index=range(140, 100, -1))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client, Hive(max_workers=4) as hive:
        victims = list(client.run(os.getpid).values())[:1]

        def reply(request):
            if len(server.requests) >= 15 and victims:
                os.kill(victims.pop(), signal.SIGKILL)
            return Say(str(json.loads(item_of(request))["n"] * 2), wait=0.05)

        server.otherwise = reply
        result = hive.map("Double.", dd.from_pandas(frame, npartitions=4, sort=False), schema=int, client=client)
        assert result.answer.to_dict() == (frame.n * 2).to_dict()
        calls = hive.sql("FROM calls")
        assert len(calls) >= len(server.requests)
        assert calls.error.str.contains("was lost").any()
        assert calls.cost.sum() == pytest.approx(result.hive_cost.sum())

        capped = hive.map("Double again.", frame, schema=int, client=client, budget=0.004)
        assert 0 < capped.answer.notna().sum() < 40
        assert capped.hive_cost.sum() <= 0.004


def test_items_arrive_whole_and_as_written(hive, server):
    server.otherwise = item_of
    table = pd.DataFrame({"n": range(100), "text": "x" * 80})
    assert json.loads(hive.map("Echo.", {"jan": table}).answer["jan"]) == table.to_dict("records")
    row = pd.DataFrame({"x": pd.array([0.1], "float32"), "tags": [[pd.NA, 1]], "day": pd.Timestamp("2026-01-31")})
    assert json.loads(hive.map("Echo.", row).answer[0]) == {"x": 0.1, "tags": [None, 1], "day": "2026-01-31 00:00:00"}
    assert hive.map("Echo.", ["ACGT" * 90_000], role="explore").answer[0] == "ACGT" * 90_000


def test_ordinary_words_are_not_masked_but_secrets_in_items_are(hive, server):
    server.otherwise = item_of
    variables = {"token": "refund", "first_pass": "billing", "max_token": 128000, "db_password": 'tig"er\\9'}
    ordinary = ["a refund", "billing", "order 9128000123", "/sk-hynix-q3-2024-earnings", "ASIAPACIFIC2024TOTAL"]
    assert hive.map("Echo.", ordinary, variables=variables).answer.tolist() == ordinary
    hive.map("Echo.", [{"note": variables["db_password"], "password": "hunter2"}], variables=variables)
    assert json.loads(item_of(server.last)) == {"note": "[secret]", "password": "[secret]"}


def test_an_item_that_lacked_an_approval_is_marked_and_the_others_are_kept(hive, server):
    writes = tool("write_file", path="x.txt", content="x")
    server.otherwise = lambda request: writes if item_of(request) == "0" and not request.results else "ok"
    with pytest.warns(UserWarning, match="--approve auto"):
        assert hive.map("Go.", NUMBERS[:3], role="general").hive_error.notna().tolist() == [True, False, False]
    assert (hive.map("Go.", NUMBERS[:3], role="general", approve="auto").hive_cost > 0).tolist() == [True, False, False]


def test_an_unfinished_result_does_not_replace_its_own_items(server):
    server.otherwise = lambda request: Say("ok", usage=(500, 30))
    namespace = {"rows": NUMBERS}
    assert Hive(namespace=namespace).dispatch("Go.", each=NUMBERS, out="rows", budget=0.01).status == "capped"
    assert namespace["rows"] is NUMBERS


def test_answers_stay_with_their_rows_in_a_shuffled_dask_frame(hive, server):
    import dask.dataframe as dd

    server.otherwise = lambda request: str(json.loads(item_of(request))["n"])
    frame = dd.from_pandas(pd.DataFrame({"n": range(30), "k": [1, 2, 3] * 10}), 3).shuffle("k")
    assert hive.map("Echo.", frame, schema=int).answer.to_dict() == {n: n for n in range(30)}
