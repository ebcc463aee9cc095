"""What the `skill` tool returns: a skill's instructions, or one of its files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from hive_nb.configuration import Configuration
from hive_nb.engine.tools import ToolError
from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.skills.skill import Skill, read_text
from hive_nb.workspace.confinement import is_secret_file
from hive_nb.workspace.files import ProjectFiles, mask_key_blocks

LONGEST_PAGE = 40_000
MOST_FILES_LISTED = 100


def page(skill: Skill, file: str, offset: int, configuration: Configuration, redact: Redactor) -> str:
    text = _file_text(skill, file, configuration) if file else skill.instructions + _files_note(skill, configuration)
    text, end = redact(mask_key_blocks(text)), offset + LONGEST_PAGE
    return text[offset:end] + (f"\n[There is more: call again with offset={end}.]" if len(text) > end else "")


def _file_text(skill: Skill, file: str, configuration: Configuration) -> str:
    try:
        return read_text(_resolve(skill, file, ProjectFiles(configuration)))
    except (OSError, ValueError):
        raise ToolError(f"The skill {skill.name} has no readable file {file!r}. Load it to see its files.") from None


def _resolve(skill: Skill, file: str, project: ProjectFiles) -> Path:
    if skill.folder is None:
        raise ToolError(f"The skill {skill.name} has no files.")
    real = Path(os.path.realpath(skill.folder / file, strict=True))
    if not real.is_relative_to(skill.folder):
        raise ToolError(f"Refused: {file} is outside the folder of the skill {skill.name}.")
    inside = real.relative_to(skill.folder)
    is_hives_own = any(real.is_relative_to(own) and own.is_relative_to(skill.folder) for own in project.hives_own)
    is_hidden = any(part.startswith(".") for part in inside.parts)
    if is_hives_own or is_hidden or is_secret_file(inside) or is_secret_file(Path(file)) or project.is_dotenv(real):
        raise ToolError(f"Refused: {file} may hold keys or passwords. Do not try to reach it another way.")
    return real


def _files_note(skill: Skill, configuration: Configuration) -> str:
    names = list(islice(_files(skill, ProjectFiles(configuration)), MOST_FILES_LISTED))
    return f"\n\nIts files, which `skill` reads given `file`: {', '.join(names)}" if names else ""


def _files(skill: Skill, project: ProjectFiles) -> Iterator[str]:
    if skill.folder is None:
        return
    for folder, folders, files in os.walk(skill.folder):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in ("node_modules", "__pycache__"))
        for name in sorted(files):
            relative = Path(folder, name).relative_to(skill.folder).as_posix()
            with suppress(OSError, HiveError):
                if relative != "SKILL.md" and _resolve(skill, relative, project):
                    yield relative
