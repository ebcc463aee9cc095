"""Errors, retries and what is learned from a refusal."""

import json
import socket
import time
from email.utils import formatdate

import pytest

from hive_nb import Hive
from hive_nb.portal import portal
from tests.providers.driver import KEY, PICTURE, QUESTION, Heard, answered
from tests.providers.streams import stream
from tests.support.scripted import Raw, Say, ScriptedServer, fail, wait_until

AT_ONCE = {"retry-after-ms": "1"}


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"RequestsPer{period}"}]}, {"retryDelay": "48s"}]
    return fail(429, "You exceeded your current quota, please check your plan and billing", details=details)


@pytest.mark.parametrize(
    ("response", "words"),
    [
        (fail(401, f"Bad key {KEY}, or dum***6789"), "Check DEEPSEEK_API_KEY"),
        (fail(402, "Insufficient Balance"), "used up"),
        (fail(429, code="insufficient_quota"), "used up"),
        (fail(429, details={"error_code": "enforced_spend_limit_reached"}), "used up"),
        (fail(400, "Your credit balance is too low to access the API"), "used up"),
        (fail(429, code="1113"), "used up"),
        (fail(429, code=1308), "used up"),
        (fail(429, type="exceeded_current_quota_error"), "used up"),
        (gemini_quota("Day"), "used up"),
        (fail(403), "denied access"),
        (fail(404, 'model "x" not found, try pulling it first'), "has no model 'deepseek-flash'"),
        (fail(400, "Model Not Exist"), "has no model"),
        (fail(500, "tools param requires --jinja flag"), "--jinja"),
        (fail(500, headers={"x-should-retry": "false"}), "refused the request"),
        (Raw(b'{"detail": [{"msg": "Field required"}]}', 422), "Field required"),
        (Raw(b"<html>Sign in</html>", headers={"content-type": "text/html"}), "not answer with a stream"),
    ],
)
def test_a_lasting_failure_is_not_retried_and_says_what_to_do(bench, response, words):
    model = bench.open("chat")
    error = bench.error(model, response)
    assert words in str(error)
    assert "6789" not in str(error)
    assert (model.back_off(error, 1), error.billed, error.overflow) == (None, False, False)


@pytest.mark.parametrize(
    ("response", "wait"),
    [
        (fail(529, type="overloaded_error"), None),
        (fail(408), None),
        (fail(400, headers={"x-should-retry": "true"}), None),
        (fail(400, code="tool_use_failed", failed_generation="invalid api key"), None),
        (Raw(b"<html><title>502 Bad Gateway</title></html>", 502), None),
        (fail(429, "Too many tokens, please reduce the length"), None),
        (fail(429, headers={"retry-after": "7"}), 7),
        (fail(429, headers={"retry-after-ms": "250"}), 0.25),
        (fail(429, headers={"retry-after-ms": "0", "retry-after": "1"}), 1),
        (fail(429, headers={"retry-after": "Sat, 01 Jan 2000 00:00:00 GMT"}), 0),
        (fail(429, headers={"retry-after": "nan"}), None),
        (fail(429, headers={"retry-after": "-3"}), None),
        (gemini_quota("Minute"), 48),
    ],
)
def test_a_passing_failure_is_retried_when_the_provider_says(bench, response, wait):
    error = bench.error("chat", response)
    assert (error.retryable, error.retry_after, error.billed, error.overflow) == (True, wait, False, False)
    assert "<" not in str(error)


def test_a_very_long_wait_is_left_to_the_user(bench):
    model = bench.open("chat")
    error = bench.error(model, fail(429, headers={"retry-after": formatdate(time.time() + 3600, usegmt=True)}))
    assert "in 60 minutes" in str(error)
    assert model.back_off(error, 1) is None


@pytest.mark.parametrize(
    "message",
    [
        "prompt is too long: 3333404 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 199000 + 2000 > 200000",
        "This model's maximum context length is 131072 tokens. However, you requested 140000 tokens",
        "This model's maximum prompt length is 131072",
        "Please reduce the length of the messages",
        "Your request exceeded model token limit: 262144",
        "Range of input length should be [1, 30720]",
        "Prompt exceeds max length",
        "Input is too long for requested model.",
    ],
)
def test_a_full_context_is_recognised(bench, message):
    error = bench.error("chat", fail(400, message))
    assert (error.overflow, error.retryable) == (True, False)


def test_waits_grow_and_end_at_max_retries(bench):
    model = bench.open("chat", max_retries=3)
    error = bench.error(model, fail(500))
    first, second, third, fourth = (model.back_off(error, attempt) for attempt in (1, 2, 3, 4))
    assert 0 < first < second < third <= 2
    assert fourth is None


def test_a_rate_limit_holds_back_every_agent_on_that_provider_only(bench):
    model, colleague, other = bench.open("chat"), bench.open("deepseek:strong"), bench.open("kimi")
    passing = bench.error(other, fail(500, headers=AT_ONCE))
    model.back_off(bench.error(model, fail(429, headers={"retry-after": "100"})), 1)
    assert colleague.back_off(passing, 1) > 50
    assert other.back_off(passing, 1) < 1


