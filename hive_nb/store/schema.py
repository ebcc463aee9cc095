"""The tables, as the named migrations that build them. docs/tables.md explains every column.

A released migration is never edited: a change is a new file, and raises the format's version by one.
"""

from pathlib import Path

MIGRATIONS = {path.stem: path for path in sorted(Path(__file__).with_name("migrations").glob("*.sql"))}
VERSION = len(MIGRATIONS)

REWRITTEN_TABLES = frozenset({"sessions", "runs", "agents"})
"""A later record replaces the row with its id. The other tables only grow."""
