"""A SQLite file beside the DuckDB one, for rows that several processes change and that cannot wait for DuckDB.

Journals cannot order such changes. So the SQLite file is the original, and DuckDB's tables follow its log of changes.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

from hive_nb.errors import HiveError

LOCK_SECONDS = 60
_AS_TIME = "strftime('%Y-%m-%dT%H:%M:%fZ', {}, 'unixepoch')"
_CHANGE_LOG = (
    "CREATE TABLE changes (revision INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE)",
    # Counting on from the clock, a file made afresh is still ahead of what was mirrored from its forerunner.
    "INSERT INTO changes VALUES (strftime('%s', 'now') * 1000000, '')",
)
_opened: dict[tuple[Path, int], MirroredFile] = {}


class MirroredFile(ABC):
    name: ClassVar[str]
    """The file's suffix."""
    version: ClassVar[int]
    schema: ClassVar[tuple[str, ...]]
    row_noun: ClassVar[str]
    mirror_keys: ClassVar[dict[str, str]]
    """For each DuckDB table, the SQL that gives the id under which a row's changes are logged."""
    mirror_revision: ClassVar[str]
    """The DuckDB table that says how far the mirror has come."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._guard = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    @classmethod
    def beside(cls, database: Path) -> Self:
        # By process, since a forked child must neither use nor close its parent's connection.
        path = Path(f"{database}.{cls.name}")
        return _opened.setdefault((path, os.getpid()), cls(path))  # type: ignore[return-value]

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Once a writing one ends, its changes are on the disk and every process sees them."""
        with self._guard, self._explained():
            connection = self._connect(create=write)
            try:
                version = _begin(connection, write=write)
                if not version and not write:
                    # A reader that turns into a writer fails at once if another process writes, where this waits.
                    connection.rollback()
                    version = _begin(connection, write=True)
                if version > self.version:
                    raise HiveError(f"{self.path} was written by a newer hive-nb, and was left alone. Upgrade hive-nb.")
                if not version:
                    for statement in (*_CHANGE_LOG, *self.schema, f"PRAGMA user_version = {self.version}"):
                        connection.execute(statement)
                yield connection
                connection.commit()
            finally:
                connection.rollback()

    def drop_free_space(self) -> None:
        with self._guard, self._explained():
            self._connect(create=False).execute("VACUUM")

    def revision(self) -> int:
        with self.transaction() as connection:
            return int(connection.execute("SELECT max(revision) FROM changes").fetchone()[0])

    def changes_since(self, revision: int) -> tuple[list[str], dict[str, list[str]]]:
        """The ids of the rows that changed or went, and for each table those that remain, as JSON."""
        with self.transaction() as connection:
            ids = [id for (id,) in connection.execute("SELECT id FROM changes WHERE revision > ?", [revision])]
            queries = {table: self._changed_rows(connection, table) for table in self.mirror_keys}
            return ids, {
                table: [row for (row,) in connection.execute(query, [revision])] for table, query in queries.items()
            }

    @abstractmethod
    def _changed_rows(self, connection: sqlite3.Connection, table: str) -> str:
        """The query for that table's rows, as JSON, that changed after the revision given as its parameter."""

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            inode = None
            if create:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self.path.touch(0o600)
                return self._connect(create=False)
        if self._connection is None or inode != self._inode:
            if self._connection:
                self._connection.close()
                self._connection = None
            # With no file there is nothing to read, and reading makes none.
            connection = sqlite3.connect(
                self.path if inode else ":memory:", timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            # No write-ahead log: it fails on network homes, and would keep deleted text.
            connection.executescript(
                "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; "
                "PRAGMA temp_store = MEMORY; PRAGMA cache_size = -32000; PRAGMA cache_spill = OFF"
            )
            self._connection, self._inode = connection, inode
        return self._connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if "locked" in str(error):
                way_on = "Close the other program that has it open"
            else:
                way_on = "Check the disk's space and the file's permissions, or set HIVE_DB to another file"
            raise HiveError(f"Cannot use {self.path} ({error}). {way_on}. No {self.row_noun} is lost.") from None


def _begin(connection: sqlite3.Connection, *, write: bool) -> int:
    """Returns the file's version, which is 0 until it has its tables."""
    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def json_row(columns: Iterable[str]) -> str:
    """SQL for those columns as one JSON object."""
    cells = (f"'{name}', {readable(name)}" for name in columns)
    return f"json_object({', '.join(cells)})"


def readable(column: str) -> str:
    """SQL for its value. Times are stored as seconds, and their names say so."""
    return _AS_TIME.format(column) if column.endswith(("_at", "_until")) else column
