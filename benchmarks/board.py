"""Times the board on 10,000 and 100,000 tasks and on a chain of 10,000, and `bd` too if it is on the PATH.

python benchmarks/board.py [SIZE ...]
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from hive_nb import Hive
from hive_nb.board import reports, view
from hive_nb.errors import HiveError


def issues(size, *, chain):
    """Epics of 50, with up to two blockers a task and a third of the tasks closed. Or one chain."""
    chance = random.Random(1)
    for n in range(size):
        epic, blockers = n - n % 50, chance.sample(range(n - n % 50 + 1, n), min(max(n % 50 - 1, 0), n % 3))
        links = {n - 1: "blocks"} if chain else {epic: "parent-child", **dict.fromkeys(blockers, "blocks")}
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + n))
        is_closed = not chain and n != epic and chance.random() < 1 / 3
        yield {
            "id": f"b-{n}",
            "title": f"Task number {n}",
            "description": "Some words about what is to be done, and why. " * 4,
            "status": "closed" if is_closed else "open",
            "priority": chance.randrange(5),
            "issue_type": "epic" if n == epic and not chain else "task",
            **dict.fromkeys(["created_at", "updated_at", *["closed_at"] * is_closed], at),
            "dependencies": [
                {"issue_id": f"b-{n}", "depends_on_id": f"b-{on}", "type": type, "created_at": at}
                for on, type in links.items()
                if 0 <= on < n
            ],
        }


def report(name, work, repeats=5):
    """Processor time is this process's own, so for a command only the clock counts."""
    clock, processor = [], []
    for _ in range(repeats):
        started, used = time.perf_counter(), time.process_time()
        outcome = work()
        clock.append(time.perf_counter() - started)
        processor.append(time.process_time() - used)
    print(f"  {name:<30}{statistics.median(clock) * 1000:9.1f} ms{statistics.median(processor) * 1000:9.1f} ms CPU")
    return outcome


def measure(size, folder, *, chain=False):
    print(f"{size:,} tasks{' in one chain' * chain}")
    file, last = folder / "issues.jsonl", f"b-{size - 1}"
    file.write_text("".join(f"{json.dumps(issue)}\n" for issue in issues(size, chain=chain)))
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "HIVE_PROJECT": str(folder)}
    environment |= {"DO_NOT_TRACK": "1", "BD_DISABLE_METRICS": "1"}

    def run(*command):
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True).stdout

    def close_a_cycle():
        with suppress(HiveError):
            board.depend("b-0", last if chain else "b-1")

    with Hive(home=str(folder / ".hive"), project=str(folder)) as hive:
        board = hive.board.acting_as("user")
        report("import", lambda: board.import_file(file), 1)
        report("export", lambda: board.export(folder / "out.jsonl"), 1)
        report("first SQL query", lambda: hive.sql("SELECT count(*) FROM tasks WHERE is_ready"), 1)
        report("later SQL query", lambda: hive.sql("SELECT count(*) FROM tasks WHERE is_ready"))
        ours = report(
            "hive-nb board ready --json", lambda: run(sys.executable, "-m", "hive_nb", "board", "ready", "--json")
        )
        report("ready, the first 100", lambda: board.ready(limit=100))
        report("list, all", board.list)
        report("critical path", board.critical_path)
        report("drawing the board", lambda: view.page(reports.summarise(board)))
        report("health", lambda: reports.health(board))
        report("claim and release", lambda: board.release(board.claim().id))
        report("add after the last", lambda: board.add("More", after=[last]))
        report("refusing a cycle", close_a_cycle)
        report("revision", board.revision, 100)
    if shutil.which("bd"):
        run("bd", "init", "--quiet", "--prefix", "b", "--skip-agents", "--skip-hooks")
        report("bd import", lambda: run("bd", "import", str(file)), 1)
        theirs = report("bd ready --json", lambda: run("bd", "ready", "--json", "--limit", "100"))
        same = [task["id"] for task in json.loads(ours)] == [task["id"] for task in json.loads(theirs)]
        print(f"  The two ready lists are {'the same' if same else 'DIFFERENT'}.")


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [10_000, 100_000]
    for size, chain in [(sizes[0], True), *((size, False) for size in sizes)]:
        with tempfile.TemporaryDirectory() as folder:
            measure(size, Path(folder).resolve(), chain=chain)
