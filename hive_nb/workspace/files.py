"""Which files the tools may touch, and how they are opened."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from hive_nb.errors import HiveError
from hive_nb.redaction import MASK
from hive_nb.workspace.confinement import is_secret_file

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration

_KEY_BLOCK = re.compile(
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)((?:\r?\n[ \t]*+(?:[\w+/=]*|[\w-]+: [\w,-]+)(?=\r?\n|\Z))+)"
)


class FileRefused(HiveError):
    """A file cannot or may not be used."""


class ProjectFiles:
    """Plain data, so that it can be handed to another process."""

    def __init__(self, configuration: Configuration) -> None:
        self.root = configuration.project
        self.cwd = configuration.cwd
        own = (configuration.home, configuration.db, Path(f"{configuration.db}.wal"))
        self.hives_own = [path for path in map(_real, own) if path not in self.root.parents]
        # Whatever its name, the file that the project's `.env` links to holds the keys.
        self._dotenv = None
        with suppress(OSError):
            self._dotenv = (self.root / ".env").stat()

    def resolve(self, path: str) -> Path:
        """The real location of a path that a model gave, or the reason it is out of bounds."""
        if not path or len(path) > 4096 or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", path):
            raise FileRefused("A path must have 1 to 4,096 characters, and no control characters.")
        named = self.cwd / os.path.expanduser(path)  # noqa: PTH111 (Path.expanduser raises on `~$book.xlsx`)
        real = _real(named)
        if not real.is_relative_to(self.root):
            raise FileRefused(f"Refused: {path} is outside the project folder.")
        if any(real.is_relative_to(own) for own in self.hives_own):
            raise FileRefused(f"Refused: {path} is one of Hive's own files.")
        inside = [form.relative_to(self.root) for form in (named, real) if form.is_relative_to(self.root)]
        if any(map(is_secret_file, inside)) or self.is_dotenv(real):
            raise FileRefused(f"Refused: {path} may hold keys or passwords. Do not try to reach it another way.")
        return real

    def is_dotenv(self, path: str | Path) -> bool:
        try:
            return self._dotenv is not None and os.path.samestat(os.stat(path), self._dotenv)  # noqa: PTH116
        except OSError:
            return False

    def name(self, path: Path) -> str:
        """As a model or a person would write it."""
        return Path(os.path.relpath(path, self.cwd)).as_posix()

    @property
    def is_users_home(self) -> bool:
        return _real(Path.home()).is_relative_to(self.root)

    def is_ordinary(self, path: Path) -> bool:
        """Whether `--approve auto` covers a change to it."""
        return not self.is_users_home and not any(map(is_configuration, path.relative_to(self.root).parts))


def is_configuration(name: str) -> bool:
    return name.startswith(".") or name.lower().rstrip(". ") == "hive.toml"


def is_notebook(name: str) -> bool:
    return name.lower().endswith(".ipynb")


@contextmanager
def open_regular(path: Path) -> Iterator[BinaryIO]:
    """Open a resolved path for reading. A pipe or a device is refused, never waited for."""
    _require_regular(path, path.lstat())
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
        opened = os.fstat(file.fileno())
        _require_regular(path, opened)
        if _real(path) != path or not os.path.samestat(opened, path.lstat()):
            raise FileRefused(f"{path.name} was replaced while it was being opened. Try again.")
        yield file


def read_start(path: Path, limit: int) -> tuple[bytes, bool]:
    """The first `limit` bytes, and whether there are more."""
    with open_regular(path) as file:
        return file.read(limit), bool(file.read(1))


def mask_key_blocks(text: str) -> str:
    """Masks private keys line for line: a page or a match that starts inside one would not be recognised."""
    return _KEY_BLOCK.sub(lambda found: found[1] + f"\n{MASK}" * found[2].count("\n"), text)


def _require_regular(path: Path, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise FileRefused(f"{path.name} is a folder. List it with glob.")
    if not stat.S_ISREG(status.st_mode):
        raise FileRefused(f"{path.name} is not a regular file.")


def _real(path: Path) -> Path:
    real = os.path.realpath(path)
    # At a loop of links realpath gives up and only tidies the rest, which may hold further links.
    if os.path.realpath(real) != real:
        raise FileRefused(f"{path.name} is behind a loop of links.")
    return Path(real)
