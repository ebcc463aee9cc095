"""`hive-nb serve` beside agno's AgentOS: 200 streaming chats at once, against one scripted model on loopback.

Run it from the checkout: `python -m benchmarks.server`. Each client has a session of its own and sends its turns one
after another, and both servers give the model the earlier turns. Hive runs as users get it, with store and budget on.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from urllib.parse import urlencode

import psutil
from websockets.asyncio.client import connect

from tests.support.scripted import wait_until

CLIENTS, TURNS, CHUNKS = 200, 2, 50
TOKEN = "dummy-token"
MODEL = """
import json, sys, uvicorn
def event(**fields):
    return b"data: %s\\n\\n" % json.dumps({"choices": [], **fields}).encode()
async def app(scope, receive, send):
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    prompts = [m["content"] for m in json.loads(body)["messages"] if m["role"] == "user"]
    word = event(choices=[{"index": 0, "delta": {"content": f"{prompts[0]}/{len(prompts)} "}}])
    end = event(choices=[{"index": 0, "delta": {}, "finish_reason": "stop"}])
    end += event(usage={"prompt_tokens": 100, "completion_tokens": 100, "total_tokens": 200}) + b"data: [DONE]\\n\\n"
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
    for _ in range(int(sys.argv[1])):
        await send({"type": "http.response.body", "body": word, "more_body": True})
    await send({"type": "http.response.body", "body": end})
uvicorn.run(app, port=int(sys.argv[2]), log_level="error", lifespan="off", timeout_keep_alive=600)
"""
AGNO = """
import os, sys, uvicorn
from agno.agent import Agent
from agno.db.in_memory import InMemoryDb
from agno.db.sqlite import SqliteDb
from agno.models.openai.like import OpenAILike
from agno.os import AgentOS
model = OpenAILike(id="scripted", base_url=os.environ["HIVE_BASE_URL"], api_key="dummy")
db = SqliteDb(db_file="agno.db") if sys.argv[1] == "sqlite" else InMemoryDb()
agent = Agent(id="chat", model=model, db=db, add_history_to_context=True, telemetry=False)
uvicorn.run(AgentOS(agents=[agent], telemetry=False).get_app(), port=int(sys.argv[2]), log_level="error")
"""


@contextmanager
def running(arguments, model_port=0):
    """A server whose last argument is its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        assert process.poll() is None, "the server did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as home:
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "AGNO_TELEMETRY": "false",
            "HIVE_TOKEN": TOKEN,
            "HIVE_MODEL": "custom:scripted",
            "HIVE_BASE_URL": f"http://127.0.0.1:{model_port}/v1",
            "HIVE_PRICES": '{"custom:scripted": [1, 2]}',
        }
        command = [sys.executable, *arguments, str(port)]
        process = psutil.Popen(command, env=environment, cwd=home, stdout=subprocess.DEVNULL)
        try:
            wait_until(is_up, 120)
            yield process, port
        finally:
            process.kill()
            process.wait()


async def ask_hive(port, session):
    async with connect(f"ws://127.0.0.1:{port}/ws/chat?token={TOKEN}", proxy=None, open_timeout=120) as connection:
        params = {"prompt": session, "threadId": session}
        await connection.send(json.dumps({"id": "1", "type": "req", "method": "chat.send", "params": params}))
        pieces = []
        while (frame := json.loads(await connection.recv())).get("event") != "agent.complete":
            pieces.append(frame.get("data", {}).get("text", ""))
        return "".join(pieces)


async def ask_agno(port, session):
    """On a bare socket, so that the client takes as little of the machine as Hive's does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    body = urlencode({"message": session, "session_id": session, "stream": "true"})
    head = f"host: 127.0.0.1\r\ncontent-type: application/x-www-form-urlencoded\r\ncontent-length: {len(body)}"
    writer.write(f"POST /agents/chat/runs HTTP/1.1\r\nconnection: close\r\n{head}\r\n\r\n{body}".encode())
    lines = (await reader.read()).splitlines()
    writer.close()
    events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
    return "".join(event.get("content") or "" for event in events if event["event"] == "RunContent")


async def wave(ask, name, clients):
    async def client(session):
        for turn in range(1, TURNS + 1):
            answer = await ask(session)
            assert answer == f"{session}/{turn} " * CHUNKS, answer[:200]

    await asyncio.wait_for(asyncio.gather(*(client(f"{name}-{number}") for number in range(clients))), 300)


def measure(process, ask):
    """Chats a second, and the server's milliseconds of CPU for each."""
    cpu, start = sum(process.cpu_times()[:2]), perf_counter()
    asyncio.run(wave(ask, "timed", CLIENTS))
    chats = CLIENTS * TURNS
    return chats / (perf_counter() - start), (sum(process.cpu_times()[:2]) - cpu) / chats * 1e3


def main():
    with (
        running(["-c", MODEL, str(CHUNKS)]) as (_, model_port),
        running(["-m", "hive_nb", "serve", "--port"], model_port) as hive,
        running(["-c", AGNO, "sqlite"], model_port) as on_disk,
        running(["-c", AGNO, "memory"], model_port) as in_memory,
    ):
        servers = {
            "Hive": (hive[0], partial(ask_hive, hive[1])),
            "agno, SQLite": (on_disk[0], partial(ask_agno, on_disk[1])),
            "agno, nothing stored": (in_memory[0], partial(ask_agno, in_memory[1])),
        }
        rates = {}
        for name, (process, ask) in servers.items():
            asyncio.run(wave(ask, "warm", 2))
            rates[name], cpu = measure(process, ask)
            figures = f"{rates[name]:.1f} chats/s, {cpu:.1f} ms of CPU a chat, {process.memory_info().rss >> 20} MB"
            ratio = f"; Hive is {rates['Hive'] / rates[name]:.1f} times as fast"
            print(f"{name}: {figures}{ratio * (name != 'Hive')}", flush=True)


if __name__ == "__main__":
    main()
