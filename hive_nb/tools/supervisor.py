"""The process that runs one command and answers for all that it starts, even if the kernel dies.

It reads a `Job` on its input and writes an `Outcome` on its output. Any more input, or none, means Stop.
"""

from __future__ import annotations

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hive_nb.tools.protection import DotFileWatch, mount_notebooks_read_only
from hive_nb.tools.working_copy import WorkingCopy
from hive_nb.workspace.files import ProjectFiles
from hive_nb.workspace.linux_sandbox import libc

_KEPT_BYTES = 200_000
"""Of each end of the output: far more than is shown, so that a secret is never cut before it is masked."""
SET_CHILD_SUBREAPER = 36


class Job(NamedTuple):
    argv: list[str]
    environment: dict[str, str]
    files: ProjectFiles
    scratch: Path
    timeout: float
    contained: bool
    """It must change no dot-file."""
    mounts: bool
    """There are mount namespaces. Without them, a contained command may write only to `scratch`."""
    home: Path


class Outcome(NamedTuple):
    output: str
    size: int
    exit_code: int | None
    """None if it was cut short."""
    refused: list[str]
    set_aside: str = ""


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    try:
        outcome = _carry_out(job)
    except OSError as error:
        outcome = Outcome(f"Could not run the command: {error}", 0, 126, [])
    finally:
        shutil.rmtree(job.scratch, ignore_errors=True)
    with suppress(OSError):
        print(json.dumps(outcome), flush=True)
    os._exit(0)  # A thread still waits on the input.


def _carry_out(job: Job) -> Outcome:
    if job.mounts:
        mount_notebooks_read_only(job.files)  # Before any thread starts.
    is_stopped = _watch_for_stop()
    if not job.contained:
        return _run(job, job.files.cwd, is_stopped)
    if job.mounts:
        watch = DotFileWatch(job.files)
        outcome = _run(job, job.files.cwd, is_stopped)
        folder = job.home / "set-aside" / f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}"
        return outcome._replace(refused=watch.take_back(folder), set_aside=str(folder) if folder.exists() else "")
    copy = WorkingCopy(job.files, job.scratch / "project", is_stopped)
    if is_stopped():  # The copy may be partial.
        return Outcome("", 0, None, [])
    outcome = _run(job, copy.cwd, is_stopped)
    output = outcome.output.replace(str(copy.root), str(job.files.root))
    return outcome._replace(output=output, refused=copy.bring_back())


def _watch_for_stop() -> Callable[[], bool]:
    told = threading.Event()
    kernel = int(sys.argv[1])

    def listen() -> None:
        sys.stdin.buffer.read(1)
        told.set()

    threading.Thread(target=listen, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: told.set())
    return lambda: told.is_set() or (os.name == "posix" and os.getppid() != kernel)


def _run(job: Job, cwd: Path, is_stopped: Callable[[], bool]) -> Outcome:
    if sys.platform == "linux":
        libc("prctl", SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans become this process's children.
    command = subprocess.Popen(
        job.argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=cwd,
        env=job.environment,
        process_group=0,  # It stays in this session, where the kernel finds it if this process is killed.
    )
    output = _Output(command)
    deadline = time.monotonic() + job.timeout
    while (exit_code := command.poll()) is None and time.monotonic() < deadline and not is_stopped():
        time.sleep(0.01)
    end_descendants(command.pid)
    output.join(0.5)
    return Outcome(output.text(), output.size, exit_code, [])


def end_descendants(group: int) -> None:
    import psutil

    descendants = psutil.Process().children(recursive=True)
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    while True:
        for process in descendants:
            with suppress(psutil.Error):
                process.kill()
        if sys.platform == "win32":
            return
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return  # Only having no child at all proves that none forked away from the listing.
        time.sleep(0.002)
        descendants = psutil.Process().children(recursive=True)


class _Output(threading.Thread):
    """Collects both ends of a command's output."""

    def __init__(self, command: subprocess.Popen[bytes]) -> None:
        super().__init__(daemon=True)
        assert command.stdout
        self._pipe = command.stdout
        self._kept = bytearray()
        self.size = 0
        self.start()

    def run(self) -> None:
        while piece := os.read(self._pipe.fileno(), 1 << 16):
            self.size += len(piece)
            self._kept += piece
            del self._kept[_KEPT_BYTES:-_KEPT_BYTES]

    def text(self) -> str:
        return self._kept.decode(errors="replace")
