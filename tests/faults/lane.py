"""One real kernel that takes seeded runs in turn, and is checked after each."""

import os
import random
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from time import monotonic, sleep

import psutil

from tests.faults.provider import FILE_TEXT, MOST_OUTPUT
from tests.support.kernel import Kernel

RUN_SECONDS, STOP_SECONDS, SETTLE_SECONDS = 120, 15, 10
"""Past these it is a hang or a leak. They allow for a machine that is busy with other work."""
_SET_UP = f"""
%load_ext hive_nb
import asyncio, faulthandler, itertools, signal, sys
import hive_nb
sys.path.append({str(Path(__file__).parents[2])!r})
from tests.faults import inside as _inside
faulthandler.register(signal.SIGUSR1, open("../stacks", "w"))
_hive = hive_nb.current()
_hive.stall_timeout, _hive.python_timeout, _hive.max_retries = 2, 1, 2
_hive.max_output_tokens, _hive.max_workers, _hive.undo_memory = {MOST_OUTPUT}, 3, 0
_inside.reset(globals())
"""
_WAYS = {
    "dispatch": "_hive.dispatch({prompt!r}, {options});",
    "adispatch": "await asyncio.wait_for(_hive.adispatch({prompt!r}, {options}), {patience});",
    "stream": "[*itertools.islice(_hive.stream({prompt!r}, {options}), {events})];",
    "map": "_hive.map({prompt!r}, list('abcdea'), role={role!r}, {options});",
    "%%hive": "%%hive {flags}\n{prompt}",
    "%%hive --each": "%%hive {flags} --each list('abcdea') --role explore\n{prompt}",
}


@dataclass
class Trial:
    """One run: what its seed asks for, and what came of it."""

    seed: int
    faults: set = field(default_factory=set)
    problems: list = field(default_factory=list)
    changed: list = field(default_factory=list)
    error: str = ""
    stop_seconds: float = 0.0

    def __post_init__(self):
        self.chance = chance = random.Random(self.seed)
        (self.way,) = chance.choices(list(_WAYS), [30, 8, 7, 10, 35, 10])
        self.budget = round(chance.uniform(0.002, 0.06), 4) if chance.random() < 0.35 else 2.0
        (approve,) = chance.choices(["auto", "ask", "never"], [80, 15, 5])
        self.has_person = chance.random() < 0.7
        self.interrupt_at = chance.expovariate(2.5) if chance.random() < 0.3 else None
        self.kill_at = chance.expovariate(5) if chance.random() < 0.25 else None
        self.code = _WAYS[self.way].format(
            prompt=f"soak {self.seed}",
            options=f"budget={self.budget}, approve={approve!r}, out='answer'",
            flags=f"--budget {self.budget} --approve {approve} --out answer",
            patience=chance.choice([None, chance.random()]),
            events=chance.choice([None, chance.randrange(1, 30)]),
            role=chance.choice([None, "general"]),
        )
        if self.budget < 2:
            self.faults.add("tight budget")


class Hang(Exception):
    pass


class Lane:
    def __init__(self, folder, environment):
        self._project, self._temporary, self._stacks = folder / "project", folder / "tmp", folder / "stacks"
        self._project.mkdir(parents=True)
        self._temporary.mkdir()
        self.kernel = Kernel(
            self._project, environment | {"TMPDIR": str(self._temporary), "HIVE_PROJECT": str(self._project)}
        )
        self._process = psutil.Process(self.kernel.manager.provisioner.pid)
        self._started = set()
        self.kernel.must(_SET_UP)

    def warm_up(self, code):
        """What the first run opens stays open, and is no leak."""
        self.kernel.must(code)
        sleep(0.5)
        self._usual = self._held()

    def memory(self):
        return self.kernel.value("_inside.reset(globals()) or _inside.objects()"), self._process.memory_info().rss

    def run(self, trial):
        before = self.kernel.value("_inside.reset(globals()) or _inside.variables(globals())")
        self._follow(trial, self.kernel.start(trial.code, stdin=trial.has_person, cellId=str(trial.seed % 3)))
        deadline = monotonic() + SETTLE_SECONDS
        while (leaked := self._held() - self._usual) and monotonic() < deadline:
            sleep(0.05)
        trial.problems += [f"leaked {what}" for what in leaked]
        self._usual += leaked
        after = self.kernel.value("_inside.variables(globals())")
        trial.changed = [name for name in before | after if before.get(name) != after.get(name)]
        for path in self._project.iterdir():
            if not path.name.startswith(f"written-{trial.seed}-") or path.read_text() != FILE_TEXT:
                trial.problems.append(f"left a stray or partial file, {path.name}")
            path.unlink()

    def _follow(self, trial, request):
        """Wait for the cell, answering its questions and doing to it what the trial asks."""
        client, began, interrupted_at = self.kernel.client, None, None
        deadline, kill_at = monotonic() + RUN_SECONDS, trial.kill_at
        while monotonic() < deadline:
            elapsed = monotonic() - began if began else -1
            if kill_at is not None and elapsed > kill_at:
                kill_at = None if self._kill_a_child(trial) else elapsed + 0.05
            if trial.interrupt_at is not None and elapsed > trial.interrupt_at and not interrupted_at:
                self._descendants()
                self.kernel.interrupt()
                trial.faults.add("interrupt")
                interrupted_at, deadline = monotonic(), monotonic() + STOP_SECONDS
            if client.stdin_channel.msg_ready() and client.get_stdin_msg() and not interrupted_at:
                client.input(trial.chance.choice("yn"))
            with suppress(Empty):
                message = client.get_iopub_msg(timeout=0.02)
                if message["parent_header"].get("msg_id") != request:
                    continue
                content, began = message["content"], began or monotonic()
                if message["msg_type"] == "error":
                    trial.error = f"{content['ename']}: {content['evalue']}"
                if content.get("execution_state") == "idle":
                    trial.stop_seconds = monotonic() - interrupted_at if interrupted_at else 0.0
                    return
        self._process.send_signal(signal.SIGUSR1)
        sleep(1)
        raise Hang(self._stacks.read_text())

    def _kill_a_child(self, trial):
        """Only while code or a command runs. The victim may be the process that started it."""
        children = self._descendants()
        if len(children) < 2:
            return False
        with suppress(psutil.NoSuchProcess):
            trial.chance.choice(children).kill()
            trial.faults.add("killed child")
        return True

    def _descendants(self):
        """They are remembered, because an orphan no longer shows as one."""
        found = self._process.children(recursive=True)
        self._started.update(found)
        return found

    def _held(self):
        held = Counter(f"the thread {name}" for name in self.kernel.value("_inside.threads()"))
        held["a file descriptor"] = self._process.num_fds()
        held["a temporary folder"] = sum(1 for _ in os.walk(self._temporary))
        descendants = self._descendants()
        for process in list(self._started):
            try:
                # To reap an orphan is the system's business.
                held["a process"] += process.status() != psutil.STATUS_ZOMBIE or process in descendants
            except psutil.NoSuchProcess:
                self._started.remove(process)
        return held

    def close(self):
        self._descendants()
        self.kernel.__exit__()
        for process in self._started:
            with suppress(psutil.NoSuchProcess):
                process.kill()
