"""A scripted OpenAI-compatible server, cheap enough to keep up with 256 agents. Nothing it says comes from a model.

It has no memory of a conversation: it goes on only when a request holds the right result of every earlier tool call.
"""

import asyncio
import json
import re
import threading

import httptools

from benchmarks.peers.work import slow_prompts

_TICKET = re.compile(rb"<ticket (\d+): (\d+) tools, (\d+) ms, (\d+) chunks>")
_SUM = re.compile(rb"sum=(\d+);")
_STREAMS = re.compile(rb'"stream": ?true')
_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
_ENVELOPE = {"id": "chatcmpl-1", "created": 1_800_000_000, "model": "scripted"}


class Server:
    """Runs on a thread of the measuring process, which otherwise only waits."""

    def __init__(self):
        self.requests = 0
        loop = asyncio.new_event_loop()
        listening = loop.run_until_complete(loop.create_server(lambda: _Connection(self), "127.0.0.1", backlog=2048))
        self.url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()


class _Connection(asyncio.Protocol):
    def __init__(self, server):
        self._server, self._body = server, []
        self.on_body = self._body.append
        self._parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_complete(self):
        loop, request = asyncio.get_running_loop(), b"".join(self._body)
        arrived = loop.time()
        self._body.clear()
        self._server.requests += 1
        wait, *reply = _as_coordinator(request) if b"<delegate " in request else _as_agent(request)
        loop.call_at(arrived + wait, self._send, _stream(*reply) if _STREAMS.search(request) else _whole(*reply))

    def _send(self, response):
        if not self._transport.is_closing():
            self._transport.write(response)


def _as_agent(request):
    """Seconds to wait, a piece of text, how often to send it, and the tool calls."""
    ticket, tools, wait_ms, chunks = map(int, _TICKET.search(request).groups())
    sums, wait, piece = list(map(int, _SUM.findall(request))), wait_ms / 1000, f"t{ticket};"
    if sums != list(range(1, len(sums) + 1)):
        return 0, "A tool's result is wrong or missing.", 1, []
    if len(sums) < tools:
        return wait, "", 0, [_call(0, f"call_{len(sums)}", "add", a=len(sums), b=1)]
    is_smolagents = b'"final_answer"' in request  # Its agents can end only by calling this tool.
    ending = [_call(0, "call_last", "final_answer", answer=piece * chunks)] if is_smolagents else []
    return wait, piece, chunks, ending


def _as_coordinator(request):
    """Hive's coordinator gives its workers the prompts that the other contestants are given directly."""
    messages = json.loads(request)["messages"]
    if reports := sum(message["role"] == "tool" for message in messages):
        return 0, f"{reports} reports", 1, []
    tasks = slow_prompts(int(re.search(rb"<delegate (\d+) tickets>", request)[1]))
    return 0, "", 0, [_call(n, f"call_{n}", "agent", role="general", task=task) for n, task in enumerate(tasks)]


def _call(index, id, name, **arguments):
    return {
        "index": index,
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }


def _whole(piece, times, calls):
    message = {"role": "assistant", "content": piece * times or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    body = json.dumps(_ENVELOPE | {"object": "chat.completion", "choices": [choice], "usage": _USAGE}).encode()
    return b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)


def _stream(piece, times, calls):
    events = [_delta({"content": piece}) * times, *(_delta({"tool_calls": [call]}) for call in calls)]
    return b"".join([_STREAM_START, *events, _FINISHES[bool(calls)], _STREAM_END])


def _delta(delta, finish=None):
    return _event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


def _event(**fields):
    return _framed(b"data: %s\n\n" % json.dumps(_ENVELOPE | {"object": "chat.completion.chunk"} | fields).encode())


def _framed(data):
    """An HTTP chunk for each event, as providers send them."""
    return b"%x\r\n%s\r\n" % (len(data), data)


_STREAM_START = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_STREAM_START += _delta({"role": "assistant", "content": ""})
_FINISHES = _delta({}, "stop"), _delta({}, "tool_calls")
_STREAM_END = _event(choices=[], usage=_USAGE) + _framed(b"data: [DONE]\n\n") + _framed(b"")
