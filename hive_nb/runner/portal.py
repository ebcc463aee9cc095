"""The one event loop that all runs share. It has its own thread, so the caller's loop is never touched."""

from __future__ import annotations

import os
import threading
from concurrent.futures import Future

import anyio
from anyio.from_thread import BlockingPortal

_guard = threading.Lock()
_portals: dict[int, BlockingPortal] = {}  # By process id: a forked child inherits a portal but not its thread.


def portal() -> BlockingPortal:
    with _guard:
        if os.getpid() not in _portals:
            opened: Future[BlockingPortal] = Future()
            threading.Thread(target=anyio.run, args=(_serve, opened), name="hive-engine", daemon=True).start()
            _portals[os.getpid()] = opened.result()
        return _portals[os.getpid()]


async def _serve(opened: Future[BlockingPortal]) -> None:
    async with BlockingPortal() as serving:
        opened.set_result(serving)
        await serving.sleep_until_stopped()
