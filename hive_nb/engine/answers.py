"""The form that a typed answer must have."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class InvalidAnswer(Exception):
    """Says what is wrong, for the model."""


@dataclass(frozen=True)
class AnswerFormat:
    schema: dict[str, Any]
    """A JSON Schema whose top is an object."""
    parse: Callable[[str], Any]
    """The validated value, or `InvalidAnswer`."""
    fields: tuple[str, ...]
    """The names of the value's fields, if it is a record."""

    @property
    def instructions(self) -> str:
        schema = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
        return f"Your final answer must be only a JSON object that fits this JSON Schema:\n{schema}"
