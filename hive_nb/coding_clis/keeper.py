"""The process that runs a CLI, and ends all that it started when it exits, on SIGTERM, or once the kernel is gone.

Its arguments are `KERNEL_PID FOLDER COMMAND...`. A CLI runs its commands in sessions of their own, so ending a process
group would not do.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from hive_nb.tools.supervisor import SET_CHILD_SUBREAPER, end_descendants
from hive_nb.workspace.linux_sandbox import libc

_SECONDS_TO_TIDY = 0.25
_SET_PARENT_DEATH_SIGNAL = 1


def main() -> None:
    kernel, folder, *command = sys.argv[1:]
    told = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told.set())
    _on_linux(SET_CHILD_SUBREAPER, 1)
    try:
        cli = subprocess.Popen(
            command,
            cwd=folder,
            start_new_session=True,
            preexec_fn=lambda: _on_linux(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL),
        )
    except OSError as error:
        sys.exit(f"Cannot run {command[0]} in {folder}: {error.strerror}")
    # The kernel must see the pipes close when the CLI closes them.
    os.close(0)
    os.close(1)
    while cli.returncode is None and not told.is_set() and os.getppid() == int(kernel):
        with suppress(subprocess.TimeoutExpired):
            cli.wait(0.05)
    cli.terminate()
    with suppress(subprocess.TimeoutExpired):
        cli.wait(_SECONDS_TO_TIDY)
    end_descendants(cli.pid)
    code = -signal.SIGKILL if cli.returncode is None else cli.returncode
    os._exit(128 - code if code < 0 else code)


def _on_linux(option: int, value: int) -> None:
    if sys.platform == "linux":
        libc("prctl", option, value, 0, 0, 0)
