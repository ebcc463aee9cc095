"""Long blocking calls, from the engine's loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import anyio
from anyio import to_thread

T = TypeVar("T")


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Left behind when cancelled. Calls can last minutes, so they take none of the shared pool's places."""
    unlimited = anyio.CapacityLimiter(math.inf)
    return await to_thread.run_sync(function, *arguments, abandon_on_cancel=True, limiter=unlimited)
