"""Turns rows into memories and saves them in one transaction. What is there already is left alone."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError
from hive_nb.memory import files
from hive_nb.memory.graph import checked_relation
from hive_nb.memory.notes import GLOBAL, Note, SecretRefused, new_note, seconds
from hive_nb.memory.shelf import Edge, Place, Shelf
from hive_nb.redaction import Redactor
from hive_nb.text import one_line

if TYPE_CHECKING:
    import pandas as pd

_OTHER_NAMES = {"access_count": "uses", "last_accessed": "last_used_at", "expires": "expires_at"}
_KNOWN = {*Note._fields, "scope", "links", "number", "score", "replaced_by", "contradicts", ""}


@dataclass(repr=False)
class Imported:
    added: int = 0
    known: int = 0
    """How many were there already."""
    notes: list[str] = field(default_factory=list)
    """What else the user should know, such as rows that were left out."""

    def __repr__(self) -> str:
        return " ".join([f"Imported {self.added:,}; {self.known:,} known already.", *self.notes])


def import_(place: Place, source: str | os.PathLike[str] | pd.DataFrame, encoding: str, redact: Redactor) -> Imported:
    if isinstance(source, str | os.PathLike):
        rows, origin = files.read(Path(source).expanduser(), encoding), f"import:{Path(source).name}"
    else:
        cells = source.astype(object).where(source.notna(), "").to_numpy().tolist()
        rows, origin = files.table([list(source.columns), *cells], "Row"), "import"
    notes: list[Note] = []
    links, positions, secrets, ignored = [], {}, [], set[str]()
    for where, given in rows:
        row = _named(given)
        ignored |= row.keys() - _KNOWN
        try:
            note = _note(row, place.project, origin, redact)
            targets = [link.partition(":") for link in str(row.get("links", "")).split()]
            links += [(len(notes), checked_relation(relation), target) for relation, _, target in targets]
        except SecretRefused:
            secrets.append(where)
            continue
        except HiveError as error:
            raise HiveError(f"{where}: {error} Nothing was imported.") from None
        positions[str(row.get("id", "")).removesuffix(".0")] = len(notes)
        notes.append(note)

    with place.shelf(write=True) as shelf:
        notes = _placed(shelf, notes)
        saved = shelf.save(notes)
        for position, relation, target in links:
            # Between two known memories, a missing link was removed on purpose.
            if target in positions and (saved[position][1] or saved[positions[target]][1]):
                shelf.link(Edge(saved[position][0], relation, saved[positions[target]][0]))
    added = Counter(note.project for note, (_, is_new) in zip(notes, saved, strict=True) if is_new)
    elsewhere = ", ".join(f"{name} ({count:,})" for name, count in added.items() if name not in shelf.visible)
    remarks = {
        f"Global: {added[GLOBAL]:,}.": added[GLOBAL],
        f"For other projects: {one_line(elsewhere)}. To use them, import this in each one's folder.": elsewhere,
        f"Left out for holding a key or password: {one_line(', '.join(secrets))}.": secrets,
        f"Columns ignored: {one_line(', '.join(sorted(ignored)))}.": ignored,
    }
    return Imported(added.total(), len(notes) - added.total(), [text for text, applies in remarks.items() if applies])


def _named(given: dict[str, Any]) -> dict[str, Any]:
    """The cells that hold something, under Hive's names. Beside `text`, a `note` is only another column."""
    names = _OTHER_NAMES | {next((name for name in files.TEXT_COLUMNS if name in given), "text"): "text"}
    row = {names.get(name, name): cell for name, cell in given.items() if not _is_empty(cell)}
    # Hive's own table has no scope. In any other, a blank project must not reach every project.
    is_global = {"project", "run_id", "last_used_at"} <= given.keys() and "project" not in row
    return {"scope": "global"} | row if is_global else row


def _placed(shelf: Shelf, notes: list[Note]) -> list[Note]:
    """The memory skill knows a project only by its folder's name, which many folders share.

    So such a memory is kept under that name, where no project sees it, until it is imported in a folder of that name.
    """
    folders = defaultdict(list)
    for project in shelf.projects():
        if (name := Path(project).name) != project:
            folders[name].append(project)
    here = Path(shelf.project).name or shelf.project

    def placed(note: Note) -> Note:
        if note.project == here != shelf.project:
            if waiting := shelf.twin(note, here):
                shelf.remove(waiting)
            return note._replace(project=shelf.project)
        return next(filter(None, (shelf.twin(note, folder) for folder in folders[note.project])), note)

    return list(map(placed, notes))


def _note(row: dict[str, Any], project: str, origin: str, redact: Redactor) -> Note:
    text, tags, scope = row.get("text", ""), row.get("tags", ""), str(row.get("scope", "project")).strip().lower()
    if scope not in ("project", "global"):
        raise HiveError(f"The scope is project or global, not {scope!r}.")
    note = new_note(
        str(text).removesuffix(".0") if isinstance(text, int | float) else text,
        GLOBAL if scope == "global" else str(row.get("project", project)).strip().encode(errors="replace").decode(),
        redact,
        type=row.get("type", "fact"),
        importance=_whole("importance", row.get("importance", 5)),
        tags=map(str, tags) if isinstance(tags, list) else str(tags),
        source=str(row.get("source", origin)),
    )
    created, used, expires = (
        seconds(str(row[name]).strip()) if name in row else None
        for name in ("created_at", "last_used_at", "expires_at")
    )
    created = created or note.created_at
    uses = _whole("uses", row.get("uses", 0))
    return note._replace(created_at=created, last_used_at=used or created, expires_at=expires, uses=uses)


def _whole(name: str, cell: Any) -> int:
    with suppress(ValueError):
        if (number := float(re.sub(r",0{1,2}$", "", str(cell)))).is_integer() and 0 <= number < 1e9:
            return int(number)
    raise HiveError(f"The {name} must be a whole number, not {one_line(str(cell), 40)!r}.")


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
