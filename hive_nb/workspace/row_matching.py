"""Which rows of a changed frame correspond to which of the old one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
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
    match = _match_by(keys or list(codes), codes, old_count)
    if (match.places < 0).sum() > added:
        # Tidying "FRANCE" to "France" gains a column no value, yet it no longer says which row is which.
        identifier = next((key for key in keys if pd.Index(codes[key][old_count:]).is_unique), None)
        if identifier is not None:
            return _match_by([identifier], codes, old_count)
    return match


def _match_by(keys: list[Any], codes: Mapping[Any, Any], old_count: int) -> ContentMatch:
    rows = _combined(codes[key] for key in keys)
    old, new = rows[:old_count], rows[old_count:]
    places = _numbered(old, len(rows)).get_indexer(_numbered(new, len(rows)))
    if len(keys) == len(codes) or pd.Index(old).is_unique:
        return ContentMatch(places, keys, is_ambiguous=False)
    whole = _combined(both[:old_count] for both in codes.values())
    return ContentMatch(places, keys, is_ambiguous=len(pd.unique(whole)) > len(pd.unique(old)))


def _combined(columns: Iterable[Any]) -> Any:
    """Rows that agree in all these columns get equal numbers."""
    rows, *others = columns
    for codes in others:
        rows = pd.factorize(rows * (codes.max(initial=0) + 1) + codes)[0]
    return rows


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
