"""Recorded model replies, for replay: a JSON Lines file for each cell, by project, with a line for each take.

A take holds the replies and hashes of everything else, so it has none of the data, memories or tool results that
led to them. docs/replay.md gives the format.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import xxhash
from typing_extensions import TypedDict

from hive_nb.store.appending import append

FORMAT = 1
RUN_ID = re.compile(rb'"run_id": ?"(\w+)"')


class RecordedToolCall(TypedDict):
    id: str
    name: str
    arguments: dict[str, Any] | str


class RecordedCall(TypedDict):
    key: str
    """A hash of the agent's role, task and everything said since."""
    wanted: str
    """The model as the user named it; empty if it was the default."""
    model: str
    text: str
    tool_calls: list[RecordedToolCall]
    depends: dict[str, str | None]
    """The fingerprint of each piece of evidence that the reply rests on: see `workspace.evidence`."""
    memories: dict[str, str]
    reports: list[str]
    """The background workers whose reports followed."""


class Take(TypedDict):
    format: int
    cell: str
    item: str
    """With --each: the hash of its item. The take with none marks the end of a whole run."""
    run_id: str
    session_id: str
    recorded_at: str
    answer: str | None
    """None if the run reached its cap."""
    live_only: list[str]
    """The tools that it used which must not be run again from a recording."""
    approvals: list[str]
    is_foreign: bool
    calls: list[RecordedCall]


def digest(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(parts, sort_keys=True, default=str).encode())


class Recordings:
    def __init__(self, home: Path, project: Path) -> None:
        self._folder = home / "recordings" / digest(str(project))
        self._indexed: set[str] = set()

    def file_of(self, cell: str) -> Path:
        return self._folder / f"{cell}.jsonl"

    def takes(self, cell: str) -> Iterator[Take]:
        """Oldest first."""
        return _read(self.file_of(cell))

    def add(self, takes: Iterable[Take]) -> None:
        """Raises OSError."""
        for take in takes:
            if (entry := f"\n{take['run_id']} {take['cell']}") not in self._indexed:
                append(self._folder / "cells", entry)
                self._indexed.add(entry)
            append(self.file_of(take["cell"]), _line(take))

    def note_replayed(self, run_id: str, sources: Collection[str]) -> None:
        """Which takes a run used, so that exporting that run exports them."""
        append(self._folder / "replayed", f"\n{run_id} {' '.join(sources)}")

    def note_session(self, cell: str, session_id: str) -> None:
        """That the cell was replayed there, so that what that session saves is no difference to it."""
        append(self.file_of(cell).with_suffix(".sessions"), f"\n{session_id}")

    def sessions_of(self, cell: str) -> list[str]:
        try:
            return self.file_of(cell).with_suffix(".sessions").read_text("utf-8").split()
        except OSError:
            return []

    def sources_of(self, run_ids: Collection[str]) -> set[str]:
        return {source for sources in self._sources(run_ids).values() for source in sources}

    def recorded(self, run_ids: Collection[str]) -> set[str]:
        """Those of the runs for which a take that they made or used is still there."""
        present = {take["run_id"] for take in self.takes_behind(run_ids)}
        return {run_id for run_id, sources in self._sources(run_ids).items() if sources & present}

    def takes_behind(self, run_ids: Collection[str]) -> list[Take]:
        """Those that these runs made or used. A year leaves 50,000 files, so `cells` says which to open."""
        sources = self._sources(run_ids)
        wanted = set[str]().union(*sources.values())
        cells = self._logged("cells", wanted)
        # A run that replayed need have no take of its own.
        expected = {each for run_id, used in sources.items() for each in used - {run_id} or used}
        if unlisted := expected - cells.keys():
            self._index_everything(unlisted)
            cells = self._logged("cells", wanted)
        files = sorted({self.file_of(cell) for listed in cells.values() for cell in listed})
        return [take for file in files for take in _read(file) if take["run_id"] in wanted]

    def _index_everything(self, sought: Collection[str]) -> None:
        """For files that were copied in. A run with no take is listed with no cell, so that it is sought only once."""
        found = ((file, id) for file in self.files() for data in pieces_of(file) for id in RUN_ID.findall(data))
        entries = {f"\n{id.decode()} {file.stem}" for file, id in found}
        with suppress(FileNotFoundError):
            entries -= {f"\n{line}" for line in (self._folder / "cells").read_text("utf-8", "replace").split("\n")}
        if self._folder.exists():
            append(self._folder / "cells", "".join([*entries, *(f"\n{run_id} " for run_id in sought)]))

    def _sources(self, run_ids: Collection[str]) -> dict[str, set[str]]:
        used = self._logged("replayed", set(run_ids))
        return {run_id: {run_id, *used.get(run_id, ())} for run_id in run_ids}

    def _logged(self, name: str, run_ids: set[str]) -> dict[str, set[str]]:
        """What follows each of these ids on the lines of that log."""
        log, found = self._folder / name, defaultdict(set)
        for line in log.read_text("utf-8", "replace").split("\n") if log.exists() else ():
            run_id, _, rest = line.partition(" ")
            if run_id in run_ids:
                found[run_id].update(rest.split())
        return found

    def files(self) -> list[Path]:
        return list(self._folder.glob("*.jsonl"))


