"""The files of a project, in a fixed order, less secret ones and what git ignores."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob as wildcards

from hive_nb.workspace.confinement import is_secret_file
from hive_nb.workspace.files import FileRefused, ProjectFiles, read_start

_NEVER_WALKED = (".git", ".ipynb_checkpoints")
_GIT_FLAGS = wildcards.GLOBSTAR | wildcards.DOTGLOB | wildcards.FORCEUNIX


class _Rule(NamedTuple):
    regex: re.Pattern[str]
    ignores: bool
    folders_only: bool
    base: int | None
    """Where the path below its .gitignore starts in a path from the root; None if it matches a bare name."""


class Walk:
    """Yields each file as its path below `start`, and its location. Links to folders are not followed."""

    def __init__(self, files: ProjectFiles, start: str, include_ignored: bool, depth: int | None = None) -> None:
        self.ignored = False
        """Whether anything was skipped for git's sake."""
        self._files = files
        self._start = files.resolve(start or ".")
        if not os.path.exists(self._start):  # noqa: PTH110 (Path.exists raises on a closed folder)
            raise FileRefused(f"There is no file or folder {start}.")
        self._way = self._start.relative_to(files.root).parts
        self._way_length = sum(len(part) + 1 for part in self._way)
        self._use_rules = not include_ignored
        self._depth = depth
        self._hidden = {str(path) for path in files.hives_own}
        folder = files.name(self._start if self._start.is_dir() else self._start.parent)
        self._prefix = "" if folder == "." else f"{folder}/"

    def shown(self, below: str) -> str:
        return (self._prefix + below).encode(errors="replace").decode().replace("\n", "?")

    def __iter__(self) -> Iterator[tuple[str, str]]:
        if self._start.is_file():
            return iter([(self._start.name, str(self._start))])
        users = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
        rules = self._rules(users, 0) + self._rules(self._files.root / ".git" / "info" / "exclude", 0)
        return self._folder(str(self._files.root), "", 0, rules)

    def _folder(self, location: str, prefix: str, level: int, rules: list[_Rule]) -> Iterator[tuple[str, str]]:
        try:
            entries = sorted(os.scandir(location), key=attrgetter("name"))
        except OSError:
            return
        if any(entry.name == ".gitignore" and not entry.is_symlink() for entry in entries):
            rules = rules + self._rules(Path(location, ".gitignore"), len(prefix))
        if level < len(self._way):
            entries = [entry for entry in entries if entry.name == self._way[level]]
        for entry in entries:
            path, is_folder = prefix + entry.name, entry.is_dir(follow_symlinks=False)
            if entry.name in _NEVER_WALKED or entry.path in self._hidden or is_secret_file(Path(entry.name)):
                continue
            if _is_ignored(rules, path, entry.name, is_folder):
                self.ignored = True
            elif not is_folder:
                if self._is_readable(entry):
                    yield path[self._way_length :], entry.path
            elif self._depth is None or level < len(self._way) + self._depth:
                yield from self._folder(entry.path, f"{path}/", level + 1, rules)

    def _is_readable(self, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink():
            return entry.is_file() and not self._files.is_dotenv(entry.path)
        try:
            return self._files.resolve(entry.path).is_file()
        except (FileRefused, OSError):
            return False

    def _rules(self, file: Path, base: int) -> list[_Rule]:
        if self._use_rules:
            with suppress(OSError, FileRefused):
                content, _ = read_start(Path(os.path.realpath(file)), 1 << 20)
                return list(_parsed(content.decode("utf-8-sig", "surrogateescape"), base))
        return []


def _parsed(text: str, base: int) -> Iterator[_Rule]:
    lines = [re.sub(r"(?<!\\) +$", "", line) for line in text.splitlines() if not line.startswith("#")]
    # Order matters only between ignoring and re-including lines, so each run becomes a few joint regexes.
    for ignores, run in groupby(lines, lambda line: not line.startswith("!")):
        kinds: dict[tuple[bool, int | None], list[str]] = {}
        for line in run:
            pattern = line.removeprefix("!").removesuffix("/")
            kind = (line.endswith("/"), base if "/" in pattern else None)
            # To git, `folder/**` is what the folder holds, never the folder itself.
            pattern = re.sub(r"/\*\*$", "/**/*", pattern).removeprefix("/")
            if pattern:
                kinds.setdefault(kind, []).extend(wildcards.translate(pattern, flags=_GIT_FLAGS)[0])
        for kind, alternatives in kinds.items():
            yield _Rule(re.compile("|".join(alternatives)), ignores, *kind)


def _is_ignored(rules: list[_Rule], path: str, name: str, is_folder: bool) -> bool:
    for regex, ignores, folders_only, base in reversed(rules):
        if (is_folder or not folders_only) and regex.match(name if base is None else path[base:]):
            return ignores
    return False
