"""What a command that works in the project itself needs beyond the confinement. Linux, with mounts."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from hive_nb.workspace.files import ProjectFiles, is_configuration, is_notebook
from hive_nb.workspace.linux_sandbox import INSTALLED_FOLDERS, bind, enter_mount_namespace

_MADE_BY_JUPYTER = (".ipynb_checkpoints", ".~", ".virtual_documents", ".jupyter_ystore.db", ".nfs")


def mount_notebooks_read_only(files: ProjectFiles) -> None:
    """For this process and all that it starts. The editor, outside the namespace, saves as usual.

    The namespace also lets this process into any folder of the user's, whatever mode a command gives it.
    """
    enter_mount_namespace()
    for path in [entry.path for entry in _entries(files) if is_notebook(entry.name) and entry.is_file()]:
        bind(path, path, read_only=True)


class DotFileWatch:
    """Mounts protect the dot-files that exist, but cannot stop a new one, nor the removal of a link."""

    def __init__(self, files: ProjectFiles) -> None:
        self._files = files
        self._before = self._survey()

    def take_back(self, set_aside: Path) -> list[str]:
        """Move new ones out of the project. They are not deleted, since the user may have just made one."""
        after = self._survey()
        taken_back = set()
        for key in after.keys() - self._before.keys():
            path = after[key]
            target = set_aside / path.relative_to(self._files.root)
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, target)
            except FileNotFoundError:
                continue  # A parallel command's watch was first.
            except OSError:
                path.rename(path.with_name(f"set-aside-{os.urandom(4).hex()}"))
            taken_back.add(path)
        for key in self._before.keys() - after.keys():
            path, link_target = self._before[key], key[2]
            if link_target and os.path.realpath(path.parent) == str(path.parent):
                with suppress(OSError):
                    path.symlink_to(link_target)
                    taken_back.add(path)
        return sorted(map(self._files.name, taken_back))

    def _survey(self) -> dict[tuple[int, str, str], Path]:
        """Keyed by the folder's identity, so that renaming a folder makes nothing in it new."""
        found = {}
        for entry in _entries(self._files):
            if is_configuration(entry.name) and not entry.name.startswith(_MADE_BY_JUPYTER):
                path = Path(entry.path)
                with suppress(OSError):
                    link_target = str(path.readlink()) if entry.is_symlink() else ""
                    found[path.parent.stat().st_ino, entry.name, link_target] = path
        return found


def _entries(files: ProjectFiles) -> Iterator[os.DirEntry[str]]:
    own = set(map(str, files.hives_own))
    folders = [str(files.root)]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.path in own:
                    continue
                yield entry
                if entry.is_dir(follow_symlinks=False) and not (
                    entry.name.startswith(".") or entry.name in INSTALLED_FOLDERS
                ):
                    folders.append(entry.path)
