"""Run it from the checkout: `python -m benchmarks.peers`. The table goes to stdout, and each sample to stderr."""

import argparse
import os
import platform
import statistics
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers.measuring import Bench, Failed, TooSlow
from benchmarks.peers.rows import COLD, CONTESTANTS, ROWS, requests_due
from benchmarks.peers.table import table


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--contestants", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    parser.add_argument("--rounds", type=int, default=5, help="the most for each figure (default 5)")
    parser.add_argument(
        "--seconds", type=float, default=6, help="no further round once a figure has taken so long (default 6)"
    )
    return parser.parse_args()


def sample(bench, contestant, work):
    found = bench.measure(contestant.module, contestant.variables, work.name, work.size, work.patience)
    if found.requests != (due := requests_due(contestant, work)):
        raise Failed(f"The server had {found.requests} requests, not {due}.")
    return found


def measure(bench, works, options):
    """The contestants take turns, so that a busy moment does not fall on one of them alone."""
    outcomes = defaultdict(list)
    for name in options.contestants:
        with suppress(Failed, TooSlow):  # This only fills the caches of bytecode and files.
            sample(bench, CONTESTANTS[name], COLD)
    for work in works:
        for name in options.contestants * options.rounds:
            samples = outcomes[work, name]
            if not isinstance(samples, list) or sum(found.since_start for found in samples) > options.seconds:
                continue
            try:
                samples.append(found := sample(bench, CONTESTANTS[name], work))
                said = f"{found.seconds:.2f} s, CPU {found.cpu:.3f} s, the server's {found.server_cpu:.2f} s"
            except (Failed, TooSlow) as error:
                outcomes[work, name], said = error, f"{type(error).__name__} {error}"
            print(f"{work.name}, {name}: {said}", file=sys.stderr)
    return outcomes


def main():
    options = arguments()
    rows = [ROWS[name] for name in options.rows]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        outcomes = measure(bench, dict.fromkeys(row.work for row in rows), options)
        loading = statistics.median(bench.seconds_to_load_the_extension() for _ in range(options.rounds))
    print(table(rows, options.contestants, outcomes))
    packages = dict.fromkeys(CONTESTANTS[name].distribution for name in options.contestants)
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    print(f"\nPython {platform.python_version()} on {os.cpu_count()} cores, with {versions}.")
    print(f"`%load_ext hive_nb` takes {loading * 1e3:.0f} ms.")
    return any(isinstance(outcome, Failed) for outcome in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
