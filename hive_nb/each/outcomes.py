"""What became of each item, and the frame that reports it."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

_WITH_GAPS = {"integer": "Int64", "boolean": "boolean", "floating": "float64", "mixed-integer-float": "float64"}


class Outcomes:
    """By position. An item that repeats an earlier one takes that one's outcome, and costs nothing."""

    def __init__(self, index: pd.Index[Any], fields: Sequence[str] | None) -> None:
        self._index, self._fields, size = index, fields, len(index)
        self._columns: dict[str, list[Any]] = {}
        self._errors: list[str | None] = [""] * size
        self._costs = np.zeros(size)
        self._source = np.arange(size)

    def succeeded(self, position: int, value: Any) -> None:
        for name, cell in (_fields_of(value) if self._fields else {"answer": value}).items():
            if name not in self._columns:
                self._columns[name] = [None] * len(self._errors)
            self._columns[name][position] = cell
        self._errors[position] = None

    def failed(self, position: int, error: str) -> None:
        self._errors[position] = sys.intern(error)

    def charge(self, position: int, cost: float | None) -> None:
        self._costs[position] += np.nan if cost is None else cost

    def repeats(self, position: int, first: int) -> None:
        self._source[position] = first

    def frame(self, unfinished: str) -> pd.DataFrame:
        """`unfinished` is the error of the items that never ended."""
        empty = {name: [None] * len(self._errors) for name in self._fields or ["answer"]}
        columns = {name: _typed(cells) for name, cells in (self._columns or empty).items()}
        errors = pd.Series([unfinished if error == "" else error for error in self._errors], dtype=object)
        table = pd.DataFrame(columns | {"hive_error": errors}).take(self._source)
        return table.assign(hive_cost=self._costs).set_axis(self._index)


def _fields_of(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value)


def _typed(cells: list[Any]) -> pd.Series[Any]:
    """The same type whether or not some rows failed."""
    loose = pd.Series(cells, dtype=object)
    try:
        return loose.astype(pd.api.types.pandas_dtype(_WITH_GAPS[pd.api.types.infer_dtype(loose)]))
    except (KeyError, OverflowError, TypeError):
        return loose.infer_objects()
