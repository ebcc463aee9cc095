"""A scripted OpenAI-compatible server on loopback. Nothing it says comes from a model."""

import itertools
import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    """One streamed reply."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    usage: tuple | None = (100, 10)
    finish: str | None = None
    wait: float | threading.Event = 0
    """Before the first byte: seconds, or an event."""
    pause: float = 0
    """Seconds between words."""
    cut: bool = False
    """Drop the connection before the finish reason."""


@dataclass
class Raw:
    """One response's body, byte for byte. A list is written piece by piece."""

    body: bytes | list
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Verbatim:
    """The status line, headers and framing too, with a pause between pieces."""

    pieces: list
    hang_up: bool = False


def call(*calls, **options):
    """A reply of tool calls, each a (name, arguments) pair."""
    return Say(calls=list(calls), **options)


def tool(tool_name, /, **arguments):
    return call((tool_name, arguments))


def python(code, **arguments):
    return tool("python", code=code, **arguments)


def delegate(*tasks, role="explore", **options):
    return call(*[("agent", {"role": role, "task": task}) for task in tasks], **options)


def fail(status, message="scripted failure", headers=None, **error):
    return Raw(json.dumps({"error": {"message": message, **error}}).encode(), status, headers or {})


@dataclass
class Received:
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        return [entry["function"]["name"] for entry in self.body.get("tools", [])]

    @property
    def prompt(self):
        """The latest user turn that is text, with what Hive added to it."""
        return [m["content"] for m in self.messages if m["role"] == "user" and isinstance(m["content"], str)][-1]

    @property
    def results(self):
        return [m["content"] for m in self.messages if m["role"] == "tool"]


class ScriptedServer(ThreadingHTTPServer):
    """Answers with `script(...)` in order, or with `on(task, ...)` when a user turn ends with that task.

    A reply is a string, a Say, a Raw, or a function from the Received request to one of those.
    """

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.url = f"{self.address}/v1"
        self.requests = []
        self.otherwise = fail(400, "the script has no reply left")
        self.closing = threading.Event()
        self.call_ids = itertools.count(1)
        self._scripts = {None: []}
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        self._scripts[None] += replies

    def on(self, task, *replies):
        self._scripts.setdefault(task, []).extend(replies)

    @property
    def last(self):
        return self.requests[-1]

    def wait_for(self, count, timeout=30):
        wait_until(lambda: len(self.requests) >= count, timeout)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            task = next((t for t in self._scripts if t and request.prompt.endswith(t)), None)
            reply = self._scripts[task].pop(0) if self._scripts[task] else self.otherwise
        reply = reply(request) if callable(reply) else reply
        return Say(reply) if isinstance(reply, str) else reply

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients hang up on purpose.
            super().handle_error(request, client_address)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.reply_to(Received(self.path, headers, body))
        if isinstance(reply, Verbatim):
            for piece in reply.pieces:
                self.wfile.write(piece)
                time.sleep(0.001)
            self.close_connection = reply.hang_up
            return
        if isinstance(reply, Raw):
            self._start(reply.status, reply.headers)
            for piece in reply.body if isinstance(reply.body, list) else [reply.body]:
                self._write(piece)
        elif not self._stream(reply):
            self.close_connection = True
            return
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        self.do_POST()

    def _stream(self, say):
        if isinstance(say.wait, threading.Event):
            say.wait.wait(60)
        elif say.wait:
            self.server.closing.wait(say.wait)
        self._start(200, {})
        if say.reasoning:
            self._delta({"reasoning_content": say.reasoning})
        for index, word in enumerate(say.text.split(" ") if say.text else []):
            self._delta({"content": f" {word}" if index else word})
            if say.pause and self.server.closing.wait(say.pause):
                return False
        for index, (name, arguments) in enumerate(say.calls):
            function = {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            }
            entry = {"index": index, "id": f"call_{next(self.server.call_ids)}", "type": "function"}
            self._delta({"tool_calls": [entry | {"function": function}]})
        if say.cut:
            return False
        self._delta({}, say.finish or ("tool_calls" if say.calls else "stop"))
        if say.usage:
            counts = {"prompt_tokens": say.usage[0], "completion_tokens": say.usage[1]}
            self._event({"choices": [], "usage": counts | {"total_tokens": sum(say.usage)}})
        self._write(b"data: [DONE]\n\n")
        return True

    def _start(self, status, headers):
        self.send_response(status)
        kind = "text/event-stream" if status == 200 else "application/json"
        for name, value in ({"content-type": kind, "transfer-encoding": "chunked"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _delta(self, delta, finish=None):
        self._event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _event(self, payload):
        self._write(f"data: {json.dumps(payload)}\n\n".encode())

    def _write(self, data):
        if data:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting"
        time.sleep(0.01)
