"""Where there is no template: an agent's process as an interpreter of its own, which watches the kernel."""

from __future__ import annotations

import os
import shutil
import signal
import socket
import sys
import threading
import time
from pathlib import Path

import psutil

from hive_nb.workspace import worker


def main(kernel: int) -> None:
    if sys.platform == "win32":
        link = socket.fromshare(sys.stdin.buffer.read())
    else:
        link = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with, args=(kernel, Path.cwd()), daemon=True).start()
    worker.serve(link)


def _end_with(kernel: int, scratch: Path) -> None:
    while psutil.pid_exists(kernel) if sys.platform == "win32" else os.getppid() == kernel:
        time.sleep(0.5)
    shutil.rmtree(scratch, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)
