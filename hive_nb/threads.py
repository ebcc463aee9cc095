"""Blocking calls, from the engine's loop."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio import to_thread

T = TypeVar("T")

_BATCH_SECONDS = 0.25
_SLOW_CALLS_AT_ONCE = 16


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Left behind when cancelled. Calls can last minutes, so they take none of the shared pool's places."""
    unlimited = anyio.CapacityLimiter(math.inf)
    return await to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=unlimited)


class Batches:
    """For a short call that many workers make at once. With a thread each, taking turns at the GIL triples its cost.

    Calls made in one turn of the loop share a thread. Those that it has not reached in time get their own.
    """

    def __init__(self) -> None:
        self._calls: dict[Future[Any], Callable[[], Any]] = {}
        self._batch: asyncio.Task[None] | None = None
        self._slow_calls = anyio.CapacityLimiter(_SLOW_CALLS_AT_ONCE)

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        outcome = Future[T]()
        self._calls[outcome] = call = partial(function, *arguments)
        self._batch = self._batch or asyncio.create_task(self._run_batch())
        try:
            await asyncio.shield(self._batch)
        finally:
            was_left_out = outcome.cancel()
        if was_left_out:
            return await to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._slow_calls)
        return outcome.result() if outcome.done() else await asyncio.wrap_future(outcome)

    async def _run_batch(self) -> None:
        calls, self._calls, self._batch = self._calls, {}, None
        with anyio.move_on_after(_BATCH_SECONDS):
            await in_thread(_run_in_turn, calls)


def _run_in_turn(calls: dict[Future[Any], Callable[[], Any]]) -> None:
    for outcome, call in calls.items():
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:  # noqa: BLE001 (raised again where it is awaited)
                outcome.set_exception(error)
