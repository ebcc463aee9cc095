"""Memory's rows in `%hive_status`."""

from __future__ import annotations

from collections import Counter
from datetime import date

from hive_nb.memory import compression
from hive_nb.memory.notes import GLOBAL
from hive_nb.memory.shelf import Shelf
from hive_nb.text import counted, one_line


def report(shelf: Shelf, is_semantic: bool) -> dict[str, str]:
    notes = shelf.current()
    shared = sum(note.project == GLOBAL for note in notes)
    [(stored,)] = shelf.connection.execute("SELECT count(*) FROM memories")
    types = ", ".join(f"{count:,} {type}" for type, count in Counter(note.type for note in notes).most_common())
    rows = {
        "memories": f"{len(notes) - shared:,} in this project and {shared:,} global{types and f' ({types})'}; "
        f"{counted(len(shelf.edges()), 'link')}; {stored:,} stored in all",
        "recall": "by words and meaning" if is_semantic else "by words (`%hive_memory semantic on` adds meaning)",
    }
    if used := sorted((note for note in notes if note.uses), key=lambda note: -note.uses)[:3]:
        rows["most used"] = "; ".join(f"{one_line(note.text, 50)} ({counted(note.uses, 'use')})" for note in used)
    past = [
        f"{date.fromtimestamp(summary.created_at)}: {len(originals)} into {summary.id}"
        for summary, originals in reversed(compression.history(shelf))
    ]
    return rows | {"compressions": f"{len(past)}; {'; '.join(past[:5])}" if past else "none"}
