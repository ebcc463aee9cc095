"""Which rows of a changed frame correspond to which of the old one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

MOST_CELLS = 20_000_000
"""Matching by content hashes every cell of both frames."""


@dataclass(frozen=True, slots=True)
class ContentMatch:
    places: Any
    """For each new row, the position of its old one, or -1."""
    keys: list[Any]
    is_ambiguous: bool
    """Rows that agree in the key columns may differ elsewhere, so they may have been paired wrongly."""


def match_by_content(columns: Mapping[Any, tuple[Any, Any]]) -> ContentMatch | None:
    """Pairs the rows that agree in the columns that gained no values. `columns` holds each one, old and new."""
    if not columns:
        return None
    old_count, new_count = map(len, next(iter(columns.values())))
    if max(old_count, new_count) * len(columns) > MOST_CELLS:
        return None
    codes = {key: _codes(was, now) for key, (was, now) in columns.items()}
    added = max(0, new_count - old_count)
    keys = [key for key, both in codes.items() if (~np.isin(both[old_count:], both[:old_count])).sum() <= added]
    keys = keys or list(codes)
    rows = np.zeros(old_count + new_count, np.int64)
    for key in keys:
        rows = pd.factorize(rows * (len(rows) + 1) + codes[key])[0]
    old, new = rows[:old_count], rows[old_count:]
    places = _numbered(old, len(rows)).get_indexer(_numbered(new, len(rows)))
    return ContentMatch(places, keys, len(keys) < len(codes) and not pd.Index(old).is_unique)


def _codes(was: Any, now: Any) -> Any:
    """Equal cells get equal numbers, and missing ones 0."""
    if was.dtype != now.dtype:
        was, now = was.astype(object), now.astype(object)
    both = pd.concat([was.rename(None), now.rename(None)], ignore_index=True)
    try:
        return pd.factorize(both)[0] + 1
    except (TypeError, NotImplementedError):  # Lists or dictionaries in the cells.
        return pd.factorize(np.array([repr(cell) for cell in both], object))[0] + 1


def _numbered(rows: Any, base: int) -> Any:
    """Equal rows pair off in their order."""
    return pd.Index(rows * base + pd.Series(rows).groupby(rows).cumcount().to_numpy())
