"""The tables, as the named migrations that build them. docs/tables.md explains every column.

A released migration is never edited: a change is a new file, and raises the format's version by one.
"""

from contextlib import suppress
from pathlib import Path

from hive_nb.errors import HiveError

MIGRATIONS = {path.stem: path for path in sorted(Path(__file__).with_name("migrations").glob("*.sql"))}
VERSION = len(MIGRATIONS)

REWRITTEN_TABLES = frozenset({"sessions", "runs", "agents"})
"""A later record replaces the row with its id. The other tables only grow."""


def memory_path(database: Path) -> Path:
    return Path(f"{database}.memory")


def refuse_sqlite(database: Path) -> None:
    """The memory skill reads HIVE_DB too, so the variable may name its file."""
    with suppress(OSError), database.open("rb") as file:
        if file.read(15) == b"SQLite format 3":
            raise HiveError(
                f"{database} is a SQLite file, probably the memory skill's, and was left alone. Unset HIVE_DB or run "
                f"`%config Hive.db = ''`, then bring its memories over with `%hive_memory import {database}`."
            )
