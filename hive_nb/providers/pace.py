"""When the next request may be sent."""

from __future__ import annotations

import random
import time

from hive_nb.engine.model import ModelError
from hive_nb.providers.failures import LONGEST_WAIT, RateLimited, Unreachable

_FIRST_DELAY = 0.5
_LONGEST_DELAY = 16.0
_UNREACHABLE_DELAYS = (0.2, 0.5)  # Enough for a server that is restarting; a dead one should fail at once.


class Pace:
    """A time before which nothing is sent. All agents on a provider share one, and each has its own."""

    def __init__(self) -> None:
        self._resume_at = 0.0

    def hold(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, time.monotonic() + seconds)

    @property
    def remaining(self) -> float:
        return max(0.0, self._resume_at - time.monotonic())


def delay_after(error: ModelError, attempt: int) -> float | None:
    """Seconds to wait after failed attempt number `attempt`, or None if waiting will not help."""
    if not error.retryable:
        return None
    if error.retry_after is not None:
        return error.retry_after if error.retry_after <= LONGEST_WAIT else None
    if isinstance(error, Unreachable):
        return _UNREACHABLE_DELAYS[attempt - 1] if attempt <= len(_UNREACHABLE_DELAYS) else None
    first = _FIRST_DELAY * (2 if isinstance(error, RateLimited) else 1)
    return min(first * 2.0 ** min(attempt - 1, 10), _LONGEST_DELAY) * random.uniform(0.75, 1)


def spread(seconds: float) -> float:
    """A little more than `seconds`, so that agents which waited together do not all return at once."""
    return seconds + random.uniform(0, min(seconds / 5, 2))
