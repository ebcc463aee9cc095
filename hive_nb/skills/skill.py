"""One skill, and how it is read from a `SKILL.md`."""

from __future__ import annotations

import re
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.runner.instructions import front_matter
from hive_nb.text import one_line, printable

LARGEST_FILE = 1_000_000
LONGEST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str = field(repr=False)
    source: str
    """`registered`, `user`, `project` or `built-in`."""
    folder: Path | None = None
    version: str = ""
    tags: tuple[str, ...] = ()


def new_skill(fields: dict[str, Any], instructions: str, source: str, folder: Path | None = None) -> Skill:
    """Looser about names than the Agent Skills format, since the Hive SDK allows capitals and spaces."""
    name, description, tags = fields.get("name"), fields.get("description"), fields.get("tags") or ()
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .:-]{0,63}", name):
        raise HiveError("its name must be 1 to 64 letters, digits and hyphens")
    if not isinstance(description, str) or not description.strip():
        raise HiveError("it needs a description that says when to use it")
    if not isinstance(instructions, str) or not instructions.strip():
        raise HiveError("it has no instructions")
    listed = tags if isinstance(tags, list | tuple) else str(tags).split(",")
    return Skill(
        name,
        printable(one_line(description, LONGEST_DESCRIPTION)),
        instructions,
        source,
        folder,
        str(fields.get("version") or ""),
        tuple(str(tag).strip() for tag in listed),
    )


def read_skill(file: Path, source: str) -> Skill:
    fields, instructions = front_matter(read_text(file).replace("\r\n", "\n"))
    return new_skill({"name": file.parent.name} | fields, instructions, source, file.parent.resolve())


def read_text(file: Path) -> str:
    if not stat.S_ISREG(file.stat().st_mode):  # Opening a pipe would wait for ever.
        raise HiveError(f"{file.name} is not a regular file")
    with file.open("rb") as opened:
        content = opened.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise HiveError(f"{file.name} is over {LARGEST_FILE:,} bytes; split it")
    if b"\0" in content:
        raise HiveError(f"{file.name} is not UTF-8 text")
    return content.decode("utf-8-sig", "replace")
