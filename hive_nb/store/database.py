"""The DuckDB file. Whoever reads it takes a file lock, folds the journals in, and lets go again."""

from __future__ import annotations

import json
import re
import shutil
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from hive_nb.errors import HiveError
from hive_nb.store import journal as journals
from hive_nb.store.board_file import BoardFile
from hive_nb.store.memory_file import MemoryFile
from hive_nb.store.mirrored_file import MirroredFile
from hive_nb.store.schema import MIGRATIONS, REWRITTEN_TABLES, VERSION, refuse_sqlite
from hive_nb.text import one_line

LOCK_SECONDS = 60
_READ_ONLY, _WRITABLE = "READ_ONLY", "STORAGE_VERSION 'v1.2.0'"
_BATCH_BYTES = 4_000_000  # DuckDB needs many times this to parse it.
_BATCH_ROWS = 5000
_OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


class Database:
    def __init__(self, path: Path, journal_folder: Path) -> None:
        self._path, self._journal_folder = path, journal_folder
        self._lock = FileLock(f"{path}.lock", timeout=LOCK_SECONDS, mode=0o600)

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection that sees every record so far, and can change and reach nothing."""
        with self._up_to_date(_READ_ONLY) as connection:
            connection.execute(
                "SET enable_progress_bar = false; SET temp_directory = ''; "
                "SET enable_external_access = false; SET lock_configuration = true"
            )
            yield connection

    @contextmanager
    def rewriting(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """One transaction, after which no file holds what it deleted or overwrote."""
        with self._up_to_date(_WRITABLE) as connection, self._explained():
            connection.execute("SET enable_progress_bar = false; BEGIN")
            yield connection
            connection.execute("COMMIT")
            for name, size in _folded(connection).items():
                journals.blank(self._journal_folder / f"{name}.journal", size)
            for path in self._journal_folder.glob("*.damaged"):
                path.unlink()
            self._replace_with_a_copy(connection)

    @contextmanager
    def _up_to_date(self, options: str) -> Iterator[duckdb.DuckDBPyConnection]:
        refuse_sqlite(self._path)
        with self._explained():
            self._journal_folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire()
        try:
            with duckdb.connect(config=_OFFLINE) as connection:
                with self._explained():
                    if self._bring_up_to_date(connection) != options:
                        self._attach(connection, options)
                yield connection
        finally:
            self._lock.release()

    def _replace_with_a_copy(self, connection: duckdb.DuckDBPyConnection) -> None:
        """DuckDB only marks rows as deleted and blocks as free, so their bytes go only with the file."""
        target = self._path.resolve()
        copy = Path(f"{target}.copy")
        for leftover in (copy, Path(f"{copy}.wal")):
            leftover.unlink(missing_ok=True)
        try:
            connection.execute(
                f"CHECKPOINT hive; ATTACH {_quoted(copy)} AS fresh (TYPE duckdb, {_WRITABLE}); "
                "COPY FROM DATABASE hive TO fresh; CHECKPOINT fresh; USE memory; DETACH fresh; DETACH hive"
            )
            shutil.copymode(target, copy)
            copy.replace(target)
        finally:
            copy.unlink(missing_ok=True)

    def _bring_up_to_date(self, connection: duckdb.DuckDBPyConnection) -> str:
        """Returns the options with which it leaves the file attached."""
        applied: set[str] = set()
        folded: dict[str, int] = {}
        if self._path.exists():
            # Read-only first, so that a file which is not ours, or is newer, stays untouched.
            self._attach(connection, _READ_ONLY)
            applied = self._applied_migrations(connection)
            if applied:
                folded = _folded(connection)
        files = {path: self._is_closed(path) for path in sorted(self._journal_folder.glob("*-v*.journal"))}
        if any(journals.version_of(path) > VERSION for path in files):
            raise self._too_new()
        behind = any(closed or path.stat().st_size > folded.get(path.stem, 0) for path, closed in files.items())
        revisions: dict[MirroredFile, int] = {}
        original: MirroredFile
        for original in (MemoryFile.beside(self._path), BoardFile.beside(self._path)):
            # A fault in such a file is reported by whatever uses it, and must not close the other tables.
            with suppress(HiveError):
                revisions |= {original: original.revision()} if original.path.exists() else {}
        is_current = not behind and len(applied) == VERSION
        if is_current and all(_mirrored(connection, original) == at for original, at in revisions.items()):
            return _READ_ONLY

        self._attach(connection, _WRITABLE)
        connection.execute("BEGIN; CREATE TABLE IF NOT EXISTS migrations (name VARCHAR, applied_at TIMESTAMPTZ)")
        for name, script in MIGRATIONS.items():
            if name not in applied:
                connection.execute(script.read_text("utf-8")).execute(
                    "INSERT INTO migrations VALUES (?, now())", [name]
                )
        damaged = _fold(connection, files, folded)
        for original, revision in revisions.items():
            _mirror(connection, original, revision)
        connection.execute("COMMIT")
        for path, closed in files.items():
            if closed:
                if path in damaged:
                    path.replace(path.with_suffix(".damaged"))
                path.unlink(missing_ok=True)
                path.with_suffix(".lock").unlink(missing_ok=True)
        if damaged:
            warnings.warn(
                f"A torn or damaged record was skipped in {', '.join(sorted(path.stem for path in damaged)[:3])}. "
                f"Every other record is in the tables, and the file is kept in {self._journal_folder}.",
                stacklevel=1,
            )
        return _WRITABLE

    def _attach(self, connection: duckdb.DuckDBPyConnection, options: str) -> None:
        connection.execute(
            "USE memory; DETACH DATABASE IF EXISTS hive; "
            f"ATTACH {_quoted(self._path)} AS hive (TYPE duckdb, {options}); USE hive"
        )

    def _applied_migrations(self, connection: duckdb.DuckDBPyConnection) -> set[str]:
        try:
            found = connection.execute("FROM journals LIMIT 0; SELECT name FROM migrations").fetchall()
        except (duckdb.CatalogException, duckdb.BinderException):
            # Listing the tables is slow, so it is not done first.
            if connection.execute("SHOW TABLES").fetchall():
                message = f"{self._path} is not a Hive database, and was left alone. Set HIVE_DB to another file."
                raise HiveError(message) from None
            return set()
        applied = {name for (name,) in found}
        if applied - MIGRATIONS.keys():
            raise self._too_new()
        return applied

    @staticmethod
    def _is_closed(path: Path) -> bool:
        with suppress(Timeout), journals.lock_for(path).acquire(blocking=False):
            return True
        return False

    def _too_new(self) -> HiveError:
        return HiveError(f"{self._path} was written by a newer hive-nb, and was left alone. Upgrade hive-nb.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise HiveError(f"Another process has been using {self._path} for {LOCK_SECONDS} s. Try again.") from None
        except (duckdb.Error, OSError) as error:
            if isinstance(error, duckdb.Error) and re.search(r"\block\b|another process", str(error)):
                way_on = "Close the other program that has it open"
            else:
                way_on = "Check the disk's space and the file's permissions, or set HIVE_DB to another file"
            raise HiveError(f"Cannot use {self._path} ({one_line(str(error))}). {way_on}. No record is lost.") from None


def _quoted(path: Path) -> str:
    return "'{}'".format(str(path).replace("'", "''"))


def _folded(connection: duckdb.DuckDBPyConnection) -> dict[str, int]:
    return dict(connection.execute("SELECT name, folded_bytes FROM journals").fetchall())


def _fold(connection: duckdb.DuckDBPyConnection, files: dict[Path, bool], folded: dict[str, int]) -> set[Path]:
    """Insert what is new in each journal. The offsets change in the same transaction, so nothing is doubled."""
    rows: dict[str, dict[bytes, str]] = defaultdict(dict)
    offsets, damaged, pending_bytes = {}, set(), 0
    for path in files:
        offsets[path.stem] = folded.get(path.stem, 0)
        with path.open("rb") as file:
            file.seek(offsets[path.stem])
            while lines := file.readlines(_BATCH_BYTES):
                # A line with no break is still being written, or never was acknowledged.
                unfinished = b"" if lines[-1].endswith(b"\n") else lines.pop()
                data = b"".join(lines)
                offsets[path.stem] += len(data)
                pending_bytes += len(data)
                for record in journals.read_records(data):
                    if record is None:
                        damaged.add(path)
                    else:
                        rows[record[0]][record[1]] = record[2]
                if pending_bytes > _BATCH_BYTES:
                    _insert(connection, rows)
                    rows, pending_bytes = defaultdict(dict), 0
                if unfinished:
                    damaged.update([path] if files[path] else [])
                    break
    _insert(connection, rows)

    connection.execute("DELETE FROM journals")
    rows = {"journals": {n.encode(): json.dumps({"name": n, "folded_bytes": o}) for n, o in offsets.items()}}
    _insert(connection, rows)
    if closed := [path.stem for path, is_closed in files.items() if is_closed]:
        connection.execute(
            "UPDATE runs SET status = 'crashed' WHERE status = 'running' AND journal IN (SELECT unnest(?))",
            [closed],
        )
        connection.execute(
            "UPDATE agents SET status = 'crashed' WHERE status = 'running' "
            "AND run_id IN (SELECT id FROM runs WHERE status = 'crashed')"
        )
    return damaged


def _mirrored(connection: duckdb.DuckDBPyConnection, original: MirroredFile) -> int:
    [(revision,)] = connection.execute(f"SELECT coalesce(max(revision), 0) FROM {original.mirror_revision}").fetchall()
    return int(revision)


def _mirror(connection: duckdb.DuckDBPyConnection, original: MirroredFile, revision: int) -> None:
    """Bring the tables that follow that file up to this revision of it."""
    mirrored = _mirrored(connection, original)
    if mirrored == revision:
        return
    # A file behind its mirror was restored from a backup.
    ids, rows = original.changes_since(mirrored if mirrored < revision else 0)
    for table, key in original.mirror_keys.items():
        changed = """SELECT unnest(from_json(?, '["VARCHAR"]'))"""
        connection.execute(f"DELETE FROM {table} WHERE {key} IN ({changed})", [json.dumps(ids)])
        for start in range(0, len(rows[table]), _BATCH_ROWS):
            _append(connection, table, rows[table][start : start + _BATCH_ROWS])
    connection.execute(f"DELETE FROM {original.mirror_revision}")
    connection.execute(f"INSERT INTO {original.mirror_revision} VALUES ({revision})")


def _insert(connection: duckdb.DuckDBPyConnection, rows: dict[str, dict[bytes, str]]) -> None:
    for table, by_id in rows.items():
        if table in REWRITTEN_TABLES:
            _delete(connection, table, b" ".join(by_id).decode())
        _append(connection, table, by_id.values())


def _delete(connection: duckdb.DuckDBPyConnection, table: str, spaced_ids: str) -> None:
    connection.execute(f"DELETE FROM \"{table}\" WHERE id IN (SELECT unnest(string_split(?, ' ')))", [spaced_ids])


def _append(connection: duckdb.DuckDBPyConnection, table: str, json_rows: Iterable[str]) -> None:
    columns = {name: kind for name, kind, *_ in connection.execute(f'DESCRIBE "{table}"').fetchall()}
    connection.execute(
        f'INSERT INTO "{table}" BY NAME SELECT unnest(entry) '
        f"FROM (SELECT unnest(from_json(?, '{json.dumps([columns])}')) AS entry)",
        [f"[{','.join(json_rows)}]"],
    )
