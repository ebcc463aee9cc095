"""Reading replies, whole and broken, in every protocol."""

import copy
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb.engine.model import ModelError
from hive_nb.engine.usage import Usage
from hive_nb.providers import connection
from tests.providers.driver import QUESTION, answered
from tests.providers.streams import CALLS, EVENTS, chunk, gemini, responses, sse, stream
from tests.support.scripted import Raw, Say

each_protocol = pytest.mark.parametrize("protocol", EVENTS)
TEXT = "Zoë has 12公斤 😀\u2028and\x85more"


@each_protocol
def test_text_reasoning_calls_and_usage_arrive_one_byte_at_a_time(bench, protocol):
    body = stream(protocol, TEXT, CALLS, "Let me see")
    reply = bench.ask(protocol, [body[at : at + 1] for at in range(len(body))])
    assert reply.message.text == "".join(bench.heard.texts) == TEXT
    assert reply.message.reasoning == "".join(bench.heard.thoughts) == "Let me see"
    assert tuple((call.name, call.arguments) for call in reply.message.tool_calls) == CALLS
    assert (reply.usage, reply.stop) == (Usage(100, 10, 60), "done")
    assert json.loads(json.dumps(reply.message.native)) == reply.message.native


@each_protocol
def test_a_stream_that_ends_early_is_never_half_an_answer(bench, protocol):
    model, body = bench.open(protocol), stream(protocol, TEXT, CALLS, "Let me see")
    boundaries = [at for at in range(len(body)) if body[at - 2 : at] == b"\n\n"]
    for end in sorted({*boundaries, *range(0, len(body), 97)}):
        if protocol == "chat" and b'"finish_reason": "tool_calls"' in body[:end]:
            continue  # Whole by then: only the counts are missing.
        error = bench.error(model, body[:end])
        assert (error.retryable, error.billed) == (True, True)
        assert error.usage in (None, Usage(100, 10, 60))  # Never a running total.


def test_a_dropped_connection_is_billed_and_retried(bench):
    error = bench.error("chat", Say("half an", cut=True))
    assert (error.retryable, error.billed) == (True, True)
    assert "broke off" in str(error)


@pytest.mark.parametrize(
    ("protocol", "stop", "meaning"),
    [
        ("anthropic", "max_tokens", "length"),
        ("anthropic", "model_context_window_exceeded", "length"),
        ("anthropic", "refusal", "refused"),
        ("responses", "max_output_tokens", "length"),
        ("responses", "content_filter", "refused"),
        ("chat", "length", "length"),
        ("chat", "content_filter", "refused"),
        ("chat", "normal", "done"),
        ("gemini", "MAX_TOKENS", "length"),
        ("gemini", "SAFETY", "refused"),
    ],
)
def test_stop_reasons(bench, protocol, stop, meaning):
    reply = bench.ask(protocol, stream(protocol, "some", stop=stop))
    assert (reply.stop, reply.provider_stop) == (meaning, stop)


@pytest.mark.parametrize(
    ("protocol", "stop"),
    [
        ("anthropic", "schema_enforcement_failed"),
        ("responses", "something_new"),
        ("chat", "insufficient_system_resource"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
    ],
)
def test_a_reply_that_ended_badly_runs_no_call_and_is_charged_exactly(bench, protocol, stop):
    error = bench.error(protocol, stream(protocol, "some", CALLS, stop=stop))
    assert stop in str(error)
    assert (error.retryable, error.billed, error.usage) == (True, True, Usage(100, 10, 60))


def test_refusals_without_a_stop_reason_of_their_own(bench):
    assert bench.ask("chat", sse(chunk({"refusal": "No."}), chunk({}, "stop"))).stop == "refused"
    refusal = {"type": "response.refusal.delta", "delta": "No."}
    assert bench.ask("responses", sse(refusal, *responses())).stop == "refused"
    blocked = bench.ask("gemini", sse({"promptFeedback": {"blockReason": "OTHER"}}))
    assert (blocked.stop, blocked.provider_stop) == ("refused", "OTHER")


@pytest.mark.parametrize(
    ("protocol", "event"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "Mishap"}}),
        ("responses", {"type": "error", "code": "server_error", "message": "Mishap"}),
        ("responses", {"type": "response.failed", "response": {"error": {"message": "Mishap"}}}),
        ("chat", {"error": {"code": 502, "message": "Mishap"}}),
        ("chat", {"object": "error", "message": "Mishap"}),
        ("gemini", {"error": {"code": 503, "status": "UNAVAILABLE", "message": "Mishap"}}),
    ],
)
def test_an_error_in_mid_stream_is_billed_only_once_work_began(bench, protocol, event):
    late = bench.error(protocol, sse(*EVENTS[protocol]("some text")[:-1], event))
    assert "Mishap" in str(late)
    assert (late.retryable, late.billed, late.usage) == (True, True, None)
    assert not bench.error(protocol, sse(event)).billed


