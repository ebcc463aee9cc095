"""Finds the skills on disk, and reads a file again only when it has changed."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hive_nb.configuration import Configuration
from hive_nb.errors import HiveError
from hive_nb.runner.instructions import is_own_markdown
from hive_nb.skills.skill import Skill, read_skill

BUILT_IN = Path(__file__).with_name("built_in")
DEEPEST = 4
MOST_FOLDERS = 2000
_SHARED_WITH_OTHER_TOOLS = (".agents/skills", ".claude/skills")


class Shelf(NamedTuple):
    skills: dict[str, Skill]
    faults: list[str]


def survey(configuration: Configuration, registered: dict[str, Skill]) -> Shelf:
    """Of two with one name the first wins, so a project, which may be a stranger's, replaces none of the user's."""
    shelf = Shelf(dict(registered), [])
    seen: set[str] = set()
    for source, root in _roots(configuration):
        for file in _skill_files(root, seen, shelf.faults):
            try:
                if source == "project" and not _is_inside(file, configuration.project):
                    raise HiveError("it is a link that leaves the project; put it in ~/.agents/skills")
                status = file.stat()
                skill = _read(file, source, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
                shelf.skills.setdefault(skill.name, skill)
            except (HiveError, OSError) as error:
                reason = error.strerror if isinstance(error, OSError) else error
                shelf.faults.append(f"The skill in {file} was left out: {str(reason).rstrip('.')}.")
    return shelf


def _roots(configuration: Configuration) -> Iterator[tuple[str, Path]]:
    if named := configuration.environ.get("HIVE_SKILLS_DIR"):
        yield "user", configuration.cwd / Path(named).expanduser()
    yield "user", configuration.home / "skills"
    for name in (*_SHARED_WITH_OTHER_TOOLS, ".hive/skills"):
        yield "user", Path.home() / name
    for folder in dict.fromkeys((configuration.cwd, configuration.project)):
        if folder.is_relative_to(configuration.project):
            for name in (".hive/skills.local", ".hive/skills", *_SHARED_WITH_OTHER_TOOLS):
                yield "project", folder / name
    yield "built-in", BUILT_IN


def _skill_files(root: Path, seen: set[str], faults: list[str]) -> Iterator[Path]:
    """Links are followed, since installers link skills into place, but no folder is entered twice."""
    waiting, entered = deque([(root, 0)] if os.path.isdir(root) else []), 0  # noqa: PTH112 (never raises)
    while waiting:
        folder, depth = waiting.popleft()
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        if (entered := entered + 1) > MOST_FOLDERS:
            faults.append(f"{root} has over {MOST_FOLDERS:,} folders, so the rest were not searched. Remove some.")
            return
        if os.path.lexists(folder / "SKILL.md"):
            yield folder / "SKILL.md"
        elif depth < DEEPEST:
            with suppress(OSError), os.scandir(folder) as entries:
                names = [entry.name for entry in entries if os.path.isdir(entry)]  # noqa: PTH112
                waiting += [(folder / n, depth + 1) for n in sorted(names) if n[0] != "." and n != "node_modules"]


def _is_inside(file: Path, project: Path) -> bool:
    return is_own_markdown(file, project) and file.parent.resolve().is_relative_to(project)


@lru_cache(maxsize=4096)
def _read(file: Path, source: str, version: tuple[int, ...]) -> Skill:
    return read_skill(file, source)
