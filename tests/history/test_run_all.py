"""A whole notebook replays, for its author after a restart and for a colleague in another folder."""

import pytest

from hive_nb import Hive
from tests.support.scripted import python, tool


@pytest.fixture
def run_all(server):
    def run(cells, **settings):
        with Hive(**settings) as hive:
            return [hive.dispatch(prompt, follow_up=True, cell_id=prompt) for prompt in cells]

    return run


def test_a_recall_replays_for_a_colleague_but_not_after_a_new_memory(hive, run_all, server, tmp_path, monkeypatch):
    hive.memory.add("The fiscal year starts in April")
    server.script(tool("recall", query="fiscal"), "April.", "May.")
    hive.dispatch("When?", follow_up=True, cell_id="When?")
    (folder := tmp_path / "colleague").mkdir()
    report = hive.sessions.export(tmp_path / "report.json")
    with monkeypatch.context() as elsewhere, Hive() as colleague:
        elsewhere.chdir(folder)
        colleague.sessions.import_(report)
        [result] = run_all(["When?"], replay="only")
    assert (result.error, result.text) == (None, "April.")
    hive.memory.add("From 2030 the fiscal year starts in May")
    assert run_all(["When?"])[0].text == "May."


def test_what_is_remembered_after_a_restart_spoils_no_earlier_cell(run_all, server):
    server.script("12.", tool("remember", text="churn is a year with no order"), "Noted.")
    run_all(["What is the churn?"])
    run_all(cells := ["What is the churn?", "Remember that."])
    assert [result.replayed for result in run_all(cells)] == [True, True]


def test_a_cell_that_reads_a_replayed_each_replays(hive, server):
    server.script("yes", python("len(labels)"), "One.")
    for _ in range(2):
        variables = {"labels": hive.map("Judge.", ["a"])}
        result = hive.dispatch("Count labels.", variables=variables, replay="auto")
    assert result.replayed