@each_protocol
@settings(max_examples=40)
@given(data=st.data())
def test_a_mangled_event_gives_a_usable_reply_or_one_clear_line(bench, protocol, data):
    events = copy.deepcopy([event for event in EVENTS[protocol]("text", CALLS, "hm") if event != "[DONE]"])
    holder, key = events, data.draw(st.integers(0, len(events) - 1))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 5)):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
    holder[key] = data.draw(st.sampled_from([None, -5, "x", [], {}, [1], {"a": 1}, True]))
    model = bench.open(protocol)
    try:
        reply = bench.ask(model, sse(*map(json.dumps, events)))
    except ModelError:
        return
    assert all(isinstance(c.id, str) and isinstance(c.name, str) for c in reply.message.tool_calls)
    assert reply.usage is None or min(reply.usage.input, reply.usage.output) >= 0
    history = answered(reply.message) if reply.message.tool_calls else [reply.message, QUESTION]
    assert bench.ask(model, stream(protocol, "ok"), [QUESTION, *history]).message.text == "ok"


def test_unknown_events_are_skipped_and_pings_are_no_sign_of_life(bench):
    events = EVENTS["anthropic"]("hi")
    bench.ask("anthropic", sse(*events))
    signs = bench.heard.signs
    assert bench.ask("anthropic", sse({"type": "new"}, *[{"type": "ping"}] * 9, *events)).message.text == "hi"
    assert bench.heard.signs == signs


def test_an_endless_reply_is_cut_off(bench, monkeypatch):
    monkeypatch.setattr(connection, "MAX_REPLY_BYTES", 2**20)
    error = bench.error("chat", [sse(chunk({"content": "x" * 2**16}))] * 20)
    assert "over 1 MB" in str(error)
    assert (error.retryable, error.billed) == (False, True)


def test_a_huge_event_is_refused(bench):
    assert "event of over 16 MB" in str(bench.error("chat", b"data: " + b"x" * (17 * 2**20)))


def test_a_stream_that_a_gateway_compressed_is_read(bench):
    response = Raw(gzip.compress(stream("chat", "hi")), headers={"content-encoding": "gzip"})
    assert bench.ask("chat", response).message.text == "hi"


def test_kimi_reports_usage_inside_the_choice(bench):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 11, "cached_tokens": 4}
    assert bench.ask("kimi", sse(chunk({"content": "a"}, "stop", usage=usage))).usage == Usage(9, 2, 4)


def test_counts_of_zero_are_no_counts(bench):
    ending = chunk({"content": "a"}, "stop") | {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    assert bench.ask("ernie", sse(ending, "[DONE]")).usage is None


def test_openrouter_with_the_users_own_key_costs_both_bills(bench):
    usage = {"prompt_tokens": 1, "cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    assert bench.ask("openrouter", sse(chunk({}, "stop") | {"usage": usage})).reported_cost == 5.25


def test_vllm_reasoning_under_both_names_is_shown_once(bench):
    events = chunk({"reasoning": "hm", "reasoning_content": "hm"}), chunk({"content": "a"}, "stop")
    assert bench.ask("custom:x", sse(*events)).message.reasoning == "hm"


@pytest.mark.parametrize(
    "numbering",
    [({"index": 0, "id": "a"}, {"index": 0, "id": "b"}), ({}, {}), ({"index": 0, "id": "a"}, {"index": 1, "id": "a"})],
)
def test_calls_with_poor_numbering_stay_apart(bench, numbering):
    functions = [{"name": name, "arguments": arguments} for name, arguments in CALLS]
    events = [chunk({"tool_calls": [n | {"function": f}]}) for n, f in zip(numbering, functions, strict=True)]
    calls = bench.ask("ollama:x", sse(*events, chunk({}, "stop"))).message.tool_calls
    assert tuple((call.name, call.arguments) for call in calls) == CALLS
    assert len({call.id for call in calls if call.id}) == 2


@pytest.mark.parametrize("written", ['{"a": ', "[1]", '{"a": NaN}', '{"a": 1e999}', "[" * 5000])
def test_broken_arguments_stay_text_and_do_not_spoil_the_history(bench, written):
    turn = bench.ask("chat", Say(calls=[("plot", written)])).message
    assert turn.tool_calls[0].arguments == written
    bench.ask("chat", "ok", [QUESTION, *answered(turn)])
    assert bench.server.last.messages[2]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_an_emoji_split_between_events_is_joined(bench):
    events = [json.dumps(chunk({"content": half})) for half in ("\ud83d", "\ude00")]
    assert bench.ask("chat", sse(*events, chunk({}, "stop"))).message.text == "😀"


def test_gemini_calls_without_ids_get_some_that_are_not_sent_back(bench):
    events = gemini(calls=CALLS, reasoning="hm")
    for event in events:
        event["candidates"][0]["content"]["parts"][0].get("functionCall", {}).pop("id", None)
    turn = bench.ask("gemini", sse(*events)).message
    assert len({call.id for call in turn.tool_calls}) == 2
    bench.ask("gemini", stream("gemini", "ok"), [QUESTION, turn, *reversed(answered(turn)[1:])])
    assert bench.server.last.body["contents"][2]["parts"] == [
        {"functionResponse": {"name": "plot", "response": {"output": f"result {n}"}}} for n in (0, 1)
    ]
