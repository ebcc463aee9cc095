"""Seeded runs under faults, in real kernels that share one store: `python -m tests.faults.soak [RUNS] [FIRST_SEED]`.

A seed fixes a run's options, its replies and when it is interrupted. It cannot fix the scheduler, so a race may need
several tries.
"""

import json
import os
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import median

from hive_nb import Hive
from tests.faults.lane import Hang, Lane, Trial
from tests.faults.provider import PRICES, Provider
from tests.support.scripted import ScriptedServer, python

OBJECTS_A_RUN, BYTES_A_RUN, BYTES_OF_NOISE = 150, 40_000, 1_000_000
"""What a kernel may gain. IPython itself keeps every cell and its output."""
_EXPECTED_ERRORS = ("HiveError", "KeyboardInterrupt", "CancelledError", "TimeoutError")
_RECORDS = """
SELECT r.prompt, r.status, r.error, count(c.id) AS calls, coalesce(sum(c.cost), 0) AS cost,
       count(*) FILTER (c.error = 'stopped') AS hung_up,
       (SELECT count(*) FROM agents a WHERE a.run_id = r.id AND a.status = 'running') AS unfinished
FROM runs r LEFT JOIN calls c ON c.run_id = r.id GROUP BY r.id, r.prompt, r.status, r.error
"""


@dataclass
class Report:
    counts: dict = field(default_factory=lambda: {name: Counter() for name in ("started by", "met", "ended")})
    figures: list = field(default_factory=list)
    problems: list = field(default_factory=list)

    def __str__(self):
        counts = [
            f"{title}: {', '.join(f'{name} {number}' for name, number in counter.most_common())}"
            for title, counter in self.counts.items()
        ]
        return "\n".join([*counts, *self.figures, *(self.problems or ["No problem was found."])])


def soak(seeds, folder, lanes=1):
    report, provider, trials = Report(), Provider(), [Trial(seed) for seed in seeds]
    with ScriptedServer() as server, ThreadPoolExecutor(lanes) as pool:
        server.otherwise = provider
        environment = {
            "HOME": str(folder),
            "HIVE_HOME": str(folder / "home"),
            "HIVE_MODEL": "custom:scripted",
            "HIVE_PRICES": json.dumps({"custom:scripted": PRICES}),
        }

        def work(number):
            address = {"HIVE_BASE_URL": f"{server.address}/{number}/v1"}
            with closing(Lane(folder / f"lane-{number}", environment | address)) as lane:
                server.on(f"warm up {number}", python("large.sum()"), "Warm.")
                lane.warm_up(f"%%hive\nwarm up {number}")
                return _take_turns(lane, trials[number::lanes], report)

        trials = [trial for taken in pool.map(work, range(lanes)) for trial in taken]

    with Hive(home=str(folder / "home")) as hive:
        records = hive.sql(_RECORDS)
    for trial in trials:
        account, rows = (
            provider.accounts[trial.seed],
            list(records.query(f"prompt == 'soak {trial.seed}'").itertuples()),
        )
        report.counts["started by"][trial.way] += 1
        report.counts["met"].update((trial.faults | account.faults) - {None})
        report.counts["ended"][rows[0].status if rows else "interrupted before it began"] += 1
        report.problems += [
            f"Seed {trial.seed} ({trial.way}): {problem}. Repeat it with: make soak RUNS=1 SEED={trial.seed}"
            for problem in (*trial.problems, *_judge(trial, account, rows))
        ]
    shares = [provider.accounts[trial.seed].billed / trial.budget for trial in trials]
    requests = sum(account.requests.total() for account in provider.accounts.values())
    report.figures += [
        f"{len(trials)} runs made {requests} requests. The nearest to its cap was billed {max(shares):.1%} of it.",
        f"The slowest stop after an interrupt took {max(trial.stop_seconds for trial in trials):.2f} s.",
    ]
    return report


def _take_turns(lane, trials, report):
    """Returns those that were started."""
    stride, stretches = max(10, len(trials) // 10), defaultdict(list)
    for number, trial in enumerate(trials):
        if number % 5 == 0:
            stretches[number // stride].append(lane.memory())
        try:
            lane.run(trial)
        except Hang as stacks:
            trial.problems.append(f"it hung\n{stacks}")
            return trials[: number + 1]
    if len(stretches) >= 10:  # A short soak is all first uses.
        # The lowest of a stretch leaves out what the latest run holds, and the median what first uses import.
        lowest = [map(min, zip(*samples, strict=True)) for samples in stretches.values()]
        objects, size = (median(b - a for a, b in pairwise(series)) / stride for series in zip(*lowest, strict=True))
        growth = f"{objects:,.0f} objects and {size / 1000:,.0f} kB a run"
        report.figures.append(f"A kernel gained {growth}.")
        if objects > OBJECTS_A_RUN or size > BYTES_A_RUN + BYTES_OF_NOISE / stride:
            report.problems.append(f"Seeds {trials[0].seed} to {trials[-1].seed}: leaked memory, {growth}.")
    return trials


def _judge(trial, account, rows):
    requests, status = account.requests.total(), rows[0].status if rows else None
    if account.billed > trial.budget + 1e-9:
        yield f"billed ${account.billed:.6f}, over its cap of ${trial.budget}"
    if account.has_unanswered_call:
        yield "sent a tool call without exactly one result"
    if trial.error and not trial.error.startswith(_EXPECTED_ERRORS):
        yield f"raised {trial.error}"
    # A job over items binds its finished rows however it ends.
    changed = set(trial.changed) - ({"answer"} if trial.way in ("map", "%%hive --each") else set())
    if changed and (status != "done" or trial.error.startswith("HiveError")):
        yield f"changed {', '.join(sorted(changed))}, though it did not succeed"
    if len(rows) != 1:
        if rows or requests or "interrupt" not in trial.faults:
            yield f"has {len(rows)} rows in runs"
        return
    (row,) = rows
    if status in ("running", "crashed") or row.unfinished:
        yield "has no ending in the tables"
    # An attempt that was stopped has its row even if it never reached the server.
    if not row.calls - row.hung_up <= requests <= row.calls:
        yield f"made {requests} requests, and has {row.calls} rows in calls"
    if row.cost < account.billed - 1e-9 and not row.hung_up:
        yield f"was billed ${account.billed:.6f}, and the tables say ${row.cost:.6f}"
    if status == "failed" and "Error: " in row.error:
        yield f"failed with {row.error}"


def main(runs=1000, first_seed=0):
    for name in [name for name in os.environ if name.startswith("HIVE_") or name.upper().endswith("_PROXY")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder:
        report = soak(range(first_seed, first_seed + runs), Path(folder), lanes=min(4, 1 + runs // 50))
    print(report)
    return bool(report.problems)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
