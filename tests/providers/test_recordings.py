"""Responses that other projects recorded from the real services."""

import json
import random
import re

import pytest

from hive_nb.engine.usage import Usage
from hive_nb.providers.sse import EventParser
from tests.providers.driver import QUESTION, answered
from tests.providers.streams import stream
from tests.support.scripted import Raw

FOLDERS = {"anthropic": "anthropic", "responses": "openai-responses", "chat": "openai-chat", "gemini": "gemini"}
each_protocol = pytest.mark.parametrize("protocol", FOLDERS)


def recordings(shared, protocol, suffix):
    found = []
    for reading in sorted((shared / "providers/recordings" / FOLDERS[protocol]).glob("*.expected.json")):
        path = reading.with_name(reading.name.replace(".expected.json", suffix))
        if path.exists():
            found.append((path.stem, path.read_bytes(), json.loads(reading.read_bytes())))
    assert found
    return found


def splittings(body):
    cuts = sorted(random.Random(0).sample(range(len(body)), min(len(body) // 3, 400)))
    return [body], [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


@each_protocol
def test_every_stream_reads_to_its_expected_values(bench, shared, protocol):
    model = bench.open(protocol)
    for name, body, expected in recordings(shared, protocol, ".sse"):
        for pieces in splittings(body):
            if expected["error"]:
                assert expected["error"][:60] in str(bench.error(model, pieces)), name
            else:
                reply, counts = bench.ask(model, pieces), expected["usage"]
                calls = [{"name": c.name, "arguments": c.arguments} for c in reply.message.tool_calls]
                assert (reply.message.text, reply.message.reasoning, calls, reply.provider_stop) == tuple(
                    expected[field] for field in ("text", "reasoning", "tool_calls", "stop")
                ), name
                assert reply.usage == Usage(
                    *(counts[f"{kind}_tokens"] for kind in ("input", "output", "cached", "cache_write"))
                ), name
                is_cut = expected["stop"].lower() in ("length", "max_tokens", "max_output_tokens")
                assert reply.stop == ("length" if is_cut else "done"), name
            assert "".join(bench.heard.texts) == expected["text"], name
            assert "".join(bench.heard.thoughts) == expected["reasoning"], name


@each_protocol
def test_every_stream_gives_the_same_events_one_byte_at_a_time(shared, protocol):
    for name, body, _ in recordings(shared, protocol, ".sse"):
        parser = EventParser()
        events = [event for at in range(len(body)) for event in parser.feed(body[at : at + 1])]
        assert events == EventParser().feed(body), name


@each_protocol
def test_every_error_is_classified(bench, shared, protocol):
    for name, body, expected in recordings(shared, protocol, ".json"):
        error = bench.error(protocol, Raw(body, expected["status"]))
        assert expected["error"][:40].rstrip(".") in str(error), name
        assert error.overflow == ("overflow" in name), name
        assert error.retryable == ("429-rate" in name), name
        assert ("refused the key" in str(error)) == ("401" in name or "bad-key" in name), name
        assert ("has no model" in str(error)) == ("404-model" in name), name
        assert ("used up" in str(error)) == ("quota" in name), name
        assert not error.billed, name


@each_protocol
def test_every_recorded_signature_goes_back_with_its_call(bench, shared, protocol):
    checked = 0
    for name, body, expected in recordings(shared, protocol, ".sse"):
        if expected["tool_calls"]:
            model = bench.open("openrouter" if "openrouter" in name else protocol)
            turn = bench.ask(model, body).message
            bench.ask(model, stream(protocol, "ok"), [QUESTION, *answered(turn)])
            lines = [x for x in body.decode().split("\n") if protocol != "responses" or "item.done" in x]
            pattern = r'"(?:signature|thoughtSignature|encrypted_content)": ?"([^"]+)"'
            for signature in re.findall(pattern, "\n".join(lines)):
                assert json.dumps(bench.server.last.body).count(signature) == 1, name
                checked += 1
    assert checked


def test_a_reported_cost_is_passed_on(bench, shared):
    folder = shared / "providers/recordings"
    openrouter = (folder / "openai-chat/openrouter-reasoning-details-tool.sse").read_bytes()
    assert bench.ask("openrouter", openrouter).reported_cost == 0.001156
    xai = bench.open("xai:grok-4.3")
    reply = bench.ask(xai, (folder / "openai-responses/xai-reasoning-tool-cached.sse").read_bytes())
    assert reply.reported_cost == pytest.approx(0.0003515)
