"""Memories as DataFrames."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hive_nb.memory.notes import GLOBAL, Hit, Note

_TEXT: Any = pd.Series([""]).dtype


def found(hits: Sequence[Hit]) -> pd.DataFrame:
    """Few columns, since building each takes a tenth as long as the search."""
    notes = [hit.memory for hit in hits]
    scores = np.array([hit.score for hit in hits], float)
    contradicts = texts([" ".join(other.id for other in hit.contradicts) for hit in hits])
    return pd.DataFrame(_basics(notes) | {"score": scores, "contradicts": contradicts}, copy=False)


def listed(notes: Sequence[Note], replaced_by: dict[str, str] | None = None) -> pd.DataFrame:
    now = time.time()
    columns = _basics(notes) | {
        "score": np.array([note.strength(now) for note in notes], float),
        "uses": np.array([note.uses for note in notes], np.int64),
        "source": texts([note.source for note in notes]),
    }
    for name in ("created_at", "last_used_at", "expires_at"):
        columns[name] = times([getattr(note, name) for note in notes])
    if replaced_by is not None:
        columns["replaced_by"] = texts([replaced_by.get(note.id, "") for note in notes])
    return pd.DataFrame(columns)


def times(seconds: Sequence[float | None]) -> Any:
    return pd.to_datetime(np.floor(np.array(seconds, float)), unit="s", utc=True)


def _basics(notes: Sequence[Note]) -> dict[str, Any]:
    return {
        "id": texts([note.id for note in notes]),
        "text": texts([note.text for note in notes]),
        "type": texts([note.type for note in notes]),
        "importance": np.array([note.importance for note in notes], np.int64),
        "tags": texts([note.tags for note in notes]),
        "scope": texts(["global" if note.project == GLOBAL else "project" for note in notes]),
    }


def texts(values: list[str]) -> Any:
    return pd.array(values, dtype=_TEXT)