def test_an_agent_that_did_not_hit_the_limit_waits_for_it_too(bench):
    model, colleague = bench.open("custom:a"), bench.open("custom:b")
    model.back_off(bench.error(model, fail(429, headers={"retry-after-ms": "300"})), 1)
    portal().call(colleague.ready, Heard())
    bench.ask(colleague, "ok")
    limited, later = bench.server.requests
    assert later.at - limited.at >= 0.3


def test_a_long_wait_is_announced_and_can_be_cancelled(bench):
    model, colleague, heard = bench.open("custom:a"), bench.open("custom:b"), Heard()
    model.back_off(bench.error(model, fail(429, headers={"retry-after": "100"})), 1)
    waiting = portal().start_task_soon(colleague.ready, heard)
    wait_until(lambda: heard.notices)
    assert "rate limit" in heard.notices[0]
    assert waiting.cancel()


def test_a_server_error_holds_back_only_its_own_agent(bench):
    model, colleague = bench.open("chat"), bench.open("chat")
    model.back_off(bench.error(model, fail(500, headers={"retry-after": "100"})), 1)
    assert colleague.back_off(bench.error(colleague, fail(500, headers=AT_ONCE)), 1) < 1


def test_a_run_survives_a_rate_limit_and_a_cut_stream_without_doubled_text(hive, server):
    server.script(fail(429, headers=AT_ONCE), Say("It rose", cut=True), "It rose by 4%.")
    pieces = []
    result = hive.dispatch("Why?", on_text=pieces.append)
    assert result.text == "".join(pieces) == "It rose by 4%."


def test_a_dead_endpoint_fails_after_two_short_waits_and_costs_nothing(bench):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}/v1"
        model = bench.open("custom:x", base_url=f"http://me:swordfish@{address}")
        error = bench.error(model, None)
    assert f"Cannot connect to http://{address}" in str(error)
    assert (error.billed, bench.heard.was_sent) == (False, False)
    assert model.back_off(error, 2) < 1
    assert model.back_off(error, 3) is None


def test_an_address_without_v1_is_shown_with_the_fix(server):
    server.script(Raw(b"404 page not found", 404))
    with Hive(base_url=server.address) as hive:
        error = hive.dispatch("Hello").error
    assert f"{server.address}/chat/completions" in error
    assert f"try base_url {server.url}" in error


def test_a_redirect_is_not_followed(bench):
    with ScriptedServer() as elsewhere:
        error = bench.error("anthropic", Raw(b"", 307, {"location": elsewhere.url}))
        assert elsewhere.url in str(error)
        assert not elsewhere.requests


def test_a_key_that_the_server_echoes_is_nowhere(server):
    server.otherwise = lambda request: fail(500, f"Oops: {request.headers['authorization']}", AT_ONCE)
    with Hive(api_key=KEY) as hive:
        events = list(hive.stream("Hello"))
        stored = hive.sql("select * from calls").to_csv() + hive.sql("select * from runs").to_csv()
    assert "Oops" in hive.last.error
    assert len(server.requests) == 5
    assert KEY not in repr(events) + stored


@pytest.mark.parametrize(
    ("message", "field", "value"),
    [
        ("max_tokens is too large: 16000. This model supports at most 4096 tokens", "max_tokens", 4096),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", "max_tokens", 8192),
        ("maxOutputTokens of 16000, but the range is from 1 to 8193 (exclusive)", "max_tokens", 8192),
        ("This model's maximum context length is 8192 tokens. You requested 16100", "max_tokens", 2048),
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'", "max_completion_tokens", 16_000),
        ("Unrecognized request argument supplied: stream_options", "stream_options", None),
    ],
)
def test_a_refused_option_is_corrected_once_for_all_later_runs(hive, server, message, field, value):
    server.script(fail(400, message), "first", "second")
    assert [hive.dispatch("Hello").text for _ in range(2)] == ["first", "second"]
    assert [request.body.get(field) for request in server.requests[1:]] == [value, value]


def test_a_server_that_refuses_images_gets_notes_from_then_on(bench):
    model = bench.open("custom:x")
    messages = [QUESTION, *answered(bench.ask(model, Say(calls=[("plot", {})])).message, [PICTURE])]
    assert bench.error(model, fail(400, "Prompt too long (900 of image input)"), messages).overflow
    refusal = fail(500, "image input is not supported - hint: you may need to provide the mmproj")
    assert model.back_off(bench.error(model, refusal, messages), 1) == 0
    assert "image_url" in json.dumps(bench.server.last.body)
    bench.ask(model, "ok", messages)
    assert "image_url" not in json.dumps(bench.server.last.body)


def test_an_account_without_reasoning_summaries_still_gets_answers(bench):
    model = bench.open("responses")
    assert bench.error(model, fail(400, "You must be verified to generate reasoning summaries.")).retryable
    bench.ask(model, stream("responses", "ok"))
    assert "reasoning" not in bench.server.last.body
