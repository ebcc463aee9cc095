"""Today's spending by all kernels, for the daily cap.

One small file a day, of lines `PID HELD SPENT` that add up. Every run writes what it spent. Runs under the cap
also write what they hold, under a lock, so that two kernels never count on the same dollar. What a killed
process held stays counted, since its calls may have been billed.
"""

from __future__ import annotations

import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import date
from pathlib import Path

from filelock import FileLock

from hive_nb.engine.usage import dollars
from hive_nb.errors import HiveError
from hive_nb.store.appending import append

_LONGEST_CALL_SECONDS = 900


class DailyCap:
    def __init__(self, home: Path, limit: float | None) -> None:
        self._path = home / "spending" / date.today().isoformat()
        self._limit = limit
        self._read_to = 0
        self._spent = 0.0
        self._held: dict[int, float] = defaultdict(float)

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext() if self._limit is None else self._locked()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self._append(0, 0)
            with FileLock(self._path.with_name("lock"), timeout=10, mode=0o600):
                self._catch_up()
                yield
        except OSError as error:
            raise HiveError(f"The daily budget needs to write in {self._path.parent}: {error}") from None

    @property
    def free(self) -> float:
        return math.inf if self._limit is None else self._limit - self._spent - sum(self._held.values())

    @property
    def has_holds(self) -> bool:
        import psutil

        holders = (pid for pid, amount in self._held.items() if amount > 1e-12)
        # A dead holder's id can be taken by another process, so old holds are not waited for.
        return any(map(psutil.pid_exists, holders)) and time.time() - self._path.stat().st_mtime < _LONGEST_CALL_SECONDS

    def hold(self, amount: float) -> None:
        if self._limit is not None:
            self._append(amount, 0)

    def settle(self, held: float, spent: float) -> None:
        # If this fails, a hold stays counted, which is the safe side.
        with suppress(OSError):
            if self._limit is not None or spent:
                self._append(0 if self._limit is None else -held, spent)

    def explain(self, needed: float) -> str:
        return (
            f"The daily budget of {dollars(self._limit)} is reached: {dollars(max(0, self.free))} is left, and the "
            f"next call could cost {dollars(needed)}. Raise the daily_budget setting, or go on tomorrow."
        )

    def _append(self, held: float, spent: float) -> None:
        append(self._path, f"\n{os.getpid()} {held!r} {spent!r} ." if held or spent else "")

    def _catch_up(self) -> None:
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            data = file.read()
        self._read_to += len(data)
        for line in data.split(b"\n"):
            if line.endswith(b" ."):  # Else the write was torn.
                pid, held, spent, _ = line.split()
                self._held[int(pid)] += float(held)
                self._spent += float(spent)
