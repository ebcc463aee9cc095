"""What a model's reply rests on, and fingerprints of that as it is now. Replay compares them."""

from __future__ import annotations

import glob
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import xxhash

from hive_nb.workspace.credentials import holds_secret
from hive_nb.workspace.ledger import Version
from hive_nb.workspace.names import WORD, visible_names

if TYPE_CHECKING:
    from hive_nb.workspace.workspace import Draft

MOST_FILES = 2000
"""Under one folder or pattern. Past it, only what the tools return is compared."""
ABSENT = "absent"
_QUOTED = re.compile(r"""(?=["'`]([^"'`\n]{1,300})["'`])""")
_PATH_LIKE = re.compile(r"(?<![\w*~./-])[\w*~./-]{2,300}(?![\w*~./-])")
_ORDINARY_WORDS = frozenset({"a", "A", "i", "I", "s", "t", "an", "at", "by", "it", "of", "on", "to"})
_SCALARS = (str, int, float, date)


def first_difference(recorded: Mapping[str, str | None], now: Mapping[str, str | None]) -> str | None:
    for piece, before in recorded.items():
        kind, _, name = piece.partition(":")
        # A variable that was only on view cannot have gone stale by being gone, as scratch ones are after a restart.
        if now[piece] != before and not (kind == "shown" and now[piece] == ABSENT):
            return f"{now[piece]} is new" if kind == "unbound" else f"{name} has changed"
    return None


def without(depends: Mapping[str, str | None], names: Collection[str]) -> dict[str, str | None]:
    """All evidence but that about these variables."""
    kept = {}
    for piece, value in depends.items():
        kind, _, name = piece.partition(":")
        if kind == "unbound":
            kept["unbound:" + " ".join(sorted({*name.split()} - {*map(_hashed, names)}))] = value
        elif kind == "file" or name not in names:
            kept[piece] = value
    return kept


class Evidence:
    """The pieces are `variable:NAME`, `file:PATH`, `shown:NAME` (a description) and `unbound:HASHED WORDS`."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._ledger = draft, draft.ledger
        self._cwd, self._project = draft.configuration.cwd, draft.configuration.project
        self._now: dict[str, str | None] = {}

    def mentioned(self, task: str) -> list[str]:
        originals = self._ledger.originals
        names = (set(WORD.findall(task)) - _ORDINARY_WORDS) & originals.keys() | set(re.findall(r"\B@(\w+)", task))
        variables = [f"variable:{name}" for name in names if not holds_secret(name, originals.get(name))]
        paths = [word.rstrip(".") for word in _PATH_LIKE.findall(task) if re.search(r"/|\.\w", word)]
        return [*variables, *self.files([*_QUOTED.findall(task), *paths])]

    def echoed(self, said: str) -> list[str]:
        """The plain values that a model may have copied from their description, as `> 100` for a THRESHOLD."""
        words = set(re.findall(r"\w+(?:\.\d+)?", said.lower())) if self._scalars else ()
        return [
            f"shown:{name}"
            for name, text in self._scalars.items()
            if (len(name) > 2 and name.lower() in words)
            or (len(text) > 1 and (text in words or (len(text) > 5 and text in said.lower())))
        ]

    @cached_property
    def _scalars(self) -> dict[str, str]:
        originals = self._ledger.originals
        plain = {name: originals[name] for name in visible_names(originals) if type(originals[name]) in _SCALARS}
        return {
            name: f"{value!s:.200}".lower()
            for name, value in plain.items()
            if not holds_secret(name, value) and not (type(value) is int and abs(value) > 10**100)
        }

    def in_code(self, code: str) -> list[str]:
        return self.files(_QUOTED.findall(code))

    def files(self, candidates: Iterable[str]) -> list[str]:
        """Those of these strings that name a file, a folder or a pattern of files in the project."""
        names = [name for name in islice(dict.fromkeys(candidates), 500) if re.search(r"\w", name)]
        return [f"file:{self._portable(name)}" for name in names if next(self._matches(name), None)]

    def read_by(self, agent_id: str) -> list[str]:
        """The variables that its code was given, and the files that those name."""
        names, originals = sorted(self._draft.originals_read_by(agent_id)), self._ledger.originals
        values = [originals.get(name) for name in names]
        values += [inner for value in values if type(value) in (list, tuple) for inner in islice(value or (), 500)]
        paths = [os.fspath(value) for value in values if type(value) is str or isinstance(value, Path)]
        return [*(f"variable:{name}" for name in names), *self.files(path for path in paths if len(path) <= 300)]

    def has_read_any(self, agent_id: str) -> bool:
        return bool(self._draft.originals_read_by(agent_id))

    def was_read(self, name: str) -> bool:
        return name in self._draft.originals_read_by(None)

    def shown(self, task: str) -> list[str]:
        """With no variable read, an answer came from the descriptions, or from a table being missing."""
        if self._draft.originals_read_by(None):
            return []
        originals = self._ledger.originals
        unbound = " ".join(sorted(map(_hashed, set(WORD.findall(task[:4000])) - originals.keys())))
        return [
            f"unbound:{unbound}",
            *[f"shown:{name}" for name in visible_names(originals) if self._is_table(name)][:50],
        ]

    def _is_table(self, name: str) -> bool:
        return hasattr(type(self._ledger.originals.get(name)), "shape")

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
        if kind == "unbound":
            return ", ".join(n for n in sorted(self._ledger.originals) if self._is_table(n) and _hashed(n) in name)
        if name not in self._ledger.originals:
            return ABSENT
        value = self._ledger.originals[name]
        compared = _without_costs(value)
        if kind == "variable":
            return (self._ledger.original(name) if compared is value else Version(name, compared)).fingerprint()
        from hive_nb.workspace.describe import describe

        return xxhash.xxh3_128_hexdigest(describe({name: compared}, name, str).encode(errors="replace"))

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


def _without_costs(value: Any) -> Any:
    """A result of `--each` is the same data when it is replayed, though its rows then cost nothing."""
    pandas = sys.modules.get("pandas")
    has_costs = pandas and isinstance(value, pandas.DataFrame) and "hive_cost" in value.columns
    return value.drop(columns="hive_cost") if has_costs else value


def _hashed(word: str) -> str:
    return xxhash.xxh32_hexdigest(word.encode())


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
