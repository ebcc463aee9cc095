"""The SQLite file that holds memories, their edges and their index.

Recall comes before every run and cannot wait for DuckDB, and several kernels change the same rows, which journals
cannot order. So this file is the original, and the `memories` and `edges` tables follow its log of changes.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from hive_nb.errors import HiveError
from hive_nb.store.schema import memory_path

VERSION = 1
LOCK_SECONDS = 60
MIRRORED_TABLES = ("memories", "edges")
_AS_TIME = "strftime('%Y-%m-%dT%H:%M:%fZ', {}, 'unixepoch')"
_SCHEMA = (
    "CREATE TABLE memories (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, text TEXT, type TEXT, "
    "importance INT, tags TEXT, project TEXT, source TEXT, session_id TEXT, run_id TEXT, created_at REAL, "
    "last_used_at REAL, uses INT, expires_at REAL)",
    "CREATE TABLE edges (id TEXT PRIMARY KEY, source TEXT, type TEXT, target TEXT, created_at REAL)",
    "CREATE INDEX edges_by_source ON edges (source)",
    "CREATE INDEX edges_by_target ON edges (target)",
    "CREATE TABLE projects (number INTEGER PRIMARY KEY, name TEXT UNIQUE, memories INT, words INT)",
    "CREATE TABLE postings (project INT, term TEXT, block INT, entries BLOB, PRIMARY KEY (project, term, block)) "
    "WITHOUT ROWID",
    "CREATE TABLE vectors (number INTEGER PRIMARY KEY, model TEXT, vector BLOB)",
    "CREATE TABLE options (name TEXT PRIMARY KEY, value)",
    "CREATE TABLE changes (revision INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE)",
    # Counting on from the clock, a file made afresh is still ahead of what was mirrored from its forerunner.
    "INSERT INTO changes VALUES (strftime('%s', 'now') * 1000000, '')",
    *(
        f"CREATE TRIGGER {table}_{change} AFTER {change} ON {table} BEGIN "
        f"DELETE FROM changes WHERE id = {row}.id; INSERT INTO changes (id) VALUES ({row}.id); END"
        for table in MIRRORED_TABLES
        for change, row in (("insert", "new"), ("update", "new"), ("delete", "old"))
    ),
    f"PRAGMA user_version = {VERSION}",
)


class MemoryFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._guard = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Once a writing one ends, its changes are on the disk and every process sees them."""
        with self._guard, self._explained():
            connection = self._connect(create=write)
            try:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                [(version,)] = connection.execute("PRAGMA user_version")
                if version > VERSION:
                    raise HiveError(f"{self.path} was written by a newer hive-nb, and was left alone. Upgrade hive-nb.")
                if not version:
                    for statement in _SCHEMA:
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
            rows = {}
            for table in MIRRORED_TABLES:
                names = (column[1] for column in connection.execute(f"PRAGMA table_info({table})"))
                cells = ", ".join(
                    f"'{name}', {_AS_TIME.format(name) if name.endswith('_at') else name}" for name in names
                )
                query = f"SELECT json_object({cells}) FROM changes JOIN {table} USING (id) WHERE revision > ?"
                rows[table] = [row for (row,) in connection.execute(query, [revision])]
            return ids, rows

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
                self.path if inode else ":memory:", LOCK_SECONDS, isolation_level=None, check_same_thread=False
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
            raise HiveError(f"Cannot use {self.path} ({error}). {way_on}. No memory is lost.") from None


def memory_file(database: Path) -> MemoryFile:
    # By process, since a forked child must neither use nor close its parent's connection.
    return _opened(database, os.getpid())


@cache
def _opened(database: Path, _process: int) -> MemoryFile:
    return MemoryFile(memory_path(database))
