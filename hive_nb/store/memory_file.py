"""The SQLite file that holds memories, their edges and their index. Recall comes before every run."""

from __future__ import annotations

from pathlib import Path
from sqlite3 import Connection
from typing import ClassVar

from hive_nb.store.mirrored_file import MirroredFile, json_row

MIRRORED_TABLES = ("memories", "edges")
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
    *(
        f"CREATE TRIGGER {table}_{change} AFTER {change} ON {table} BEGIN "
        f"DELETE FROM changes WHERE id = {row}.id; INSERT INTO changes (id) VALUES ({row}.id); END"
        for table in MIRRORED_TABLES
        for change, row in (("insert", "new"), ("update", "new"), ("delete", "old"))
    ),
)


class MemoryFile(MirroredFile):
    name, version, schema, row_noun = "memory", 1, _SCHEMA, "memory"
    mirror_keys: ClassVar = dict.fromkeys(MIRRORED_TABLES, "id")
    mirror_revision = "mirrored"

    def _changed_rows(self, connection: Connection, table: str) -> str:
        row = json_row(column[1] for column in connection.execute(f"PRAGMA table_info({table})"))
        return f"SELECT {row} FROM changes JOIN {table} USING (id) WHERE revision > ?"


def memory_file(database: Path) -> MemoryFile:
    return MemoryFile.beside(database)
