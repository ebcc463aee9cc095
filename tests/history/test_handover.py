import json

import pytest

from hive_nb import Hive
from hive_nb.errors import HiveError
from tests.support.scripted import fail, python

LEARNED = "Active means an order in 90 days."
WRAP = {"summary": "Churn rose to 7%.", "learned": [{"text": LEARNED, "type": "fact"}], "open": ["Check April."]}


class Extension:
    def __init__(self, name, **handlers):
        self.manifest, self._handlers = {"id": name}, handlers

    def initialize(self, host):
        for point, handler in self._handlers.items():
            host.extend(point, handler)


@pytest.fixture
def wrapped(hive, server, ask):
    ask("Why did churn rise?", python("print('from' + ' a file')"), "Prices went up.")
    server.script(json.dumps(WRAP))
    return hive.sessions.wrap()


def test_what_was_wrapped_briefs_a_later_session_without_a_model_call(wrapped, later, server, ask):
    assert (wrapped.summary, wrapped.open) == (WRAP["summary"], WRAP["open"])
    assert "Prices went up." in server.last.prompt
    assert "from a file" not in server.last.prompt
    calls = len(server.requests)
    later.sessions.catchup()
    briefing = later.sessions.catchup()
    assert len(server.requests) == calls
    assert all(text in briefing for text in (WRAP["summary"], LEARNED, "Check April."))
    ask("Go on.", on=later)
    assert sum(briefing in (message["content"] or "") for message in server.last.messages) == 1


def test_a_learning_becomes_a_memory_and_goes_when_that_is_deleted(wrapped, hive, later):
    found = hive.memory.search("active order")
    assert found[["text", "type"]].values.tolist() == [[LEARNED, "fact"]]
    hive.memory.delete(found.id[0])
    assert LEARNED not in later.sessions.catchup()


def test_without_the_memory_addon_learnings_stay_with_the_wrap(server, ask):
    with Hive(addon_settings={"memory": {"enabled": False}}) as plain:
        ask("Why?", on=plain)
        server.script(json.dumps(WRAP))
        plain.sessions.wrap()
        plain.sessions.new()
        assert LEARNED in plain.sessions.catchup()


def test_wrapping_the_same_conversation_again_is_free(wrapped, hive, server):
    calls = len(server.requests)
    assert hive.sessions.wrap() == wrapped
    assert len(server.requests) == calls


def test_a_notebook_that_catches_up_and_wraps_is_free_to_run_again(hive, later, server, ask):
    for kernel, replies in ((hive, ["Prices.", json.dumps(WRAP)]), (later, [])):
        server.script(*replies)
        kernel.sessions.catchup(cell_id="a")
        assert kernel.dispatch("Why did churn rise?", follow_up=True, cell_id="b", replay="auto").success
        assert kernel.sessions.wrap().summary == WRAP["summary"]
    assert len(server.requests) == 2


def test_catchup_falls_back_on_the_end_of_a_session_and_stays_in_its_project(wrapped, hive, later, ask, tmp_path):
    hive.sessions.new()
    ask("And in May?", "Flat.", cell_id="a")
    briefing = later.sessions.catchup()
    assert briefing.index("Flat.") < briefing.index(WRAP["summary"])
    with Hive(project=tmp_path) as elsewhere:
        assert elsewhere.sessions.catchup() == ""


@pytest.mark.parametrize("reply", [fail(400, "no such model"), "not JSON"])
def test_a_wrap_that_fails_says_so_and_saves_nothing(hive, server, ask, reply):
    with pytest.raises(HiveError, match="no turn to wrap"):
        hive.sessions.wrap()
    ask("Why?")
    server.otherwise = reply
    with pytest.raises(HiveError, match="The wrap failed, and saved nothing"):
        hive.sessions.wrap()
    assert hive.sql("FROM wraps").empty


def test_the_latest_addon_takes_over_and_its_failure_is_reported(hive, later, server, ask):
    async def summarise(transcript):
        return {"summary": transcript.splitlines()[0], "learned": [], "open": []}

    ask("Why?")
    hive.addons.mount(Extension("first", wrap=summarise))
    hive.addons.mount(Extension("second", wrap=lambda transcript: 1 / 0))
    with pytest.raises(HiveError, match=r"addon second failed.*ZeroDivisionError"):
        hive.sessions.wrap()
    hive.addons.unmount("second")
    assert hive.sessions.wrap().summary == "User: Why?"
    assert len(server.requests) == 1
    later.addons.mount(Extension("kanban", catchup=lambda briefing: f"{briefing}\n3 tasks are ready."))
    assert later.sessions.catchup() == "An earlier session: User: Why?\n3 tasks are ready."


def test_the_magics_print_the_wrap_and_the_briefing(kernel, server):
    server.script("Prices went up.", json.dumps(WRAP))
    assert "no earlier session" in kernel.must("%hive_session catchup").text
    kernel.must("%hive Why?")
    assert "Still open:\n- Check April." in kernel.must("%hive_session wrap").text
    assert "Check April." in kernel.must("%hive_session new\n%hive_session catchup").text
