import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import Hive
from hive_nb.errors import HiveError
from tests.support.kernel import Kernel
from tests.support.scripted import Say, delegate, fail, python


def test_a_session_is_resumed_after_a_restart_without_its_deleted_and_replaced_cells(kernel, server, project, seen):
    server.otherwise = lambda request: request.prompt.splitlines()[-1].upper()
    for cell in "abcd":
        kernel.must(f"%hive {cell}", cellId=cell)
    kernel.must("%hive a2", cellId="a")
    kernel.must("1", cellId="other", deletedCells=["b"])

    with Kernel(project) as restarted:
        restarted.must("%load_ext hive_nb")
        assert "2 turns" in restarted.must("%hive_session resume", cellId="r", deletedCells=["c"]).text
        assert len(server.requests) == 5
        restarted.must("%hive e", cellId="e")
        assert seen() == ["a2", "A2", "d", "D", "e"]
        restarted.must("turns = %hive_session show\nlisted = %hive_session list")
        assert restarted.value("turns.prompt.tolist()") == ["a2", "d", "e"]
        assert restarted.value("listed[['current', 'runs', 'first_prompt']].values.tolist()") == [[True, 6, "a"]]


def test_the_magic_reads_names_literally_and_explains_mistakes(kernel, server, later):
    server.script("Paris.", "One.")
    kernel.must("%hive Capital of France?")  # One question, and no cell id, is enough to be resumed.
    assert later.sessions.show(later.sessions.resume()).answer.tolist() == ["Paris."]
    kernel.must('price = 7\n%hive_session new "q3 {price} $price"')
    kernel.must("%hive one")
    assert "1 turn" in kernel.must("%hive_session fork what-if  # a comment").text
    kernel.must("listed = %hive_session")
    assert kernel.value("listed.name.dropna().tolist()") == ["what-if", "q3 {price} $price"]
    for line, message in {
        "resum": "Did you mean resume?",
        "resume what-iff": "Did you mean what-if?",
        "delete": "`%hive_session delete SESSION`",
        "list --memories": "`%hive_session list [--all]`",
        "export a.md --memory": "Did you mean --memories?",
    }.items():
        error = kernel.run(f"%hive_session {line}").error
        assert message in error
        assert "\n" not in error
    assert "cannot replay" not in kernel.must("%hive_session export a.json").text
    assert "catchup" in kernel.must("%hive_session --help").text
    assert "what-if (1 run" in kernel.must("%hive_status").text


@pytest.mark.parametrize("where", [{"cellId": "ask"}, {}])
def test_a_notebook_that_names_its_session_runs_again_for_free_and_loses_nothing(kernel, server, project, later, where):
    server.script("Paris.", "Rome.")
    assert "copy" not in kernel.must("%hive_session new trip").text
    kernel.must("%hive France?", **where)
    kernel.must("%hive Italy?")
    with Kernel(project) as restarted:
        restarted.must("%load_ext hive_nb")
        assert "unnamed copy" in restarted.must("%hive_session new trip").text
        assert "replayed" in restarted.must("%hive France?", **where).text
    assert later.sessions.show("trip").answer.tolist() == ["Paris."]
    listed = later.sessions.list()
    [copy] = listed.id[listed.name.isna()]
    assert later.sessions.show(copy).answer.tolist() == ["Paris.", "Rome."]
    later.sessions.fork(copy, "trip")
    assert later.sessions.show("trip").answer.tolist() == ["Paris.", "Rome."]


def test_runs_that_stood_alone_are_listed_only_on_request(hive, server, ask):
    server.otherwise = "Done."
    hive.dispatch("alone")
    hive.chore("tidy", "Tidy up.", "chore")
    hive.dispatch("named", session="report")
    ask("talk")
    assert hive.sessions.list().first_prompt.tolist() == ["talk", "named"]
    assert hive.sessions.list().cost.tolist() == pytest.approx([0.00012, 0.00012])
    assert len(hive.sessions.list(all=True)) == 4


def test_resuming_twice_stays_in_the_latest_session(hive, later, ask):
    with pytest.raises(HiveError, match="no earlier session"):
        later.sessions.resume()
    ask("old")
    latest = hive.sessions.new()
    ask("new", cell_id="a")
    hive.sessions.new("empty")
    assert [later.sessions.resume(), later.sessions.resume()] == [latest, latest]


