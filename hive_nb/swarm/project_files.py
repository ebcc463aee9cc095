"""The swarm's files in a project, which may be a stranger's clone: no link is followed out of it."""

from __future__ import annotations

import os
from pathlib import Path

from hive_nb.errors import HiveError, file_errors


def inside(root: Path, name: str) -> Path:
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(os.path.realpath(root)) or ".git" in path.relative_to(os.path.realpath(root)).parts:
        raise HiveError(f"{name} is a link to {path}, which is not one of the project's files. Remove the link.")
    return path


def read(root: Path, name: str) -> str | None:
    """Its text, or None if there is no such file."""
    path = inside(root, name)
    with file_errors("read", name):
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else None


def write(root: Path, name: str, text: str) -> None:
    path = inside(root, name)
    with file_errors("write", name):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
