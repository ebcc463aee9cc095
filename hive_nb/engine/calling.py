"""Calls other people's functions from the engine's loop."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from anyio import to_thread


async def called(function: Callable[..., Any], *arguments: Any) -> Any:
    """A plain function gets a thread, so that a slow one holds up neither other agents nor Stop."""
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    value = await to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
    return await value if inspect.isawaitable(value) else value
