"""The one event loop that all runs share. It has its own thread, so the caller's loop is never touched."""

from __future__ import annotations

import os
import threading
from contextlib import ExitStack

from anyio.from_thread import BlockingPortal, start_blocking_portal

_guard = threading.Lock()
# By process id, as a forked child inherits the portal but not its thread. The stack keeps it open.
_portals: dict[int, tuple[BlockingPortal, ExitStack]] = {}


def portal() -> BlockingPortal:
    with _guard:
        if os.getpid() not in _portals:
            stack = ExitStack()
            _portals[os.getpid()] = stack.enter_context(start_blocking_portal()), stack
        return _portals[os.getpid()][0]
