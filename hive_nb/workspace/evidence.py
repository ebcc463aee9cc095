"""What a model's reply rests on, and fingerprints of that as it is now. Replay compares them."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from hive_nb.workspace.credentials import holds_secret
from hive_nb.workspace.names import WORD, visible_names

if TYPE_CHECKING:
    from hive_nb.workspace.workspace import Draft

MOST_FILES = 2000
"""Under one folder or pattern. Past it, only what the tools return is compared."""
_QUOTED = re.compile(r"""(?=["'`]([^"'`\n]{1,300})["'`])""")
_PATH_IN_PROSE = re.compile(r"[\w*~-]*(?:[./][\w*-]+)+/?|\w+/")


class Evidence:
    """Each piece is named `variable:NAME`, `shown:NAME` (a table's description) or `file:PATH`."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._ledger = draft, draft.ledger
        self._cwd, self._project = draft.configuration.cwd, draft.configuration.project
        self._now: dict[str, str | None] = {}

    def mentioned(self, task: str) -> list[str]:
        originals = self._ledger.originals
        words = set(WORD.findall(task)) & originals.keys() if originals else ()
        variables = [f"variable:{name}" for name in words if not holds_secret(name, originals[name])]
        return [*variables, *self.files([*_QUOTED.findall(task), *_PATH_IN_PROSE.findall(task)])]

    def in_code(self, code: str) -> list[str]:
        return self.files(_QUOTED.findall(code))

    def files(self, candidates: Iterable[str]) -> list[str]:
        """Those of these strings that name a file, a folder or a pattern of files in the project."""
        names = [name for name in islice(dict.fromkeys(candidates), 500) if re.search(r"\w", name)]
        return [f"file:{self._portable(name)}" for name in names if next(self._matches(name), None)]

    def read_by(self, agent_id: str) -> list[str]:
        return [f"variable:{name}" for name in self._draft.originals_read_by(agent_id)]

    def was_read(self, name: str | None) -> bool:
        return name in self._ledger.read

    def shown(self) -> list[str]:
        """With no code run, an answer can only have come from the descriptions."""
        if self._ledger.read:
            return []
        originals = self._ledger.originals
        return [f"shown:{name}" for name in visible_names(originals) if hasattr(type(originals[name]), "shape")][:50]

    def fingerprints(self, pieces: Iterable[str]) -> dict[str, str | None]:
        """Blocks while large values are read, once each."""
        for piece in pieces:
            if piece not in self._now:
                self._now[piece] = self._fingerprint(*piece.partition(":")[::2])
        return {piece: self._now[piece] for piece in pieces}

    def _fingerprint(self, kind: str, name: str) -> str | None:
        if kind == "file":
            state = xxhash.xxh3_128()
            for path in sorted(islice(self._matches(name), MOST_FILES)):
                state.update(f"{path.relative_to(self._project).as_posix()} {_content(path)}".encode(errors="replace"))
            return state.hexdigest()
        if name not in self._ledger.originals:
            return "absent"
        if kind == "variable":
            return self._ledger.original(name).fingerprint()
        from hive_nb.workspace.describe import describe

        return xxhash.xxh3_128_hexdigest(
            describe({name: self._ledger.originals[name]}, name, str).encode(errors="replace")
        )

    def _portable(self, name: str) -> str:
        return os.path.relpath(name, self._cwd) if name.startswith(os.sep) else name

    def _matches(self, name: str) -> Iterator[Path]:
        """Notebooks are left out, as saving one would else spoil its own replay. So are hidden and secret files."""
        from hive_nb.workspace.confinement import is_secret_file

        place = os.path.normpath(self._cwd / name)
        if "\0" in name or not Path(place).is_relative_to(self._project) or Path(place) == self._project:
            return
        if os.path.isfile(place):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
            found: Iterable[str] = [place]
        elif os.path.isdir(place):  # noqa: PTH112
            found = glob.iglob(f"{glob.escape(place)}/**", recursive=True)  # noqa: PTH207 (Path.glob enters hidden folders)
        else:
            found = glob.iglob(name, root_dir=self._cwd, recursive=True) if "*" in name else ()  # noqa: PTH207
        for entry in islice(found, 4 * MOST_FILES):
            path = Path(os.path.normpath(self._cwd / entry))
            real = path.resolve()
            is_inside = path.is_relative_to(self._project) and real.is_relative_to(self._project)
            if is_inside and real.is_file() and path.suffix not in (".ipynb", ".pyc") and not is_secret_file(real):
                yield path


def _content(path: Path) -> str:
    try:
        status = path.stat()
        return _hash_of(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return "unreadable"


@lru_cache(maxsize=4 * MOST_FILES)
def _hash_of(path: Path, *_version: int) -> str:
    state = xxhash.xxh3_128()
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            state.update(piece)
    return state.hexdigest()
