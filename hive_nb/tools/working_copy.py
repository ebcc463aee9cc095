"""Where the system cannot make single files read-only, a command works on a copy of the project.

The project itself is then read-only to it, and only changes that `--approve auto` covers are brought back.
"""

from __future__ import annotations

import os
import shutil
import stat
from collections import deque
from collections.abc import Callable
from pathlib import Path

from hive_nb.workspace.files import FileRefused, ProjectFiles, is_configuration, is_notebook
from hive_nb.workspace.linux_sandbox import INSTALLED_FOLDERS

MAX_ENTRIES = 20_000
MAX_FILE_BYTES = 16 << 20
MAX_TOTAL_BYTES = 512 << 20
_ABSENT = ()


class WorkingCopy:
    """What is large, secret or a dot-folder is not copied: a link to the read-only original stands in."""

    def __init__(self, files: ProjectFiles, root: Path, is_stopped: Callable[[], bool]) -> None:
        self.root = root
        self.cwd = root / files.cwd.relative_to(files.root) if files.cwd.is_relative_to(files.root) else files.cwd
        self._files = files
        self._states: dict[Path, tuple[tuple[int, ...], tuple[int, ...]]] = {}
        """Of the original and of the copy, when it was made."""
        self._children: dict[Path, list[str]] = {}
        self._stand_ins: set[Path] = set()
        self._refused: list[Path] = []
        self._room = MAX_TOTAL_BYTES
        root.mkdir()
        folders = deque([Path()])
        while folders:
            folder = folders.popleft()
            self._children[folder] = []
            for name in sorted(entry.name for entry in (files.root / folder).iterdir()):
                if is_stopped():
                    return
                self._children[folder].append(name)
                if self._copy(folder / name):
                    folders.append(folder / name)

    def bring_back(self) -> list[str]:
        """Apply the command's changes to the project, and name those that were not applied."""
        self._merge(Path())
        return sorted(self._files.name(self._files.root / path) for path in self._refused)

    def _copy(self, path: Path) -> bool:
        """Whether it is a folder to go into."""
        original, copy = self._files.root / path, self.root / path
        state = _state(original)
        mode, size = (*state, 0, 0)[:2]
        is_folder = False
        wanted = len(self._states) < MAX_ENTRIES and self._may_read(original)
        if wanted and stat.S_ISDIR(mode) and not (is_configuration(path.name) or path.name in INSTALLED_FOLDERS):
            copy.mkdir()
            is_folder = True
        elif wanted and stat.S_ISREG(mode) and size <= min(MAX_FILE_BYTES, self._room):
            self._room -= size
            shutil.copy2(original, copy)
        else:
            copy.symlink_to(original)
            self._stand_ins.add(original)
        self._states[path] = state, _state(copy)
        return is_folder

    def _may_read(self, original: Path) -> bool:
        try:
            self._files.resolve(str(original))
        except FileRefused:
            return False
        return original.name != "hive.toml" and os.access(original, os.R_OK)  # It may hold an api_key.

    def _merge(self, folder: Path) -> None:
        copy = self.root / folder
        # A link is never followed, and a folder that cannot be listed is an error, not an empty one.
        is_folder = stat.S_ISDIR(_mode(copy)) and copy.resolve() == copy
        now = {entry.name for entry in copy.iterdir()} if is_folder else set()
        for path in (folder / name for name in sorted(now.union(self._children.get(folder, ())))):
            try:
                applied = self._apply(path, is_there=path.name in now)
            except OSError:
                applied = False
            if not applied:
                self._refused.append(path)

    def _apply(self, path: Path, *, is_there: bool) -> bool:
        original, copy = self._files.root / path, self.root / path
        original_was, copy_was = self._states.get(path, (_ABSENT, _ABSENT))
        mode = _mode(copy) if is_there else 0
        if is_there and _state(copy) == copy_was and not stat.S_ISDIR(mode):
            return True
        if (
            is_configuration(path.name)
            or (is_notebook(path.name) and original_was)
            or original in self._stand_ins
            or original in self._files.hives_own
            or (stat.S_ISLNK(mode) and copy.readlink() in self._stand_ins)
            or _state(original) != original_was  # The user or another worker changed it meanwhile.
        ):
            return False
        if path in self._children:
            self._merge(path)
            if stat.S_ISDIR(mode):
                return True
            original.rmdir()
        elif original_was and not stat.S_ISREG(mode):
            original.unlink()
        if stat.S_ISDIR(mode):
            original.mkdir()
            self._merge(path)
        elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            draft = original.with_name(f"hive-{os.getpid()}.tmp")
            try:
                shutil.copy2(copy, draft, follow_symlinks=False)
                draft.replace(original)
            finally:
                draft.unlink(missing_ok=True)
        return True


def _state(path: Path) -> tuple[int, ...]:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return _ABSENT
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, 0
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _mode(path: Path) -> int:
    return (*_state(path), 0)[0]
