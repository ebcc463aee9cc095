"""Memory's rows in `%hive_status`."""

from __future__ import annotations

from collections import Counter
from datetime import date

from hive_nb.memory import compression
from hive_nb.memory.notes import GLOBAL, TYPES
from hive_nb.memory.shelf import Shelf
from hive_nb.text import counted, one_line


def report(shelf: Shelf, is_semantic: bool) -> dict[str, str]:
    counts = ", ".join(f"count(*) FILTER (WHERE type = '{type}')" for type in TYPES)
    [(shared, *of_each)] = shelf.rows(f"count(*) FILTER (WHERE project = '{GLOBAL}'), {counts}")
    of_type = +Counter(dict(zip(TYPES, of_each, strict=True)))
    [(stored,)] = shelf.connection.execute("SELECT count(*) FROM memories")
    types = ", ".join(f"{count:,} {type}" for type, count in of_type.most_common())
    rows = {
        "memories": f"{of_type.total() - shared:,} in this project and {shared:,} global{types and f' ({types})'}; "
        f"{counted(shelf.count_edges(), 'link')}; {stored:,} stored in all",
        "recall": "by words and meaning" if is_semantic else "by words (`%hive_memory semantic on` adds meaning)",
    }
    if used := shelf.current("uses ORDER BY uses DESC, number LIMIT 3"):
        rows["most used"] = "; ".join(f"{one_line(note.text, 50)} ({counted(note.uses, 'use')})" for note in used)
    past = [
        f"{date.fromtimestamp(summary.created_at)}: {len(originals)} into {summary.id}"
        for summary, originals in reversed(compression.history(shelf))
    ]
    return rows | {"compressions": f"{len(past)}; {'; '.join(past[:5])}" if past else "none"}
