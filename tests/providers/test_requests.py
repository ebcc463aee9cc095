"""What is sent: reasoning going back, switching provider, images, and a prefix that caches can use."""

import base64
import itertools
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import Hive
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.model import Request
from hive_nb.providers.table import built_in_providers
from hive_nb.providers.wire.anthropic import AnthropicWire
from tests.providers.driver import KEY, MODELS, PICTURE, PLOT, QUESTION, answered
from tests.providers.streams import CALLS, EVENTS, chunk, responses, sse, stream
from tests.support.scripted import Raw

each_protocol = pytest.mark.parametrize("protocol", EVENTS)
ENCODED = base64.b64encode(PICTURE.data).decode()


def sent(bench):
    return json.dumps(bench.server.last.body)


def history(request):
    return next(request.body[name] for name in ("messages", "input", "contents") if name in request.body)


def foreign_turn(*ids):
    return Message("assistant", tool_calls=tuple(ToolCall(i, "plot", {}) for i in ids), model="other:model")


@pytest.mark.parametrize("provider", built_in_providers().values(), ids=lambda provider: provider.id)
def test_every_provider_answers_with_its_key_in_a_header_only(bench, provider):
    name = provider.id if provider.strong else f"{provider.id}:some/model:8b"
    assert bench.ask(bench.models().resolve(name), stream(provider.protocol, "hi")).message.text == "hi"
    request = bench.server.last
    assert sum(KEY in value for value in request.headers.values()) == 1
    assert KEY not in request.path + sent(bench)
    assert (provider.strong or "some/model:8b") in request.path + sent(bench)


@each_protocol
def test_a_run_calls_a_tool_and_is_priced_from_the_catalogue(loopback, protocol):
    loopback.script(Raw(stream(protocol, calls=CALLS, reasoning="hm")), Raw(stream(protocol, "It rose.")))
    with Hive(model=MODELS[protocol]) as hive:

        @hive.tool
        def plot(column: str) -> str:
            """Draw a column."""
            return f"drew {column}"

        result = hive.dispatch("Plot sales")
    assert (result.text, result.error, result.tools) == ("It rose.", None, ["plot", "plot"])
    assert "drew b" in json.dumps(loopback.last.body)
    assert protocol == "chat" or "signed-a" in json.dumps(loopback.last.body)
    assert (result.usage.input, result.usage.cached) == (200, 120)
    assert 0 < result.cost.total < 0.01


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(EVENTS, 2)))
def test_switching_provider_keeps_the_calls_and_none_of_the_reasoning(bench, first, second):
    turn = bench.ask(first, stream(first, "Plotting.", CALLS, "private thought")).message
    bench.ask(second, stream(second, "ok"), [QUESTION, *answered(turn), Message("user", "And now?")])
    assert not re.search("signed-|hidden-|private thought", sent(bench))
    assert re.search(r"Plotting\..*column.*column.*result 0.*result 1.*And now", sent(bench))
    if second == "gemini":
        assert history(bench.server.last)[1]["parts"][1]["thoughtSignature"] == "skip_thought_signature_validator"
    else:
        assert all(sent(bench).count(call.id) == 2 for call in turn.tool_calls)


def test_a_session_goes_on_after_a_switch_of_provider(loopback):
    loopback.script(Raw(stream("anthropic", "Forty.", reasoning="hm")), Raw(stream("gemini", "Yes.")))
    with Hive(model="anthropic") as hive:
        hive.dispatch("How many?", session="s")
        hive.use_provider("google")
        assert hive.dispatch("Sure?", session="s").text == "Yes."
    assert history(loopback.last)[1] == {"role": "model", "parts": [{"text": "Forty."}]}


def test_another_model_of_the_same_provider_gets_no_reasoning(bench):
    turn = bench.ask("responses", stream("responses", calls=CALLS, reasoning="hm")).message
    bench.ask("openai:gpt-6-luna", stream("responses", "ok"), [QUESTION, *answered(turn)])
    assert not re.search("signed-|fc_a", sent(bench))


