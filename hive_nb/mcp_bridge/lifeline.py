"""Runs a server, and ends it and all that it started once the kernel is gone, even a kernel that was killed.

A script for POSIX: `lifeline.py KERNEL_PID COMMAND...`, started as the leader of a process group.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress


def main(kernel: int, command: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # The server gets it too, and may need a moment.
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error.strerror}")
    # The kernel must see the pipes close when the server closes them.
    os.close(0)
    os.close(1)
    while server.returncode is None and os.getppid() == kernel:
        with suppress(subprocess.TimeoutExpired):
            server.wait(0.25)
    with suppress(subprocess.TimeoutExpired):
        server.wait(1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
