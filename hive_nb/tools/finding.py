"""The work behind `glob` and `grep`. Each runs as a subtask."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from pathlib import Path

from wcmatch import glob as wildcards

from hive_nb.redaction import Redactor
from hive_nb.text import counted
from hive_nb.tools.walking import Walk
from hive_nb.workspace.files import FileRefused, ProjectFiles, mask_key_blocks

MAX_FILE_BYTES = 32 << 20
MAX_PATTERN = 2000
MATCH_CHARACTERS = 240
_FLAGS = wildcards.GLOBSTAR | wildcards.DOTGLOB | wildcards.BRACE | wildcards.FORCEUNIX


def glob(files: ProjectFiles, pattern: str, path: str = ".", include_ignored: bool = False, limit: int = 500) -> str:
    # Leading plain folders move to the path, so that they are checked like one and nothing else is walked.
    *folders, _ = parts = pattern.split("/")
    plain = len(list(takewhile(lambda part: not wildcards.is_magic(part, flags=_FLAGS), folders)))
    start = str(Path(path, "".join(f"{part}/" for part in parts[:plain])))
    rest = "/".join(parts[plain:]) or "*"
    walk = Walk(files, start, include_ignored, depth=None if "**" in rest else rest.count("/"))
    matches = _matcher(rest)
    found = [walk.shown(below) for below, _ in walk if matches(below)]
    lines = found[:limit] or ["No files match."]
    if len(found) > limit:
        lines.append(f"[{limit:,} of {len(found):,} files. Narrow the pattern.]")
    return "\n".join(lines + _ignored_note(walk, found))


def grep(
    files: ProjectFiles,
    redact: Redactor,
    pattern: str,
    path: str = ".",
    glob: str = "",
    ignore_case: bool = False,
    include_ignored: bool = False,
    limit: int = 200,
) -> str:
    try:
        regex = re.compile(_bounded(pattern), re.IGNORECASE if ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise FileRefused(f"The pattern is not a valid regular expression: {error}.") from None
    walk = Walk(files, path, include_ignored)
    wanted = _matcher(glob.removeprefix("./") if "/" in glob else f"**/{glob or '*'}")
    unread: list[str] = []

    def matches() -> Iterator[str]:
        for below, location in walk:
            if glob and not (wanted(below) or wanted(walk.shown(below))):
                continue
            if (text := _text_of(location)) is None:
                unread.append(walk.shown(below))
            elif text and any(map(regex.search, lines := text.removesuffix("\n").split("\n"))):
                for number, line in enumerate(lines, 1):
                    if regex.search(line):
                        yield f"{walk.shown(below)}:{number}:{_excerpt(redact(line), regex)}"

    found = list(islice(matches(), limit + 1))
    lines = found[:limit] or ["No lines match."]
    if len(found) > limit:
        lines.append(f"[Stopped at {counted(limit, 'line')}; there are more. Narrow the search.]")
    if unread:
        lines.append(
            f"[Not searched, being unreadable or over {MAX_FILE_BYTES >> 20} MB: "
            f"{counted(len(unread), 'file')}, such as {unread[0]}.]"
        )
    return "\n".join(lines + _ignored_note(walk, found))


def _text_of(location: str) -> str | None:
    """Empty for a binary file, None for one that cannot be searched."""
    try:
        with open(location, "rb") as file:  # noqa: PTH123 (a Path for each of 50,000 files is slow)
            content = file.read(8192)
            if b"\0" in content:
                return ""
            if len(content) == 8192:
                if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                    return None
                content += file.read(MAX_FILE_BYTES)
    except OSError:
        return None
    text = content.decode(errors="replace").removeprefix("\ufeff")
    return mask_key_blocks(text.replace("\r\n", "\n").replace("\r", "\n"))


def _excerpt(line: str, regex: re.Pattern[str]) -> str:
    if len(line) <= MATCH_CHARACTERS:
        return line
    start = max(0, found.start() - MATCH_CHARACTERS // 3) if (found := regex.search(line)) else 0
    end = start + MATCH_CHARACTERS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _matcher(pattern: str) -> Callable[[str], object]:
    alternatives, _ = wildcards.translate(_bounded(pattern), flags=_FLAGS)
    return re.compile("|".join(alternatives)).match


def _bounded(pattern: str) -> str:
    if len(pattern) > MAX_PATTERN:
        raise FileRefused(f"A pattern may have at most {MAX_PATTERN:,} characters.")
    return pattern


def _ignored_note(walk: Walk, found: list[str]) -> list[str]:
    return ["[Git-ignored files were skipped; include_ignored adds them.]"] if walk.ignored and not found else []
