import json

from hive_nb import Hive
from tests.support.scripted import fail, tool

FULL = fail(400, "This model's maximum context length is exceeded", code="context_length_exceeded")


def with_context_of(characters, reply):
    def answer(request):
        if len(json.dumps(request.messages)) > characters:
            return FULL
        return reply(request) if request.tools else "SUMMARY: the total was 17."

    return answer


def test_a_full_context_is_summarised_once_and_the_store_keeps_everything(hive, server):
    server.otherwise = with_context_of(12_000, lambda _: "long answer " * 300)
    for number in range(4):
        assert hive.dispatch(f"question {number}", session="s").success
    assert "SUMMARY: the total was 17." in server.last.prompt
    assert server.last.prompt.endswith("question 3")

    sent = len(server.requests)
    assert Hive().dispatch("question 4", session="s").success
    assert len(server.requests) == sent + 1
    assert "SUMMARY" in server.last.messages[1]["content"]
    assert len(hive.sql("FROM messages")) == 10
    assert len(hive.sql("FROM calls")) == len(server.requests)


def test_a_result_too_large_for_the_context_is_shortened(hive, server):
    @hive.tool
    def dump() -> str:
        return "row\n" * 4000

    server.otherwise = with_context_of(12_000, lambda request: "read it" if request.results else tool("dump"))
    assert hive.dispatch("go").text == "read it"
    assert "characters cut" in server.last.results[0]


def test_a_request_that_can_never_fit_says_so(hive, server):
    server.otherwise = FULL
    assert "too large for the context" in hive.dispatch("go").error
    assert len(server.requests) == 1
