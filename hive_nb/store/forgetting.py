"""Takes a session out of the tables, and recordings off the disk."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from hive_nb.errors import file_errors
from hive_nb.store.recordings import RUN_ID, Recordings, pieces_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Test = Callable[[bytes], bool]


def erase_session(connection: DuckDBPyConnection, session_id: str, run_ids: list[str]) -> None:
    """Only numbers stay: the calls, and the runs that tie them to a project and a cell."""
    chosen = "IN (SELECT unnest($1::VARCHAR[]))"
    for statement in (
        f"DELETE FROM sessions WHERE id IN (SELECT session_id FROM runs WHERE id {chosen})",
        *(f"DELETE FROM {table} WHERE run_id {chosen}" for table in ("messages", "tool_calls", "agents")),
        f"UPDATE calls SET error = '[deleted]' WHERE error IS NOT NULL AND run_id {chosen}",
        "UPDATE runs SET session_id = NULL, prompt = NULL, answer = NULL, error = NULL, "
        f"compacted_history = NULL WHERE id {chosen}",
    ):
        connection.execute(statement, [run_ids])
    for table, column in (("sessions", "id"), ("wraps", "session_id"), ("deleted_cells", "session_id")):
        connection.execute(f"DELETE FROM {table} WHERE {column} = ?", [session_id])


def forget_runs(home: Path, project: Path, run_ids: Collection[str]) -> None:
    """Every file is read, since a deletion must not rest on the index being whole."""
    gone = {run_id.encode() for run_id in run_ids}

    def is_theirs(line: bytes) -> bool:
        found = RUN_ID.search(line)  # A later one is some tool's argument.
        return found is not None and found[1] in gone

    _drop(home, Recordings(home, project).files(), lambda data: not gone.isdisjoint(RUN_ID.findall(data)), is_theirs)


def forget_text(home: Path, text: str, erased: Callable[[str], str]) -> None:
    """Delete every take, in any project, in whose JSON `erased` finds that text to take out."""
    words = re.findall(rb"[a-z0-9]+", text.encode(errors="replace").lower())  # JSON never spells these otherwise.
    words.sort(key=len, reverse=True)

    def holds_it(line: bytes) -> bool:
        take = line.decode(errors="replace")
        return erased(take) != take

    _drop(home, home.glob("recordings/*/*.jsonl"), lambda data: all(map(data.lower().__contains__, words)), holds_it)


def _drop(home: Path, files: Iterable[Path], is_suspect: Test, is_unwanted: Test) -> None:
    """By lines of bytes, so a torn take goes too. `is_suspect`, a quick look at many, spares most files a lock."""
    with file_errors("read", home / "recordings"):
        suspects = [file for file in files if any(map(is_suspect, pieces_of(file)))]
    for file in suspects:
        with file_errors("rewrite", file), FileLock(home / "recordings" / "lock", timeout=30, mode=0o600):
            if any(map(is_unwanted, _lines(file))):
                rest = file.with_suffix(".new")
                rest.touch(0o600)
                with rest.open("wb") as kept:
                    kept.writelines(b"\n" + line for line in _lines(file) if not is_unwanted(line))
                rest.replace(file)


def _lines(file: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), file.open("rb") as lines:
        yield from filter(None, map(bytes.strip, lines))
