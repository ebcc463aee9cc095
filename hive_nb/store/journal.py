"""Each process appends its records to a file of its own, since DuckDB lets only one process write.

A record is one line: `CRC32 TABLE ID JSON`. A line that fails its checksum is skipped, so a write torn by a
crash or a full disk costs no other record. The writer holds a lock beside the file for as long as it may
append; once the lock is free and the file is folded into the database, both are deleted.
"""

from __future__ import annotations

import json
import os
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock

from hive_nb.store.schema import VERSION

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def lock_for(journal: Path) -> FileLock:
    return FileLock(journal.with_suffix(".lock"), thread_local=False, mode=0o600)


def version_of(journal: Path) -> int:
    return int(journal.stem.rpartition("-v")[2])


def read_records(data: bytes) -> Iterator[tuple[str, bytes, str] | None]:
    """(table, id, JSON) for each line, or None for a damaged one."""
    for line in data.split(b"\n"):
        if line[:9] == b"%08x " % zlib.crc32(line[9:]) and len(line) > 9:  # The checksum of nothing is zeros.
            table, key, row = line[9:].split(b" ", 2)
            yield table.decode(), key, row.decode()
        elif line:
            yield None


def blank(journal: Path, size: int) -> None:
    """Overwrite its start with empty lines. Offsets stay true, and its writer can go on appending."""
    with suppress(FileNotFoundError), journal.open("r+b") as file:
        file.write(b"\n" * size)
        file.flush()
        os.fsync(file.fileno())


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._guard = threading.RLock()
        self._file: BinaryIO | None = None
        self._unwritten: list[bytes] = []
        self.path = Path()
        self.size = 0

    def open(self) -> BinaryIO:
        """Raises OSError if nothing can be recorded."""
        with self._guard:
            if self._file and not self.path.exists():
                self.close()
            if self._file is None:
                self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self.path = self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}-v{VERSION}.journal"
                self._lock = lock_for(self.path)
                self._lock.acquire()
                self.path.touch(0o600)
                self._file, self.size = self.path.open("ab", buffering=0), 0
            return self._file

    def append(self, table: str, row: dict[str, Any]) -> None:
        """Written at once, so it survives a killed process. If the disk refuses, it waits for `sync`."""
        record = f"{table} {row['id']} {to_json(row)}".encode(errors="replace")
        with self._guard:
            self._unwritten.append(b"%08x %s\n" % (zlib.crc32(record), record))
            try:
                self._write()
            except OSError:
                return

    def sync(self) -> None:
        """Everything appended is on the disk, or OSError says why not."""
        with self._guard:
            descriptor = os.dup(self._write().fileno())
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        with self._guard:
            if self._file:
                self._file.close()
                self._lock.release()
                self._file = None

    def _write(self) -> BinaryIO:
        file = self._file or self.open()
        while self._unwritten:
            # Going on from where a short write stopped completes that line, so nothing is lost or doubled.
            written = file.write(self._unwritten[0])
            self.size += written
            self._unwritten[0] = self._unwritten[0][written:]
            if not self._unwritten[0]:
                del self._unwritten[0]
        return file