def test_sessions_are_found_by_name_id_or_prefix_and_only_in_their_project(hive, ask, tmp_path):
    session = hive.sessions.new("report")
    ask("one")
    hive.sessions.new()
    assert hive.sessions.show().empty
    assert {hive.sessions.resume(word) for word in ("report", session, session[:4])} == {session}
    with Hive(project=tmp_path) as elsewhere:
        assert elsewhere.sessions.list().empty
        for word in ("report", session, "", "%", "' OR 1=1 --"):
            with pytest.raises(HiveError, match="no session"):
                elsewhere.sessions.delete(word)


def test_a_new_named_session_is_the_one_that_the_session_option_continues(hive, later, server, ask, seen):
    hive.sessions.new("report")
    ask("one")
    server.script("TWO")
    later.dispatch("two", session="report")
    assert seen() == ["one", "ONE", "two"]


def test_a_fork_goes_its_own_way_costs_nothing_and_outlives_its_source(hive, later, ask, seen):
    source = hive.sessions.new("source")
    ask("one", python("6 * 7"), "ONE", cell_id="a")
    hive.sessions.fork(name="branch")
    ask("two", cell_id="b")
    assert hive.sessions.show(source).prompt.tolist() == ["one"]
    assert hive.sql("SELECT sum(cost) FROM runs").iloc[0, 0] == pytest.approx(hive.costs.table().cost.sum())
    hive.sessions.delete("source")
    later.sessions.resume("branch")
    ask("three", on=later)
    assert seen() == ["one", "42", "ONE", "two", "TWO", "three"]


def test_deleting_removes_the_text_from_disk_and_keeps_the_spending(hive, server, ask, on_disk):
    ask("kept question")
    hive.sessions.new("zebra-name")
    server.on("zebra task", python("print('zebra output')"), "zebra report")
    ask("zebra question", delegate("zebra task"), "zebra answer")
    ask("zebra again", fail(400, "zebra error"))
    server.script('{"summary": "zebra summary", "learned": [], "open": ["zebra item"]}')
    hive.sessions.wrap()
    spent = hive.costs.table("project")
    assert on_disk("zebra")

    hive.sessions.delete("zebra-name")
    assert not on_disk("zebra")
    for table in ("sessions", "runs", "agents", "messages", "calls", "tool_calls", "wraps"):
        assert "zebra" not in hive.sql(f"FROM {table}").to_csv()
    assert hive.costs.table("project").equals(spent)
    assert hive.conversation.turns == []
    assert hive.sessions.list().first_prompt.tolist() == ["kept question"]
    assert hive.sessions.show(hive.sessions.new("zebra-name")).empty


def test_a_session_is_not_deleted_under_a_running_run(hive, server):
    answer = threading.Event()
    server.script(Say("Done.", wait=answer))
    job = hive.start("slow", session="busy")
    server.wait_for(1)
    with pytest.raises(HiveError, match="in progress"):
        hive.sessions.delete("busy")
    answer.set()
    job.finished.wait()
    assert hive.sessions.show("busy").answer.tolist() == ["Done."]


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from(["run", "run", "fail", "delete"]), st.sampled_from("abc")), max_size=8))
def test_a_stored_conversation_equals_the_live_one(hive, ask, steps):
    session = hive.sessions.new()
    for number, (action, cell) in enumerate(steps):
        if action == "delete":
            hive.sessions.forget_cells([cell])
        else:
            ask(f"{cell}{number}", fail(400) if action == "fail" else "Yes.", cell_id=cell, replay="off")
    live = hive.conversation.turns
    hive.sessions.resume(session)
    assert hive.conversation.turns == live


def test_deleting_takes_a_torn_recording_too_and_spares_the_cells_other_takes(hive, later, ask, on_disk, tmp_path):
    ask("Capital?", "Lima, privately.")
    [file] = (tmp_path / "hive-home").rglob("*.jsonl")
    file.write_bytes(file.read_bytes()[:-5])
    ask("Capital?", "Quito.", on=later)
    hive.sessions.delete(hive.conversation.id)
    assert on_disk("privately") == []
    later.sessions.new()
    assert later.dispatch("Capital?", follow_up=True, cell_id="a").replayed