@pytest.mark.parametrize(("name", "pattern"), [("mistral", "[a-zA-Z0-9]{9}"), ("groq", r"[\w-]{1,40}")])
def test_foreign_call_ids_become_acceptable_distinct_and_stable(bench, name, pattern):
    turns = [foreign_turn("functions.plot:0", "x" * 70), foreign_turn("call_0"), foreign_turn("call_0", "")]
    messages = [QUESTION, *(message for turn in turns for message in answered(turn))]
    bench.ask(name, "ok", messages)
    entries = bench.server.last.messages
    ids = [call["id"] for entry in entries for call in entry.get("tool_calls", ())]
    assert ids == [entry["tool_call_id"] for entry in entries if entry["role"] == "tool"]
    assert len(set(ids)) == 5
    assert all(re.fullmatch(pattern, call_id) for call_id in ids)
    bench.ask(name, "ok", messages)
    assert bench.server.last.messages == entries


@each_protocol
def test_each_request_extends_the_one_before_whoever_writes_it(bench, protocol):
    model, messages = bench.open(protocol), [QUESTION]
    for tag in "abc":
        turn = bench.ask(model, stream(protocol, "On it.", CALLS, "hm", tag=tag), messages).message
        messages += answered(replace(turn, native=json.loads(json.dumps(turn.native))), [PICTURE])
    bench.ask(model, stream(protocol, "ok"), messages)
    for earlier, later in itertools.pairwise(bench.server.requests):
        assert history(later)[: len(history(earlier))] == history(earlier)
    continued = sent(bench)
    bench.ask(protocol, stream(protocol, "ok"), messages)
    assert sent(bench) == continued


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["ask", "call", "say", "drop", "system"]), st.integers(0, 9))))
def test_remembered_encodings_never_differ_from_fresh_ones(steps):
    def wire():
        return AnthropicWire(built_in_providers()["anthropic"], "m")

    used, messages, system = wire(), [QUESTION], "a"
    for step, number in steps:
        if step == "drop":
            messages = [m for m in messages if m.role != "user" or m.text != str(number)]
        elif step == "system":
            system = str(number)
        elif step == "call":
            messages += answered(foreign_turn(f"id{number}"))
        else:
            messages.append(Message("user" if step == "ask" else "assistant", str(number)))
        request = Request(system, messages, [PLOT], 10)
        assert used.body(request, 10) == wire().body(request, 10)


@pytest.mark.parametrize(
    "change",
    [{"system": "Another day."}, {"tools": ()}, {"opening": Message("user", "A summary of earlier turns")}],
    ids=["system", "tools", "earlier turn"],
)
def test_claude_gets_back_only_thinking_whose_prefix_is_unchanged(bench, change):
    options = {name: value for name, value in change.items() if name != "opening"}
    old = bench.ask("anthropic", stream("anthropic", calls=CALLS, reasoning="hm", tag="old")).message
    messages = [change.get("opening", QUESTION), *answered(old)]
    new = bench.ask("anthropic", stream("anthropic", "", CALLS, "hm", tag="new"), messages, **options).message
    assert not re.search("signed-|hidden-", sent(bench))
    bench.ask("anthropic", stream("anthropic", "ok"), [*messages, *answered(new)], **options)
    assert re.findall(r"(?:signed|hidden)-\w+", sent(bench)) == ["signed-new", "hidden-new"]
    assert sent(bench).count("toolu_old0") == 2


@each_protocol
def test_a_turn_that_was_edited_is_sent_as_edited(bench, protocol):
    turn = bench.ask(protocol, stream(protocol, "the password is swordfish", CALLS, "hm")).message
    edited = replace(turn, text="the password is [secret]", tool_calls=turn.tool_calls[:1])
    bench.ask(protocol, stream(protocol, "ok"), [QUESTION, *answered(edited)])
    assert "swordfish" not in sent(bench)
    assert turn.tool_calls[1].id not in sent(bench)


def test_openai_reasoning_that_would_be_refused_is_left_out(bench):
    alone = bench.ask("responses", stream("responses", reasoning="hm")).message
    events = responses(calls=CALLS, reasoning="hm")
    next(event for event in events if "summary" in event.get("item", ()))["item"].pop("encrypted_content")
    unstored = bench.ask("responses", sse(*events)).message
    bench.ask("responses", stream("responses", "ok"), [QUESTION, alone, QUESTION, *answered(unstored)])
    assert not re.search("rs_a|fc_a", sent(bench))


