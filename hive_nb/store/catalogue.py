"""Lists a project's sessions, and finds the one that a user names."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hive_nb.errors import HiveError
from hive_nb.store.store import Store
from hive_nb.text import counted, did_you_mean, one_line

if TYPE_CHECKING:
    import pandas as pd

CATCHUP, WRAP = "catchup", "wrap"
"""The roles of the runs that these commands leave."""
FORK_OF, IMPORT_OF = "fork of ", "import of "

# A second run, or one from a cell, also shows that a session is more than a dispatch that stood alone.
_SESSIONS = f"""
SELECT s.id, s.name, left(arg_min(r.prompt, r.started_at) FILTER (r.role <> '{CATCHUP}'), 200) AS first_prompt,
    count(r.id) FILTER (r.role <> '{CATCHUP}') AS runs,
    CASE WHEN count(r.id) FILTER (r.cost IS NULL) = 0 THEN coalesce(sum(r.cost), 0) END AS cost,
    s.created_at, coalesce(max(r.started_at), s.created_at) AS last_used_at
FROM sessions s LEFT JOIN runs r ON r.session_id = s.id
WHERE s.project = $1
GROUP BY s.id, s.name, s.listed, s.created_at
HAVING $2 OR s.listed OR s.name IS NOT NULL OR count(r.id) > 1 OR count(r.cell_id) > 0
ORDER BY last_used_at DESC
"""


class Entry(NamedTuple):
    id: str
    name: str | None

    def __str__(self) -> str:
        return self.name or self.id[:8]


class Catalogue:
    def __init__(self, store: Store, project: Path) -> None:
        self.store, self.project = store, project

    def table(self, *, one_offs: bool = False) -> pd.DataFrame:
        """The latest first."""
        return self.store.sql(_SESSIONS, [str(self.project), one_offs])

    def recent(self, limit: int) -> tuple[int, list[tuple[Entry, int, datetime, str]]]:
        """How many `table` lists, and of the latest: their runs, the local time of last use and the first prompt."""
        with self.store.reading() as connection:
            rows = connection.execute(
                f"SELECT count(*) OVER (), id, name, runs, epoch(last_used_at), first_prompt FROM ({_SESSIONS}) "
                "ORDER BY last_used_at DESC LIMIT $3",
                [str(self.project), False, limit],
            ).fetchall()
        return rows[0][0] if rows else 0, [
            (Entry(id, name), runs, datetime.fromtimestamp(last_used), prompt or "")
            for _, id, name, runs, last_used, prompt in rows
        ]

    def latest(self, but: str) -> Entry | None:
        """The one last used that has anything in it."""
        query = f"SELECT id, name FROM ({_SESSIONS}) WHERE runs > 0 AND id <> $3 ORDER BY last_used_at DESC LIMIT 1"
        return next(iter(self._entries(query, False, but)), None)

    def with_origin(self, origin: str) -> Entry | None:
        return next(iter(self._entries("SELECT id, name FROM sessions WHERE project = ? AND origin = ?", origin)), None)

    def import_behind(self, session_id: str) -> str | None:
        """Its origin, if that is an import."""
        query = "SELECT origin FROM sessions WHERE id = ? AND starts_with(origin, ?)"
        return next(iter(self._column(query, session_id, IMPORT_OF)), None)

    def originals_of(self, session_id: str) -> list[str]:
        """The runs that its turns are copies of."""
        return self._column("SELECT copy_of FROM runs WHERE session_id = ? AND copy_of IS NOT NULL", session_id)

    def run_elsewhere(self, run_ids: Collection[str]) -> list[str]:
        """Those of these runs that did not take place in this project."""
        query = "SELECT unnest(?::VARCHAR[]) EXCEPT SELECT id FROM runs WHERE project = ?"
        return self._column(query, [*run_ids], str(self.project))

    def matching(self, word: str) -> list[Entry]:
        """By name, else by the start of an id."""
        query = "SELECT id, name FROM sessions WHERE project = $1 AND (name = $2 OR starts_with(id, $2) AND $3)"
        # A shorter word, meant as a name, would often begin some id by chance.
        found = self._entries(query, word, len(word) >= 4)
        return [entry for entry in found if entry.name == word] or found

    def has_name(self, name: str) -> bool:
        return any(entry.name == name for entry in self.matching(name))

    def find(self, word: str) -> Entry:
        found = self.matching(word)
        if len(found) > 1:
            raise HiveError(f"The ids of {counted(len(found), 'session')} start with {word}. Give more of the id.")
        if not found:
            named = self._entries("SELECT id, name FROM sessions WHERE project = ? AND name IS NOT NULL")
            raise HiveError(
                f"This project has no session {one_line(word, 80)!r}.{did_you_mean(word, map(str, named))} Give a "
                "name, or 4 or more characters of an id, from `%hive_session list`."
            )
        return found[0]

    def run_ids(self, session_id: str) -> list[str]:
        """Its runs, and those that wrapped it, whose prompt is its transcript."""
        with self.store.reading() as connection:
            runs = connection.execute(
                "SELECT id, status FROM runs WHERE session_id = ? OR role = ? AND starts_with(prompt, ?)",
                [session_id, WRAP, wrap_heading(session_id)],
            ).fetchall()
        if any(status == "running" for _, status in runs):
            raise HiveError("That session has a run in progress. Stop it, or wait for it, and then delete.")
        return [run_id for run_id, _ in runs]

    def _column(self, query: str, *parameters: object) -> list[str]:
        with self.store.reading() as connection:
            return [value for (value,) in connection.execute(query, parameters).fetchall()]

    def _entries(self, query: str, *parameters: object) -> list[Entry]:
        with self.store.reading() as connection:
            return [Entry(*row) for row in connection.execute(query, [str(self.project), *parameters]).fetchall()]


def wrap_heading(session_id: str) -> str:
    return f"Session {session_id}\n\n"
