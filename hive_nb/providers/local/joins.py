"""Tells the model when it needs two frames at once, which it does not see for itself.

Said every time, the advice would have it merge when it should not, and count rows twice.
"""

from __future__ import annotations

import re
from itertools import permutations

from hive_nb.providers.local.transcript import columns


def for_question(question: str, variables: dict[str, list[str]]) -> str:
    """If it names a column of one frame, and another frame or a column of that."""

    def is_named(label: str) -> bool:
        return bool(re.search(rf"\b{re.escape(label)}\b", question, re.IGNORECASE))

    for (name, own), (other, others) in permutations(_columns(variables).items(), 2):
        if any(map(is_named, own - others)) and any(map(is_named, {other} | (others - own))):
            return _advice(name, other, own & others)
    return ""


def for_error(error: str, variables: dict[str, list[str]]) -> str:
    """If the code looked in one frame for a column of another."""
    for (name, own), (other, others) in permutations(_columns(variables).items(), 2):
        for column in sorted(others - own):
            if re.search(rf"\b{name}\b.*(Key|Attribute)Error.*\b{re.escape(column)}\b", error, re.DOTALL):
                return f"\nThe column {column!r} is in {other}, not in {name}.{_advice(name, other, own & others)}"
    return ""


def _advice(name: str, other: str, shared: set[str]) -> str:
    if len(shared) != 1:  # Then the key is a guess.
        return ""
    first, second = sorted((name, other))
    return f"\nStart with: both = {first}.merge({second}, on={min(shared)!r})"


def _columns(variables: dict[str, list[str]]) -> dict[str, set[str]]:
    return {name: set(labels) for name, lines in variables.items() if (labels := columns(lines))}
