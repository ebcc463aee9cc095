"""Finds the keys and passwords among a user's variables."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any

from hive_nb.redaction import Redactor, Secret, is_secret

_DEEPEST = 6
_REREADS = 10
_MOST_SECRETS = 500  # Each one is searched for in all text from then on.


def holds_secret(name: Any, value: Any) -> bool:
    """Whether this variable, entry or cell is itself a credential."""
    text = _as_text(value)
    return type(value) is Secret or (bool(text) and is_secret(name if type(name) is str else "", text))


def teach(redact: Redactor, variables: Iterable[tuple[str, Any]], *, breadth: int, steps: int) -> None:
    """Tell the redactor of the credentials in these variables, and in `breadth` items of each container."""
    queue = deque((name, value, 0) for name, value in variables)
    steps += len(queue)
    found = 0
    while queue and found < _MOST_SECRETS:
        name, value, depth = queue.popleft()
        steps -= 1
        if holds_secret(name, value):
            redact.add(_as_text(value))
            found += 1
        elif depth < _DEEPEST and steps > len(queue):
            queue.extend((key, item, depth + 1) for key, item in _inside(name, value, breadth))


def _as_text(value: Any) -> str:
    kind = type(value)
    if issubclass(kind, str):
        return str.__str__(value)
    if kind is bytes and len(value) < 8192:
        return str(value, "latin-1")
    # A small number is a count, as in `n_pass`.
    return str(value) if kind is int and 10**5 <= value < 10**40 else ""


def _inside(name: Any, value: Any, breadth: int) -> list[tuple[Any, Any]]:
    for _ in range(_REREADS):
        with suppress(RuntimeError):  # Another thread, or the garbage collector, changed its size meanwhile.
            return _entries(name, value, breadth)
    return _entries(name, value, breadth)


def _entries(name: Any, value: Any, breadth: int) -> list[tuple[Any, Any]]:
    """Read through the built-in types' own methods, so that none of the user's code runs."""
    kind = type(value)
    if issubclass(kind, dict):
        return list(islice(dict.items(value), breadth))
    for container in (list, tuple, set, frozenset):
        if issubclass(kind, container):
            fields = vars(kind).get("_fields") or [name] * breadth
            return list(zip(fields, container.__iter__(value), strict=False))
    if issubclass(kind, ModuleType | FunctionType | type) or value is os.environ:
        return []
    try:
        return list(islice(object.__getattribute__(value, "__dict__").items(), breadth))
    except (AttributeError, TypeError):
        return []
