"""Both ends of a helper process that reports in JSON lines and never outlives the kernel."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import anyio

from hive_nb.errors import HiveError
from hive_nb.text import one_line

_ALWAYS_PASSED = ("PATH", "SYSTEMROOT", "LD_LIBRARY_PATH", "PYTHONHOME")


class Child:
    """Runs `module`, which calls `serve_parent`. It gets only `environ` of the kernel's environment."""

    def __init__(self, module: str, task: Mapping[str, Any], environ: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by _read)
        self.process = subprocess.Popen(
            # -P and absolute paths: a numpy.py in the notebook's folder must not be imported.
            [sys.executable, "-P", "-X", "utf8", "-m", f"{__package__}.{module}"],
            env={
                **{name: os.environ[name] for name in _ALWAYS_PASSED if name in os.environ},
                **environ,
                "PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path)),
                "HIVE_TASK": json.dumps({"parent": os.getpid(), **task}),
            },
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # A kernel interrupt signals the kernel's whole process group.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._is_ended, self._last_words = False, ""
        self._lines: deque[bytes] = deque()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return not self._is_ended and self.process.poll() is None

    async def report(self, while_waiting: Callable[[], None] = lambda: None) -> dict[str, Any]:
        while self._reader.is_alive() and not self._lines:
            while_waiting()
            await anyio.sleep(0.02)
        if not self._lines:
            raise HiveError(await self.why_it_died())
        report: dict[str, Any] = json.loads(self._lines.popleft())
        if "error" in report:
            raise HiveError(report["error"])
        return report

    async def why_it_died(self) -> str:
        with anyio.move_on_after(1):
            while self._reader.is_alive():
                await anyio.sleep(0.02)
        code = self.process.poll()
        if code == -9:
            return (
                "The embedded model's process was killed, probably for lack of memory. "
                "Free some, or set a smaller model such as local:SmolLM2-360M."
            )
        if code == -4:
            return "The embedded model cannot run on this processor, which lacks AVX2. Set a provider's key."
        return f"The embedded model's process failed ({self._last_words or f'exit code {code}'}). Try again."

    def end(self) -> None:
        self._is_ended = True
        self.process.kill()

    def _read(self) -> None:
        assert self.process.stdout
        with self._log:
            with self.process:
                for line in self.process.stdout:
                    self._lines.append(line)
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
            self._last_words = one_line(self._log.read().decode(errors="replace").strip().rpartition("\n")[2])


def serve_parent(work: Callable[..., None]) -> None:
    """The child's end: calls `work(report, **task)`."""
    task = json.loads(os.environ.pop("HIVE_TASK"))
    threading.Thread(target=_exit_with, args=(task.pop("parent"),), daemon=True).start()
    reports = os.dup(1)
    os.dup2(2, 1)  # What libraries print goes to the log.

    def report(**fields: Any) -> None:
        os.write(reports, json.dumps(fields).encode() + b"\n")

    try:
        work(report, **task)
    except HiveError as error:
        report(error=str(error))


def _exit_with(parent_id: int) -> None:
    # Polled: the kernel's forks would hold a pipe open, and PR_SET_PDEATHSIG follows a thread.
    import psutil

    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(parent_id)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    os._exit(0)
