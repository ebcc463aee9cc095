"""One process's way into one database: cheap writes to its journal, reads through DuckDB."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError
from hive_nb.store.journal import Journal
from hive_nb.store.schema import refuse_sqlite
from hive_nb.text import one_line

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

FOLD_AFTER_BYTES = 16_000_000


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._journal_folder = Path(f"{path}.journals")
        self.journal = Journal(self._journal_folder)
        self._runs_in_progress = 0
        self._guard = threading.Lock()
        self._open: dict[int, duckdb.DuckDBPyConnection] = {}

    def begin_run(self) -> None:
        """Refuse, before anything is spent, a run that could not be recorded."""
        refuse_sqlite(self.path)
        with self._guard, self._writing():
            self.journal.open()
            self._runs_in_progress += 1

    def end_run(self) -> None:
        """Blocks until the run's records are on the disk."""
        try:
            with self._writing():
                self.journal.sync()
        finally:
            with self._guard:
                self._runs_in_progress -= 1
        with self._guard:
            # Only between runs: a run whose journal is closed counts as crashed.
            if not self._runs_in_progress and self.journal.size > FOLD_AFTER_BYTES:
                self.journal.close()
                threading.Thread(target=self._fold_quietly, name="hive-fold", daemon=False).start()

    def write(self, table: str, row: dict[str, Any]) -> None:
        """Add one row, which needs an `id` without spaces. Blocks until it is on the disk."""
        refuse_sqlite(self.path)
        with self._guard, self._writing():
            self.journal.open()
            self.journal.append(table, row)
            self.journal.sync()

    def sql(self, query: str, parameters: Sequence[Any] = ()) -> pd.DataFrame:
        import duckdb

        query = query.encode(errors="replace").decode()  # Half a character is stored as `?` too.
        try:
            with self.reading() as connection:
                statements = connection.extract_statements(query)
                if len(statements) != 1 or statements[0].type.name not in ("SELECT", "EXPLAIN"):
                    raise HiveError("Hive's tables are read-only. Give one SELECT, such as: SELECT * FROM runs")
                return connection.execute(query, parameters).df()
        except duckdb.Error as error:
            message = one_line(str(error).partition("\n\nLINE")[0], 400)
            raise HiveError(f"{message} (SHOW TABLES and DESCRIBE name list what there is.)") from None

    def reading(self) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        """Opening takes 40 ms, so reads inside one share it. They do not see what was written since it began."""
        from hive_nb.store.database import Database

        if connection := self._open.get(threading.get_ident()):
            return nullcontext(connection)
        return self._shared(Database(self.path, self._journal_folder).reading())

    def rewriting(self) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        """A transaction on every record so far. What it deletes or overwrites is then gone from the disk too.

        It copies the whole database, so it is for deleting, not for everyday writes. Reads inside it share it.
        """
        from hive_nb.store.database import Database

        return self._shared(Database(self.path, self._journal_folder).rewriting())

    @contextmanager
    def _shared(
        self, opening: AbstractContextManager[duckdb.DuckDBPyConnection]
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        with opening as connection:
            try:
                self._open[threading.get_ident()] = connection
                yield connection
            finally:
                del self._open[threading.get_ident()]

    def _fold_quietly(self) -> None:
        # The journal stays, and the next reader reports the cause.
        with suppress(HiveError), self.reading():
            pass

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise HiveError(
                f"Cannot write in {self.path.parent}: {error.strerror}. Make room or fix its permissions, or set "
                "HIVE_HOME to a writable folder."
            ) from None


@cache
def store_at(path: Path) -> Store:
    return Store(path)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=store_at.cache_clear)
