"""Times one action several times, and checks each time that it did what it should."""

import itertools
import re
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

LIMIT_MS, SLOW_MS = 300, 1500


class Row(NamedTuple):
    action: str
    setting: str
    first: float
    later: float
    cpu: float


class Timer:
    def __init__(self, setting, hive, *, only, rounds):
        self.setting, self.hive = setting, hive
        self.rows, self.failures = [], []
        self.process = None
        """The one whose CPU time counts, with its children's."""
        self._only, self._rounds = only, rounds
        self._numbers = itertools.count(time.time_ns() // 1_000_000)

    def wants(self, name):
        return re.search(self._only, name)

    def time(self, name, act, expected, *, before=None, once=False):
        """`act` and `before` get a number that no earlier round had. What `act` returns must match `expected`."""
        try:
            if self.wants(name):
                self._time(name, act, expected, before, once)
        except AssertionError as error:
            self.failures.append(f"FAILED: {name} ({self.setting}): {str(error)[-500:]}")
            print(self.failures[-1], file=sys.stderr)

    def _time(self, name, act, expected, before, once):
        rounds = []
        for number in itertools.islice(self._numbers, 1 if once else self._rounds + 1):
            if before:
                before(number)
            self._write(number)
            cpu, start = self._cpu(), time.perf_counter()
            outcome = act(number)
            rounds.append(((time.perf_counter() - start) * 1000, (self._cpu() - cpu) * 1000))
            assert re.search(expected, str(outcome)), f"it gave {outcome}"
            if len(rounds) > 1 and rounds[-1][0] > SLOW_MS:
                break
        later, cpu = map(min, zip(*rounds[1:] or rounds, strict=True))
        self.rows.append(Row(name, self.setting, rounds[0][0], later, cpu))
        print(f"{self.setting:6}{rounds[0][0]:7.0f}{later:7.0f}{cpu:7.0f}  {name}", file=sys.stderr, flush=True)

    def _write(self, number):
        """As another kernel would, so that the next read has a run and a memory to fold in."""
        assert self.hive.dispatch("Hello").success
        self.hive.memory.add(f"Parcel {number} arrived.")

    def _cpu(self):
        if self.process is None:
            return sum(psutil.Process().cpu_times()[2:4])
        seconds = 0
        for process in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
        return seconds


def table(rows):
    lines = ["| action | setting | first use, ms | later, ms | CPU, ms | |", "|---|---|--:|--:|--:|---|"]
    for row in sorted(rows, key=lambda row: -row.later):
        figures = " | ".join(f"{figure:,.0f}" for figure in row[2:])
        lines.append(f"| `{row.action}` | {row.setting} | {figures} | {'**over**' * (row.later > LIMIT_MS)} |")
    over = sum(row.later > LIMIT_MS for row in rows)
    return "\n".join([*lines, "", f"{over} of {len(rows)} take over {LIMIT_MS} ms after their first use."])
