"""The one event loop that all runs share. It has its own thread, so the caller's loop is never touched."""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from anyio.from_thread import BlockingPortal

if TYPE_CHECKING:
    from hive_nb.engine.hooks import Hooks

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


def settled(value: Any) -> Any:
    """What a function returned, awaited on the engine's loop if it was async. For other threads only."""

    async def wait() -> Any:
        return await value

    return portal().call(wait) if inspect.isawaitable(value) else value


def announce(hooks: Hooks, name: str, **fields: Any) -> None:
    """Fire hooks from outside a run, and wait for them. A guard's refusal is raised."""
    if name in hooks:
        portal().call(partial(hooks.fire, name, fields, warnings.warn))
