"""The memories as a table, strongest first. SQLite takes long to hand over 100,000 rows, so each is read once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from hive_nb.memory import frames
from hive_nb.memory.shelf import REPLACING, Shelf


class Listing:
    """Use it inside a transaction, which also keeps other threads out."""

    def __init__(self) -> None:
        self._rows = frames.listed([]).set_axis(pd.RangeIndex(0))
        """By number, as they were after `_last_change`."""
        self._last_change = 0, ""

    def table(self, shelf: Shelf, type: str | None, tags: Sequence[str], limit: int | None, all: bool) -> pd.DataFrame:
        ranked = np.array(shelf.strongest(type, tags, limit, all=all), [("number", np.int64), ("score", float)])
        ranked = ranked[np.argsort(-ranked["score"], kind="stable")]
        self._forget_changed(shelf)
        if unread := pd.Index(ranked["number"]).difference(self._rows.index).tolist():
            notes = shelf.numbered(unread)
            self._rows = pd.concat([self._rows, frames.listed([*notes.values()]).set_axis([*notes])])
        table = self._rows.loc[ranked["number"]].reset_index(drop=True).assign(score=ranked["score"])
        if all:
            successors = {edge.target: edge.source for edge in shelf.edges() if edge.type in REPLACING}
            table["replaced_by"] = frames.texts([successors.get(id, "") for id in table["id"].tolist()])
        return table

    def _forget_changed(self, shelf: Shelf) -> None:
        execute, (revision, id) = shelf.connection.execute, self._last_change
        if not execute("SELECT 1 FROM changes WHERE id = ? AND revision >= ?", [id, revision]).fetchall():
            self._rows = self._rows[:0]  # The file was restored from a backup, and its numbers are used again.
        elif len(self._rows):
            query = "SELECT number FROM changes JOIN memories USING (id) WHERE revision > ?"
            changed = self._rows.index.isin([number for (number,) in execute(query, [revision])])
            self._rows = self._rows[~changed] if changed.any() else self._rows
        [self._last_change] = execute("SELECT revision, id FROM changes ORDER BY revision DESC LIMIT 1")


@cache
def listing_of(database: Path) -> Listing:
    return Listing()