@pytest.mark.parametrize("name", ["deepseek", "kimi"])
def test_a_foreign_call_gets_the_reasoning_field_that_is_required(bench, name):
    bench.ask(name, "ok", [QUESTION, *answered(foreign_turn("a"))])
    assert bench.server.last.messages[2]["reasoning_content"]


@pytest.mark.parametrize(
    ("name", "field", "kind"),
    [
        ("litellm:claude", "thinking_blocks", {"type": "thinking"}),
        ("openrouter", "reasoning_details", {"type": "reasoning.text", "index": 0}),
    ],
)
def test_gateways_get_claudes_signed_blocks_back_whole(bench, name, field, kind):
    words = "thinking" if field == "thinking_blocks" else "text"
    fragments = [{words: "Let "}, {words: "me"}, {words: "", "signature": "signed"}]
    events = [chunk({field: [kind | fragment]}) for fragment in fragments]
    turn = bench.ask(name, sse(*events, *EVENTS["chat"](calls=CALLS))).message
    bench.ask(name, "ok", [QUESTION, *answered(turn)])
    assert bench.server.last.messages[2][field] == [kind | {words: "Let me", "signature": "signed"}]
    bench.ask(name, "ok", [QUESTION, *answered(turn)], system="Another day.")
    assert field not in bench.server.last.messages[2]


def test_mistral_gets_only_fields_and_turn_orders_that_it_accepts(bench):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    turn = bench.ask("mistral", sse(chunk({"content": [thinking]}), *EVENTS["chat"](calls=CALLS[:1]))).message
    bench.ask("mistral", "ok", [QUESTION, *answered(turn, [PICTURE])])
    messages = bench.server.last.messages
    assert "stream_options" not in bench.server.last.body
    assert messages[2]["content"] == [thinking]
    assert [message["role"] for message in messages[2:]] == ["assistant", "tool", "assistant", "user"]


def test_a_model_that_cannot_see_gets_a_note(bench):
    bench.ask("deepseek:deepseek-v4-pro", "ok", [QUESTION, *answered(foreign_turn("a"), [PICTURE])])
    assert ENCODED not in sent(bench)
    assert "cannot see images" in bench.server.last.results[0]


@pytest.mark.parametrize(("name", "protocol"), [("google:gemini-2.5-flash", "gemini"), ("xai", "responses")])
def test_an_image_follows_the_results_where_it_cannot_be_inside_one(bench, name, protocol):
    bench.ask(name, stream(protocol, "ok"), [QUESTION, *answered(foreign_turn("a"), [PICTURE])])
    *_, result, image = map(json.dumps, history(bench.server.last))
    assert (ENCODED in result, ENCODED in image) == (False, True)


@each_protocol
def test_empty_turns_and_broken_text_are_sendable(bench, protocol):
    messages = [Message("user", "bad \udc80 byte"), Message("assistant", ""), Message("user", " ")]
    bench.ask(protocol, stream(protocol, "ok"), messages, system="", tools=())
    assert "bad ? byte" in sent(bench)
    assert not re.search(r'"\s*"[,}]|"tools"|\[\]', sent(bench))


@pytest.mark.parametrize(
    ("model", "limit", "thinks"),
    [
        ("claude-3-haiku-20240307", 4096, False),
        ("claude-opus-4-20250514", 32_000, False),
        ("claude-haiku-4-5", 64_000, False),
        ("claude-opus-4-6", 100_000, True),
        ("claude-haiku-5-5", 100_000, True),
    ],
)
def test_older_models_are_asked_only_for_what_they_have(bench, model, limit, thinks):
    opened = bench.open(f"anthropic:{model}", max_output_tokens=100_000)
    bench.ask(opened, stream("anthropic", "ok"), limit=100_000)
    assert opened.max_output_tokens == bench.server.last.body["max_tokens"] == limit
    assert ("thinking" in bench.server.last.body) == thinks
