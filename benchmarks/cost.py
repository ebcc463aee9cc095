"""Times `%hive_cost` on a million generated calls, with SQLite as a peer: python benchmarks/cost.py"""

import contextlib
import io
import os
import sqlite3
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from hive_nb import current
from hive_nb.store.store import store_at

CALLS, RUNS, SESSIONS, REPEATS = 1_000_000, 100_000, 10_000, 5
LINES = [
    *(f"--by {by}" for by in ("model", "role", "day", "project", "session", "cell")),
    "--by day --since 7d",
    "--by model --on openai",
    "--by day --plot",
]
FILL = f"""
INSERT INTO sessions BY NAME SELECT md5('s' || i)[:16] AS id, '/projects/p' || i % 20 AS project
    FROM range({SESSIONS}) t(i);
INSERT INTO runs BY NAME SELECT md5('r' || i)[:16] AS id, md5('s' || i // {RUNS // SESSIONS})[:16] AS session_id,
    '/projects/p' || i // {RUNS // SESSIONS} % 20 AS project, 'cell' || i % 997 AS cell_id, 'done' AS status,
    'Why did metric ' || i || ' fall in March? Check price, mix and churn in @sales.' AS prompt,
    now() - to_seconds(({RUNS} - i) * 315) AS started_at FROM range({RUNS}) t(i);
INSERT INTO calls BY NAME SELECT md5('r' || i // {CALLS // RUNS})[:16] AS run_id, run_id || '-' || i % 10 AS id,
    'w' || i % 4 AS agent, ['coordinator', 'explore', 'general'][i % 3 + 1] AS role,
    $models[i % len($models) + 1] AS model,
    (hash(i) % 50000)::BIGINT AS input_tokens, input_tokens // 2 * (i % 3) // 2 AS cached_tokens,
    0 AS cache_write_tokens, input_tokens // 20 AS output_tokens, input_tokens * 2e-6 AS cost,
    i % 500 = 0 AS estimated, false AS replayed,
    now() - to_seconds(({CALLS} - i) * 31.5) AS started_at, 2 AS duration FROM range({CALLS}) t(i)
"""


def milliseconds(work) -> tuple[float, float]:
    """By the clock, and of CPU over all threads."""
    clock, cpu = time.perf_counter(), time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        work()
    return (time.perf_counter() - clock) * 1000, (time.process_time() - cpu) * 1000


def report(label: str, work) -> None:
    first, *rest = (milliseconds(work) for _ in range(REPEATS + 1))
    clock, cpu = map(statistics.median, zip(*rest, strict=True))
    print(f"{label:<40} first {first[0]:5.0f} ms, then {clock:5.0f} ms ({cpu:4.0f} ms of CPU)")


def main(folder: Path) -> None:
    os.environ["HIVE_HOME"], os.environ["IPYTHONDIR"] = str(folder), str(folder)
    hive, shell = current(), InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_line_magic("load_ext", "hive_nb")
    providers = hive.list_providers().set_index("id").loc[["anthropic", "openai", "deepseek"]]
    models = [f"{name}:{model}" for name, row in providers.iterrows() for model in (row.strong, row.cheap)]
    with store_at(hive.configuration().db).rewriting() as connection:
        connection.execute(FILL, {"models": models})
    for line in LINES:
        report(f"%hive_cost {line}", partial(shell.run_line_magic, "hive_cost", line))

    with contextlib.closing(sqlite3.connect(folder / "peer.db")) as peer:
        hive.sql("SELECT * EXCLUDE (started_at) FROM calls").to_sql("calls", peer)
        query = "SELECT model, sum(cost), count(*), sum(input_tokens), sum(output_tokens) FROM calls GROUP BY model"
        report("SQLite, by model, into a DataFrame", partial(pd.read_sql, query, peer))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
