"""What a large frame costs to hand over, bring back, compare and undo, in units of one `copy(deep=True)`.

Run it from the checkout: `python -m benchmarks.handover [MEGABYTES]`. The model is a scripted server on loopback.
"""

import os
import statistics
import sys
import tempfile
from time import perf_counter

import numpy as np
import pandas as pd
import pyarrow as pa

from hive_nb import Hive
from tests.support.scripted import ScriptedServer, delegate, python

ROUNDS = 3
WORK = "for _ in range(2): df.groupby('key').x0.std()"


def frame_of(megabytes):
    rows, random = megabytes * 2**20 // 88, np.random.default_rng(0)
    keys = pa.array([f"key{n:05}" for n in range(1000)], pa.large_string()).take(random.integers(0, 1000, rows))
    return pd.DataFrame({f"x{n}": random.random(rows) for n in range(9)} | {"key": pd.array(keys, "string[pyarrow]")})


def seconds(action):
    start = perf_counter()
    action()
    return perf_counter() - start


def one_round(server, frame):
    with Hive(namespace={"df": frame}, approve="auto") as hive:

        def run(*replies):
            server.script(*replies, "done")
            took = seconds(lambda: hive.dispatch("go"))
            assert hive.last.success, hive.last.error
            assert not any("Error" in result for result in server.last.results), server.last.results
            return took

        def team(code, *waves):
            for task in (task for wave in waves for task in wave):
                server.on(task, python(code), "reported")
            return run(*[delegate(*wave) for wave in waves])

        eight = [f"task {n}" for n in range(8)]
        run(python("1"))
        idle, idle_team = run(python("1")), team("1", eight)
        copy = seconds(lambda: frame.copy(deep=True))
        costs = {
            "a call that does not name it (whole run)": idle,
            "hand over to 8 workers": team("len(df)", eight) - idle_team,
            "hand over again, unchanged": run(python("len(df)")) - idle,
            "bring back under a new name": run(python("new = df", keep=["new"])) - idle,
            "bring back, compare and replace": run(python("df = df.assign(x0=df.x0.clip(0.1))", keep=["df"])) - idle,
            "undo": seconds(hive.undo),
        }
        speedup = team(WORK, ["task a"], ["task b"]) / team(WORK, ["task a", "task b"])
    return {"copy(deep=True), seconds": copy, **{name: cost / copy for name, cost in costs.items()}} | {
        "two workers at once, times as fast as in turn": speedup
    }


def main(megabytes=1024):
    frame = frame_of(megabytes)
    with tempfile.TemporaryDirectory() as home, ScriptedServer() as server:
        os.environ.update(HIVE_HOME=home, HIVE_MODEL="custom:scripted", HIVE_BASE_URL=server.url)
        rounds = [one_round(server, frame) for _ in range(ROUNDS)]
    print(f"{frame.memory_usage().sum() / 2**20:,.0f} MB of numbers and Arrow strings; median of {ROUNDS}")
    for name in rounds[0]:
        print(f"{statistics.median(measured[name] for measured in rounds):6.2f}  {name}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