class TakeIndex:
    """Where each item's takes lie in a cell's file, so that 100,000 of them need not be in memory."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._offsets: dict[bytes, tuple[int, ...]] = {}
        self._latest: Take | None = None
        self._finished_at = -1
        for offset, take in _located(file) if file else ():
            if take["item"]:
                key, self._latest = bytes.fromhex(take["item"]), take
                self._offsets[key] = (*self._offsets.get(key, ())[-3:], offset)
            else:
                self._finished_at = offset
        self.unread = len(self._offsets)

    def __contains__(self, item: str) -> bool:
        return bytes.fromhex(item) in self._offsets

    def latest(self) -> list[Take]:
        return [self._latest] if self._latest else []

    def is_from_unfinished_run(self, item: str) -> bool:
        return self._offsets.get(bytes.fromhex(item), (-1,))[-1] > self._finished_at

    def takes_of(self, item: str) -> list[Take]:
        offsets = self._offsets.get(bytes.fromhex(item), ())
        self.unread -= bool(offsets)
        found = [next(_located(self._file, offset), None) for offset in offsets] if self._file else []
        return [take for _, take in filter(None, found) if take["item"] == item]


def pieces_of(file: Path) -> Iterator[bytes]:
    """Of whole lines."""
    with suppress(FileNotFoundError), file.open("rb") as opened:
        while data := opened.read(1 << 16) + opened.readline():
            yield data


def _line(take: Take) -> str:
    # The break comes first, so that a line torn by a crash does not take the next one with it.
    return "\n" + json.dumps(take, ensure_ascii=False, separators=(",", ":"))


def _read(file: Path) -> Iterator[Take]:
    return (take for _, take in _located(file))


def _located(file: Path, offset: int = 0) -> Iterator[tuple[int, Take]]:
    with suppress(FileNotFoundError, NotADirectoryError), file.open("rb") as lines:
        lines.seek(offset)
        for line in lines:
            start, offset = offset, offset + len(line)
            try:
                take = json.loads(line)
                is_usable = take["format"] <= FORMAT and _is_whole(take)
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
                continue
            if is_usable:
                yield start, take


def _is_whole(take: Take) -> bool:
    """A damaged line may still be JSON."""
    bytes.fromhex(take["item"])
    return take.keys() >= Take.__required_keys__ and all(
        call.keys() >= RecordedCall.__required_keys__
        and all(each.keys() >= RecordedToolCall.__required_keys__ for each in call["tool_calls"])
        for call in take["calls"]
    )
