"""The command line, and the HTTP, WebSocket and MCP servers, each in a process of its own."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import httpx
import psutil
from websockets.sync.client import connect

from tests.support.scripted import wait_until

TOKEN = "dummy-token"
HIVE_NB = [sys.executable, "-m", "hive_nb"]
COMMANDS = {
    "--version": "hive-nb",
    "run Hello": "Scripted answer",
    "run --session topic-4 Hello": "Scripted answer",
    "doctor": r"store +\S+ \(format",
    "trust": "nothing new",
    "board overview": "path",
    "board ready": "t-",
    "board add Task {n}": "Added",
    "swarm status": ".",
    "swarm health": ".",
}
ROUTES = {
    "/health": "ok",
    "/api/sessions": "topic-2",
    "/api/sessions/topic-2": "assistant",
    "/api/plugins": "memory",
    "/openapi.json": "paths",
}
ADMIN = [
    ("status.get", {}, "'providerReady': True"),
    ("config.get", {}, "scripted"),
    ("plugin.list", {}, "memory"),
    ("provider.list", {}, "anthropic"),
    ("provider.getModels", {"providerId": "openai"}, "gpt"),
    ("session.list", {}, "topic-2"),
    ("session.get", {"id": "topic-2"}, "assistant"),
    *((f"log.{name}", {}, r"^\[") for name in ("getHistory", "tail", "listDates")),
    ("log.getByDate", {"date": "2027-01-01"}, r"^\["),
]
TOOLS = [
    ("memory search", {"query": "revenue and churn"}, "score"),
    ("memory query", {}, "score"),
    ("memory query", {"tags": ["churn"]}, "churn"),
    ("kg traverse", {}, "refines"),
    ("session catchup", {}, "An earlier session"),
    ("session list", {}, "first_prompt"),
    ("session show", {"session": "topic-2"}, "answer"),
    ("preset list", {}, "explore"),
    ("preset get", {"name": "explore"}, "prompt"),
    ("agent status", {}, r"^\["),
    ("events tail", {}, r"^\["),
    ("events stats", {}, r"^\{"),
    ("fs read", {"path": "notes.txt"}, "Revenue"),
    ("fs glob", {"pattern": "*.txt"}, "notes"),
    ("fs grep", {"pattern": "March"}, "notes"),
    ("git status", {}, "##"),
    ("git diff", {}, ""),
    ("git log", {}, "Start"),
    ("git branches", {}, "Start"),
    ("board status", {}, "path"),
    ("board list", {}, "t-"),
    ("board ready", {}, "t-"),
    ("board get", {"task_id": "t-2"}, "t-1"),
]


def time_everything(timer):
    timer.process = None
    for line, expected in COMMANDS.items():
        timer.time(f"hive-nb {line}", partial(_run, line), expected)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with _running(timer, "serve", "--port", str(port)):
        wait_until(partial(_is_up, timer.process, port), 120)
        _time_routes(timer, port)
        _time_sockets(timer, port)
    with _running(timer, "mcp") as process:
        _time_tools(timer, process)


def _run(line, n):
    done = subprocess.run([*HIVE_NB, *line.format(n=n).split()], capture_output=True, text=True, timeout=120, input="")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def _running(timer, *arguments):
    with subprocess.Popen([*HIVE_NB, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        timer.process = psutil.Process(process.pid)
        try:
            yield process
        finally:
            process.terminate()


def _is_up(process, port):
    assert process.status() != psutil.STATUS_ZOMBIE, "the server did not start"
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _time_routes(timer, port):
    headers = {"authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, timeout=120) as client:

        def send(method, path, _=None, **body):
            return client.request(method, path, **body).raise_for_status().text

        for path, expected in ROUTES.items():
            timer.time(f"GET {path}", partial(send, "GET", path), expected)
        message = {"message": "Hello", "sessionId": "topic-4"}
        timer.time("POST /api/chat", partial(send, "POST", "/api/chat", json=message), "Scripted answer")
        upload = partial(send, "POST", "/api/upload", files={"file": ("sales.csv", b"month,revenue")})
        timer.time("POST /api/upload", upload, "savedName")
        timer.time("GET /files/NAME", partial(send, "GET", f"/files/{json.loads(upload())['savedName']}"), "revenue")


def _time_sockets(timer, port):
    def ask(connection, method, params, n):
        connection.send(json.dumps({"id": str(n), "type": "req", "method": method, "params": params}))
        while (frame := json.loads(connection.recv(120))).get("event") != "agent.complete":
            if frame["type"] == "res":
                assert frame["success"], frame
                if method != "chat.send":
                    return frame["result"]
        return frame["data"]

    chatting = [("chat.send", {"prompt": "Hello", "threadId": "topic-4"}, "Scripted answer")]
    for path, methods in (("admin", ADMIN), ("chat", chatting)):
        with connect(f"ws://127.0.0.1:{port}/ws/{path}?token={TOKEN}", proxy=None, max_size=None) as connection:
            for method, params, expected in methods:
                timer.time(f"WebSocket {method}", partial(ask, connection, method, params), expected)


def _time_tools(timer, process):
    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

    def ask(method, params, n):
        send(id=n, method=method, params=params)
        while (answer := json.loads(process.stdout.readline())).get("id") != n:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def call(line, arguments, n):
        root, command = line.split()
        result = ask("tools/call", {"name": root, "arguments": {"command": command, **arguments}}, n)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    client = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    ask("initialize", client, 0)
    send(method="notifications/initialized")
    timer.time("MCP tools/list", partial(ask, "tools/list", {}), "memory")
    id = timer.hive.memory.add("Asked for over MCP.")
    for line, arguments, expected in [*TOOLS, ("memory get", {"id": id}, id), ("kg traverse", {"start_node": id}, id)]:
        timer.time(" ".join(["MCP", line, *arguments]), partial(call, line, arguments), expected)
