"""The server's log: masked, printed, and held for `/ws/admin`."""

from __future__ import annotations

import itertools
import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.text import clip, printable

MOST_ENTRIES = 2000
LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warn": logging.WARNING, "error": logging.ERROR}


class Log(logging.Handler):
    def __init__(self, redact: Redactor) -> None:
        super().__init__()
        self._redact = redact
        self._ids = itertools.count(1)
        self.entries: deque[dict[str, Any]] = deque(maxlen=MOST_ENTRIES)
        self.subscribers: dict[object, Callable[[dict[str, Any]], object]] = {}
        """Each is called on whichever thread logs."""

    def emit(self, record: logging.LogRecord) -> None:
        level = next((name for name, number in LEVELS.items() if record.levelno <= number), "error")
        message = printable(clip(self._redact(self.format(record)), 8000))
        entry: dict[str, Any] = {"id": str(next(self._ids)), "level": level, "source": record.name, "message": message}
        entry["timestamp"] = int(record.created * 1000)
        self.entries.append(entry)
        print(time.strftime("%H:%M:%S"), level, message, file=sys.stderr, flush=True)
        for subscriber in list(self.subscribers.values()):
            subscriber(entry)

    @contextmanager
    def attached(self, level: str) -> Iterator[None]:
        if level.lower() not in LEVELS:
            raise HiveError(f"The log level is one of {', '.join(LEVELS)}, not {level!r}.")
        # Below warnings, uvicorn prints each socket's address, token and all.
        loggers = {logging.getLogger("hive_nb"): LEVELS[level.lower()], logging.getLogger("uvicorn"): logging.WARNING}
        for logger, number in loggers.items():
            logger.setLevel(number)
            logger.addHandler(self)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeHandler(self)
