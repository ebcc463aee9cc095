"""The schedules of one store: a small file each, changed under a lock, with every change copied to the tables.

A server looks at them twice a second, which DuckDB, held by one process at a time, could not bear.
"""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from hive_nb.errors import HiveError
from hive_nb.schedule.entry import Entry
from hive_nb.store.store import store_at

PRESENCE_SECONDS = 30


class Book:
    def __init__(self, database: Path) -> None:
        self.store = store_at(database)
        self._folder = Path(f"{database}.schedules")
        self._lock = FileLock(self._folder / "lock", timeout=10, mode=0o600)
        self._presence = self._folder / f"{uuid.uuid4().hex}.server"

    def entries(self) -> list[Entry]:
        return sorted(filter(None, map(self._read, self._folder.glob("*.json"))), key=lambda entry: entry.created_at)

    def damaged(self) -> list[Path]:
        return [path for path in self._folder.glob("*.json") if not self._read(path) and path.exists()]

    def get(self, entry_id: str) -> Entry | None:
        return self._read(self._folder / f"{entry_id}.json")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Read an entry inside this, and save it before leaving."""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock:
                yield
        except OSError as error:
            raise HiveError(f"Cannot write in {self._folder}: {error}. Make room or fix its permissions.") from None

    def save(self, entry: Entry) -> None:
        self._copy_to_table(entry, deleted=False)
        draft = self._folder / f"{entry.id}.draft"
        with draft.open("w") as file:
            json.dump(_plain(asdict(entry)), file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(draft.with_suffix(".json"))

    def delete(self, entry: Entry) -> None:
        self._copy_to_table(entry, deleted=True)
        (self._folder / f"{entry.id}.json").unlink()

    def record_run(self, **row: Any) -> None:
        self.store.write("schedule_runs", _plain(row) | {"id": uuid.uuid4().hex})

    def turn_of(self, entry: Entry) -> BaseFileLock:
        """Held for as long as the schedule runs. The system lets go of it when its holder dies."""
        return FileLock(self._folder / f"{entry.id}.running", blocking=False, mode=0o600, thread_local=False)

    def show_presence(self, channels: Iterable[str]) -> None:
        with self.locked():
            self._presence.write_text(json.dumps(list(channels)))

    def end_presence(self) -> None:
        self._presence.unlink(missing_ok=True)

    def servers(self) -> list[list[str]]:
        """For each process that fires these schedules, the names of its channels."""
        found = []
        for path in self._folder.glob("*.server"):
            with suppress(OSError, ValueError), self._lock:
                if time.time() - path.stat().st_mtime > PRESENCE_SECONDS:
                    path.unlink()
                else:
                    found.append(json.loads(path.read_bytes()))
        return found

    def _copy_to_table(self, entry: Entry, *, deleted: bool) -> None:
        entry.revision = max(entry.revision + 1, time.time_ns() // 1000)
        change = {"id": uuid.uuid4().hex, "schedule_id": entry.id, "revision": entry.revision, "deleted": deleted}
        self.store.write("schedule_changes", change | {"entry": _plain(asdict(entry))})

    @staticmethod
    def _read(path: Path) -> Entry | None:
        try:
            fields = json.loads(path.read_bytes())
            moments = [name for name in fields if name.endswith(("_at", "_since")) and fields[name]]
            return Entry(**fields | {name: datetime.fromisoformat(fields[name]) for name in moments})
        except (OSError, ValueError, TypeError):
            return None


def _plain(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in row.items()}
