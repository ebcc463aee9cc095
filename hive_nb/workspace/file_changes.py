"""Writes files atomically, and remembers how to put them back."""

from __future__ import annotations

import errno
import os
import stat
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from hive_nb.errors import HiveError
from hive_nb.workspace.files import FileRefused, read_start
from hive_nb.workspace.undo import RunChanges

MAX_BYTES = 8 << 20
_one_write_at_a_time = threading.Lock()


@dataclass
class FileChange:
    """Everything that one run did to one file. None stands for no file."""

    name: str
    path: Path
    before: bytes | None = field(repr=False)
    after: bytes | None = field(repr=False)
    new_folders: list[Path]

    @property
    def summary(self) -> str:
        if self.after is None:
            return "removed"
        if self.before is None:
            return f"new file, {len(self.after):,} bytes"
        return f"edited, {len(self.before):,} → {len(self.after):,} bytes"

    @property
    def size(self) -> int:
        return len(self.before or b"") + len(self.after or b"")

    def changed_since(self) -> bool:
        try:
            # Being back as it was loses nothing, so that does not stand in the way.
            return content_of(self.path) not in (self.after, self.before)
        except (OSError, FileRefused):
            return True

    def revert(self) -> None:
        try:
            if self.before is None:
                self.path.unlink(missing_ok=True)
            elif Path(os.path.realpath(self.path)) != self.path:
                raise OSError(errno.ELOOP, "a folder above it has become a link")
            else:
                _replace(self.path, self.before)
        except OSError as error:
            raise HiveError(f"Cannot restore {self.name}: {error.strerror}. Fix that, then undo again.") from None
        _remove_empty(self.new_folders)


def content_of(path: Path) -> bytes | None:
    try:
        content, more = read_start(path, MAX_BYTES)
    except FileNotFoundError:
        return None
    if more:
        raise FileRefused(f"{path.name} is over {MAX_BYTES >> 20} MB, too large for the file tools to change.")
    return content


def write(changes: RunChanges, name: str, path: Path, expected: bytes | None, content: bytes) -> None:
    """Replace the file if it still holds what was expected, and note the change for undo."""
    with _one_write_at_a_time:
        if Path(os.path.realpath(path)) != path or content_of(path) != expected:
            raise FileRefused(f"Nothing was written: {name} changed in the meantime. Read it again.")
        new_folders = [folder for folder in path.parents if not folder.exists()]
        try:
            _replace(path, content)
        except OSError:
            _remove_empty(new_folders)
            raise
        change = next((c for c in changes.reversible if isinstance(c, FileChange) and c.path == path), None)
        if change is None:
            changes.reversible.append(FileChange(name, path, expected, content, new_folders))
            return
        if expected != change.after:
            change.before = expected  # Nothing in the run explains the difference: keep the user's edit.
        change.after = content


def as_the_run_left_them(changes: RunChanges) -> list[FileChange]:
    return [c for c in changes.reversible if isinstance(c, FileChange) and not c.changed_since()]


def adopt_edits(file_changes: list[FileChange]) -> None:
    """Count what a command did to these files as the run's work, so a formatter does not block their undo."""
    with _one_write_at_a_time:
        for change in file_changes:
            with suppress(OSError, FileRefused):
                change.after = content_of(change.path)


def _replace(path: Path, content: bytes) -> None:
    old = path.stat() if path.exists() else None
    if old and not old.st_mode & 0o222:
        raise PermissionError(errno.EACCES, "the file is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"hive-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if old:
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(stat.S_IMODE(old.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
