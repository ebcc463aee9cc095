"""Clears up after a helper process that was killed before it could do so itself."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress


def end_session(leader: int) -> None:
    """Kill what is left in the session of a child that has just been waited for."""
    if sys.platform != "win32":
        import psutil

        for pid in psutil.pids():
            with suppress(OSError):
                if os.getsid(pid) == leader:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
