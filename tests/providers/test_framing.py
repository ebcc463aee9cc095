"""However a server frames its response, a whole one is read whole, and a cut one is never passed off as whole."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.faults.mangling import examples, spliced
from tests.providers.streams import stream
from tests.support.scripted import Verbatim

BODY = stream("chat", "Zoë is here")
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
LENGTH, CHUNKED = b"Content-Length: %d\r\n" % len(BODY), b"Transfer-Encoding: chunked\r\n"


def in_chunks(after_size=b"", trailer=b""):
    pieces = [BODY[start : start + 100] for start in range(0, len(BODY), 100)]
    return b"".join(b"%x%b\r\n%b\r\n" % (len(piece), after_size, piece) for piece in pieces) + b"0\r\n%b\r\n" % trailer


USUAL = HEAD + CHUNKED + b"\r\n" + in_chunks()
KEPT_OPEN = [
    USUAL,
    HEAD + LENGTH + b"\r\n" + BODY,
    HEAD + CHUNKED + b"\r\n" + in_chunks(b";name=value", b"Content-Type: text/html\r\n"),
    HEAD + CHUNKED + b"\r\n" + in_chunks(b" "),
    HEAD + LENGTH + CHUNKED + b"\r\n" + in_chunks(),
    (HEAD + LENGTH + b"\r\n").replace(b"\r\n", b"\n") + BODY,
    b"HTTP/1.1 103 Early Hints\r\nContent-Encoding: gzip\r\n\r\n" + USUAL,
    USUAL.replace(b" OK\r\n", b"\r\nX-Empty:\r\nX-Folded: a;\r\n b\r\n"),
]
CLOSED_AFTER = [
    HEAD + b"\r\n" + BODY,
    HEAD + b"Content-Encoding: gzip\r\nContent-Encoding: identity\r\n\r\n" + gzip.compress(BODY),
    HEAD.replace(b"1.1", b"1.0") + b"\r\n" + BODY.removesuffix(b"data: [DONE]\n\n"),
    HEAD + b"Connection: close\r\n" + LENGTH + b"\r\n" + BODY,
]


@pytest.fixture
def connections(server, monkeypatch):
    accepted, accept = [], server.get_request
    monkeypatch.setattr(server, "get_request", lambda: accepted.append(1) or accept())
    return accepted


def test_every_framing_split_anywhere_gives_the_same_reply(bench):
    model = bench.open("chat")

    @examples(15)
    @given(st.lists(st.integers(1, 120) | st.integers(1, len(BODY)), max_size=4))
    def run(cuts):
        for response in [*KEPT_OPEN, *CLOSED_AFTER]:
            pieces = [response[start:end] for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True)]
            reply = bench.ask(model, Verbatim(pieces, hang_up=response in CLOSED_AFTER))
            assert reply.message.text == "Zoë is here"

    run()


def test_a_connection_is_used_again_only_when_the_server_allows_it(bench, connections):
    model = bench.open("chat")
    for response in [*KEPT_OPEN, CLOSED_AFTER[-1]]:
        bench.ask(model, Verbatim([response]))
    assert len(connections) == 1
    bench.ask(model, "ok")
    assert len(connections) == 2


def test_a_response_that_nobody_asked_for_never_answers_the_next_request(bench):
    model = bench.open("chat")
    assert bench.ask(model, Verbatim([USUAL + USUAL])).message.text == "Zoë is here"
    assert bench.ask(model, "fresh").message.text == "fresh"


@pytest.mark.parametrize("response", KEPT_OPEN[:2])
def test_a_response_cut_before_its_last_event_is_an_error_that_is_billed(bench, response):
    for end in range(0, response.index(b"[DONE]"), 23):
        error = bench.error("chat", Verbatim([response[:end]], hang_up=True))
        assert (error.retryable, error.billed) == (True, True)


@pytest.mark.parametrize(
    ("rest", "reason"),
    [(b"X-Long: " + b"x" * 2**21, "do not end"), (b"Content-Length: many\r\n\r\n", "Content-Length")],
    ids=["endless", "faulty"],
)
def test_headers_that_cannot_be_read_are_named_and_not_paid_for_twice(hive, server, rest, reason):
    server.otherwise = Verbatim([HEAD, rest])
    assert reason in hive.dispatch("Go").error
    assert len(server.requests) == 1


def test_damaged_framing_gives_an_answer_or_a_model_error(hive, server):
    hive.max_retries = 0

    @examples(60)
    @given(st.sampled_from(KEPT_OPEN).flatmap(spliced))
    def run(response):
        server.otherwise = lambda _: Verbatim([response], hang_up=True)
        result = hive.dispatch("Go")
        assert result.success or "Error: " not in result.error

    run()
