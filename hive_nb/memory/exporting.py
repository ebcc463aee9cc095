"""Writes memories and their links to a file that `import` reads back."""

from __future__ import annotations

import csv
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.memory import files
from hive_nb.memory.notes import GLOBAL, Note
from hive_nb.memory.shelf import Place, Shelf
from hive_nb.store.mirrored_file import json_row, readable

_COLUMNS = [*(name for name in Note._fields if name not in ("session_id", "run_id")), "scope", "links"]


def export(place: Place, target: str | os.PathLike[str], all_projects: bool) -> int:
    path = Path(target).expanduser()
    is_csv = path.suffix.lower() == ".csv"
    if not is_csv and path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise HiveError(f"Cannot export to {path.name!r}. Name a .jsonl or .csv file; Excel opens the second.")
    # Without its folder, a project's file can be imported wherever a colleague keeps that project.
    columns = [name for name in _COLUMNS if all_projects or name != "project"]
    with place.shelf() as shelf:
        rows = _select(shelf, ", ".join(map(readable, columns)) if is_csv else json_row(columns), all_projects)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        _refuse_another_file(path)
        with partial.open("w", encoding="utf-8-sig" if is_csv else "utf-8", newline="") as file:
            if is_csv:
                csv.writer(file).writerows([columns, *(map(files.guarded, row) for row in rows)])
            else:
                file.writelines(f"{line}\n" for (line,) in rows)
        partial.replace(path)
    except OSError as error:
        raise HiveError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if partial.exists():
            partial.unlink()
    return len(rows)


def _select(shelf: Shelf, cells: str, all_projects: bool) -> list[Any]:
    """SQLite words the rows, four times as fast as Python would."""
    every_edge = "SELECT source, type, target FROM edges ORDER BY created_at"
    links = defaultdict(list)
    for source, type, other in shelf.connection.execute(every_edge) if all_projects else shelf.edges():
        links[source].append(f"{type}:{other}")
    shelf.connection.create_function("links_of", 1, {id: " ".join(each) for id, each in links.items()}.get)
    return shelf.connection.execute(
        f"SELECT {cells} FROM (SELECT *, iif(project = ?, 'global', 'project') AS scope, "
        "coalesce(links_of(id), '') AS links FROM memories WHERE ? OR project IN (?, ?)) ORDER BY number",
        [GLOBAL, all_projects, *shelf.visible],
    ).fetchall()


def _refuse_another_file(path: Path) -> None:
    """An earlier export may be replaced, but not the user's data."""
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            first = file.readline(100_000)
        if not all(name.encode() in first for name in ("last_used_at", "scope", "links")):
            raise HiveError(f"{path} exists and is not an earlier export, so it was left alone. Choose another name.")
