"""Writes memories and their links to a file that `import` reads back."""

from __future__ import annotations

import csv
import json
import os
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.memory import files
from hive_nb.memory.notes import GLOBAL, Note
from hive_nb.memory.shelf import Place

_COLUMNS = [*(name for name in Note._fields if name not in ("session_id", "run_id")), "scope", "links"]
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def export(place: Place, target: str | os.PathLike[str], all_projects: bool) -> int:
    path = Path(target).expanduser()
    is_csv = path.suffix.lower() == ".csv"
    if not is_csv and path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise HiveError(f"Cannot export to {path.name!r}. Name a .jsonl or .csv file; Excel opens the second.")
    with place.shelf() as shelf:
        notes = shelf.select("1 ORDER BY number") if all_projects else shelf.everything()
        every_edge = "SELECT source, type, target FROM edges ORDER BY created_at"
        links = defaultdict(list)
        for source, type, other in shelf.connection.execute(every_edge) if all_projects else shelf.edges():
            links[source].append(f"{type}:{other}")
    # Without its folder, a project's file can be imported wherever a colleague keeps that project.
    columns = [name for name in _COLUMNS if all_projects or name != "project"]
    rows = (_row(note, " ".join(links.get(note.id, ())), columns) for note in notes)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        _refuse_another_file(path)
        with partial.open("w", encoding="utf-8-sig" if is_csv else "utf-8", newline="") as file:
            if is_csv:
                csv.writer(file).writerows([columns, *(map(files.guarded, row.values()) for row in rows)])
            else:
                file.writelines(f"{_to_json(row)}\n" for row in rows)
        partial.replace(path)
    except OSError as error:
        raise HiveError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if partial.exists():
            partial.unlink()
    return len(notes)


def _row(note: Note, links: str, columns: list[str]) -> dict[str, object]:
    cells: dict[str, Any] = note._asdict() | {
        "scope": "global" if note.project == GLOBAL else "project",
        "links": links,
    }
    for name in ("created_at", "last_used_at", "expires_at"):
        if cells[name] is not None:
            cells[name] = datetime.fromtimestamp(cells[name], UTC).isoformat()
    return {name: cells[name] for name in columns}


def _refuse_another_file(path: Path) -> None:
    """An earlier export may be replaced, but not the user's data."""
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            first = file.readline(100_000)
        if not all(name.encode() in first for name in ("last_used_at", "scope", "links")):
            raise HiveError(f"{path} exists and is not an earlier export, so it was left alone. Choose another name.")
