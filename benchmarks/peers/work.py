"""A contestant's process: `python -m benchmarks.peers.work CONTESTANT WORK SIZE`. It imports nothing of its own.

A prompt tells the server what to do, as in `<ticket 7: 3 tools, 200 ms, 1 chunks>`. Each work checks what came back.
"""

import sys
from importlib import import_module
from time import perf_counter, process_time

TOOLS_AN_AGENT, WAIT_MS, LANES = 3, 200, 16


def add(a: int, b: int) -> str:
    """Add two numbers.

    Args:
        a: The first number.
        b: The second number.
    """
    return f"sum={a + b};"


def prompt(ticket, tools=0, wait_ms=0, chunks=1):
    return f"Why did revenue fall? <ticket {ticket}: {tools} tools, {wait_ms} ms, {chunks} chunks>"


def slow_prompts(count):
    return [prompt(n, TOOLS_AN_AGENT, WAIT_MS) for n in range(count)]


def cold(contestant, _):
    assert contestant.ask(prompt(1)) == "t1;"


def chunks(contestant, count):
    pieces = []
    assert contestant.ask(prompt(2, chunks=count), on_text=pieces.append) == "t2;" * count
    assert pieces == ["t2;"] * count, f"{len(pieces)} chunks came"


def turns(contestant, count):
    assert contestant.ask(prompt(3, tools=count), [add]) == "t3;"


def agents(contestant, count):
    answers = contestant.ask_all(slow_prompts(count), [add], count)
    assert answers == [f"t{n};" for n in range(count)]


def each(contestant, count):
    answers = contestant.ask_all([prompt(count + n) for n in range(count)], [], LANES)
    assert answers == [f"t{count + n};" for n in range(count)]


def report(*figures):
    """Then wait, while the process and its children are measured from outside."""
    print("figures", *figures, flush=True)
    sys.stdin.readline()


def main(name, work_name, size):
    contestant, work = import_module(f"benchmarks.peers.contestants.{name}"), globals()[work_name]
    if work is not cold:
        work(contestant, 2)
        report()
    clock, cpu = perf_counter(), process_time()
    work(contestant, int(size))
    report(perf_counter() - clock, process_time() - cpu)


if __name__ == "__main__":
    main(*sys.argv[1:])
