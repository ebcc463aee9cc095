"""Hive beside agno, against one scripted server on loopback. Each measurement is a fresh process.

Run it from the checkout: `python -m benchmarks.peers`. Hive runs as users get it, with store and budget on.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from time import perf_counter

from tests.support.scripted import Raw, ScriptedServer, tool

ROUNDS = 7
CHUNKS = 20_000
TURNS = 200
ITEMS = 10_000

HIVE = """
from hive_nb import Hive
hive = Hive(model="custom:scripted", base_url=URL, prices={"custom:scripted": [1, 2]})
def ask(prompt, on_text=None, tool=None):
    if tool:
        hive.tool(tool)
    return hive.dispatch(prompt, on_text=on_text, max_turns=1000).text
def ask_each(prompt, items):
    return hive.map(prompt, items, replay="off", budget=1000).answer.tolist()
"""
AGNO = """
from agno.agent import Agent
from agno.models.openai.like import OpenAILike
def ask(prompt, on_text=None, tool=None):
    model = OpenAILike(id="scripted", base_url=URL, api_key="dummy")
    agent = Agent(model=model, tools=[tool] if tool else None, telemetry=False)
    pieces = []
    for event in agent.run(prompt, stream=True):
        if event.event == "RunContent" and event.content:
            pieces.append(event.content)
            if on_text:
                on_text(event.content)
    return "".join(pieces)
def ask_each(prompt, items):
    import asyncio
    async def lane(answers, waiting):
        agent = Agent(model=OpenAILike(id="scripted", base_url=URL, api_key="dummy"), telemetry=False)
        for place, item in waiting:
            events = [event async for event in agent.arun(f"{prompt} {item}", stream=True)]
            answers[place] = "".join(event.content or "" for event in events if event.event == "RunContent")
        return answers
    async def lanes(answers, waiting):
        return (await asyncio.gather(*(lane(answers, waiting) for _ in range(16))))[0]
    return asyncio.run(lanes([None] * len(items), enumerate(items)))
"""
CPU_OF = """
import time
def add(a: int, b: int) -> int:
    "Add two numbers."
    return a + b
ask("hello", tool=add)
start = time.process_time()
assert {check}
print(time.process_time() - start)
"""
SECONDS_OF_EACH = f"""
import time
start = time.perf_counter()
assert ask_each("Classify.", [f"ticket {{n}}" for n in range({ITEMS})]) == ["hi"] * {ITEMS}
print(time.perf_counter() - start)
"""
LOAD_EXT = """
import time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
start = time.perf_counter()
shell.run_line_magic("load_ext", "hive_nb")
print(time.perf_counter() - start)
"""


def run(program, home):
    """Seconds on the clock, and what it printed."""
    environment = {"PATH": os.environ["PATH"], "HOME": home, "AGNO_TELEMETRY": "false"}
    start = perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=home, text=True)
    return perf_counter() - start, printed


def reply(request):
    if request.prompt.endswith("burst"):
        chunk = b'data: {"choices":[{"index":0,"delta":{"content":"word "}}]}\n\n'
        return Raw([chunk] * CHUNKS + [b'data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}\n\n'])
    if request.prompt.endswith("turns") and len(request.results) < TURNS:
        return tool("add", a=len(request.results), b=1)
    return "hi"


def main():
    rows = {
        "cold process to first answer, s": ("assert ask('hello') == 'hi'", lambda clock, _: clock),
        "CPU a streamed chunk, µs": (
            CPU_OF.format(check=f"len(ask('burst', on_text=len)) == {CHUNKS * 5}"),
            lambda _, printed: float(printed) / CHUNKS * 1e6,
        ),
        f"CPU a turn over {TURNS} tool turns, ms": (
            CPU_OF.format(check="ask('turns', tool=add) == 'hi'"),
            lambda _, printed: float(printed) / TURNS * 1e3,
        ),
        f"{ITEMS:,} items, 16 at once, s": (SECONDS_OF_EACH, lambda _, printed: float(printed)),
    }
    with ScriptedServer() as server, tempfile.TemporaryDirectory() as home:
        server.otherwise = reply
        loading = statistics.median(float(run(LOAD_EXT, home)[1]) for _ in range(ROUNDS))
        print(f"%load_ext: {loading * 1e3:.0f} ms")
        for name, (work, figure) in rows.items():
            programs = [f"URL = {server.url!r}\n{library}\n{work}" for library in (HIVE, AGNO)]
            rounds = [
                [figure(*run(program, home)) for program in programs]
                for _ in range(1 if work is SECONDS_OF_EACH else ROUNDS)
            ]
            hive, agno = map(statistics.median, zip(*rounds, strict=True))
            print(f"{name}: Hive {hive:.3g}, agno {agno:.3g}, ratio {agno / hive:.1f}")
            server.requests.clear()


if __name__ == "__main__":
    main()
