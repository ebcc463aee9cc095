"""Takes recordings off the disk. It goes by lines of bytes, so a take that is torn or damaged goes too."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from hive_nb.store.recordings import RUN_ID, Recordings, pieces_of

Test = Callable[[bytes], bool]


def forget_runs(home: Path, project: Path, run_ids: Collection[str]) -> None:
    """Every file is read, since a deletion must not rest on the index being whole."""
    gone = {run_id.encode() for run_id in run_ids}

    def is_theirs(line: bytes) -> bool:
        found = RUN_ID.search(line)  # A later one is some tool's argument.
        return found is not None and found[1] in gone

    _drop(home, Recordings(home, project).files(), lambda data: not gone.isdisjoint(RUN_ID.findall(data)), is_theirs)


def forget_text(home: Path, text: str, erased: Callable[[str], str]) -> None:
    """Delete every take, in any project, in whose JSON `erased` finds that text to take out."""
    words = re.findall(rb"[a-z0-9]+", text.encode(errors="replace").lower())  # JSON never spells these otherwise.
    words.sort(key=len, reverse=True)

    def holds_it(line: bytes) -> bool:
        take = line.decode(errors="replace")
        return erased(take) != take

    _drop(home, home.glob("recordings/*/*.jsonl"), lambda data: all(map(data.lower().__contains__, words)), holds_it)


def _drop(home: Path, files: Iterable[Path], is_suspect: Test, is_unwanted: Test) -> None:
    """`is_suspect` is a quick look at many lines, which spares most files being locked."""
    for file in [file for file in files if any(map(is_suspect, pieces_of(file)))]:
        with FileLock(home / "recordings" / "lock", timeout=30, mode=0o600):
            if any(map(is_unwanted, _lines(file))):
                rest = file.with_suffix(".new")
                rest.touch(0o600)
                with rest.open("wb") as kept:
                    kept.writelines(b"\n" + line for line in _lines(file) if not is_unwanted(line))
                rest.replace(file)


def _lines(file: Path) -> Iterator[bytes]:
    with suppress(FileNotFoundError), file.open("rb") as lines:
        yield from filter(None, map(bytes.strip, lines))
