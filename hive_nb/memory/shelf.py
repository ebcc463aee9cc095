"""Reads and changes memories and edges inside one transaction, as one project sees them."""

from __future__ import annotations

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from hive_nb.errors import HiveError
from hive_nb.memory import index
from hive_nb.memory.index import marks
from hive_nb.memory.notes import DAY, GLOBAL, Note, gist
from hive_nb.store.memory_file import memory_file

REPLACING = ("supersedes", "summarises")
"""Edges whose source takes the place of their target."""
_COLUMNS = ", ".join(f"m.{name}" for name in Note._fields)
_EDGES_IN_SIGHT = (
    "edges e CROSS JOIN memories s ON s.id = e.source CROSS JOIN memories t ON t.id = e.target "
    "WHERE s.project IN (:own, :all) AND t.project IN (:own, :all)"
)
_IN_FORCE = f"""coalesce(expires_at > ?, true) AND number NOT IN (
    SELECT t.number FROM edges e CROSS JOIN memories s ON s.id = e.source CROSS JOIN memories t ON t.id = e.target
    WHERE e.type IN {REPLACING} AND s.project IN (?, ?)
)"""
_STRENGTH = f"importance / 10.0 / (1 + max(0, {{now}} - last_used_at) / {DAY}) * (1 + uses)"  # As `Note.strength`.
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class Edge(NamedTuple):
    source: str
    type: str
    target: str


class Place(NamedTuple):
    """A store, and a project in it."""

    database: Path
    project: str

    @contextmanager
    def shelf(self, *, write: bool = False) -> Iterator[Shelf]:
        with memory_file(self.database).transaction(write=write) as connection:
            yield Shelf(connection, self.project)


class Shelf:
    def __init__(self, connection: Connection, project: str) -> None:
        self.connection, self.project, self.now = connection, project, time.time()
        self.visible = (project, GLOBAL)

    def select(self, condition: str = "1", parameters: Sequence[Any] = ()) -> list[Note]:
        """From any project."""
        found = self.connection.execute(f"SELECT {_COLUMNS} FROM memories m WHERE {condition}", parameters)
        return list(map(Note._make, found))

    def numbered(self, numbers: Collection[int]) -> dict[int, Note]:
        query = f"SELECT number, {_COLUMNS} FROM memories m WHERE number IN ({','.join(map(str, numbers))})"
        return {row[0]: Note._make(row[1:]) for row in self.connection.execute(query)}

    def find(self, id: str, *, anywhere: bool = False) -> Note | None:
        found = self.select("id = ?", [ascii(str(id).strip(" []").lower())[1:-1]])
        return next((note for note in found if anywhere or note.project in self.visible), None)

    def get(self, id: str, *, anywhere: bool = False) -> Note:
        if note := self.find(id, anywhere=anywhere):
            return note
        raise HiveError(f"There is no memory {id!r} here. `%hive_memory list` and `search` show the ids.")

    def twin(self, note: Note, project: str) -> Note | None:
        """The memory with the same words in that project."""
        id, is_free = self._identify(project, gist(note.text))
        return None if is_free else self.get(id, anywhere=True)

    def projects(self) -> list[str]:
        return [name for (name,) in self.connection.execute("SELECT name FROM projects")]

    def current(self, condition: str = "1", parameters: Sequence[Any] = ()) -> list[Note]:
        """Neither expired nor replaced."""
        return list(map(Note._make, self.rows(_COLUMNS, condition, parameters)))

    def strongest(self, type: str | None, tags: Sequence[str], limit: int | None, *, all: bool) -> list[Any]:
        """The number and strength of each. Without a limit they come in the order of saving, which is quicker."""
        conditions = ["type = ?"] * bool(type) + ["instr(' ' || tags || ' ', ' ' || ? || ' ')"] * len(tags)
        order = "number" if limit is None else f"2 DESC, number LIMIT {limit:d}"
        rest = f"{' AND '.join(conditions) or 1} ORDER BY {order}"
        return self.rows(f"number, {_STRENGTH.format(now=self.now)}", rest, [*filter(None, [type]), *tags], all=all)

    def rows(self, columns: str, rest: str = "1", parameters: Sequence[Any] = (), *, all: bool = False) -> list[Any]:
        """Of the current memories, or of all in sight. `rest` is a further condition, and what follows it."""
        in_force, given = ("1", ()) if all else (_IN_FORCE, (self.now, *self.visible))
        query = f"SELECT {columns} FROM memories m WHERE project IN (?, ?) AND {in_force} AND {rest}"
        return self.connection.execute(query, [*self.visible, *given, *parameters]).fetchall()

    def named(self, ids: Iterable[str]) -> dict[str, Note]:
        """In the order given."""
        wanted = list(ids)
        found = {note.id: note for note in self.select("id IN (SELECT value FROM json_each(?))", [json.dumps(wanted)])}
        return {id: found[id] for id in wanted if id in found}

    def has_expired(self, note: Note) -> bool:
        return note.expires_at is not None and note.expires_at <= self.now

    def edges(self, touching: Collection[str] | None = None, type: str | None = None) -> list[Edge]:
        """Those with both ends in sight, so that one project's correction of a global memory stays its own."""
        ends = "e.source IN (SELECT value FROM json_each(:ids)) OR e.target IN (SELECT value FROM json_each(:ids))"
        found = self.connection.execute(
            f"SELECT e.source, e.type, e.target FROM {_EDGES_IN_SIGHT} "
            f"AND e.type = coalesce(:type, e.type) AND ({1 if touching is None else ends}) "
            "ORDER BY e.created_at, e.rowid",
            {"own": self.project, "all": GLOBAL, "type": type, "ids": json.dumps([*(touching or ())])},
        )
        return list(map(Edge._make, found))

    def count_edges(self) -> int:
        projects = {"own": self.project, "all": GLOBAL}
        return int(self.connection.execute(f"SELECT count(*) FROM {_EDGES_IN_SIGHT}", projects).fetchone()[0])

    def successors(self, id: str) -> list[str]:
        """What replaced it, what replaced that, and so on."""
        chain = [id]
        while later := [
            edge.source
            for edge in self.edges(chain[-1:])
            if edge.type in REPLACING and edge.target == chain[-1] and edge.source not in chain
        ]:
            chain.append(later[-1])
        return chain[1:]

    def save(self, notes: Iterable[Note]) -> list[tuple[str, bool]]:
        """Each one's id, and whether it is new. One that is there already is left as it is."""
        outcomes, added = [], defaultdict(list)
        for note in notes:
            id, is_new = self._identify(note.project, gist(note.text))
            if is_new:
                row = self.connection.execute(f"INSERT INTO memories VALUES (NULL, {marks(note)})", (id, *note[1:]))
                added[note.project].append((row.lastrowid or 0, _indexed(note)))
            outcomes.append((id, is_new))
        for project, texts in added.items():
            index.add(self.connection, project, texts)
        return outcomes

    def merge(self, id: str, repeat: Note) -> None:
        """Saying it again adds its tags, keeps the higher importance and renews it, even if it was replaced."""
        old = self.get(id)
        new = old._replace(tags=" ".join(dict.fromkeys(f"{old.tags} {repeat.tags}".split())))
        if new != old:
            number = self._unindex(old)
            index.add(self.connection, old.project, [(number, _indexed(new))])
        self.connection.execute(
            "UPDATE memories SET tags = ?, importance = max(importance, ?), type = ?, last_used_at = ?, "
            "expires_at = ? WHERE id = ?",
            [
                new.tags,
                repeat.importance,
                old.type if repeat.type == "fact" else repeat.type,
                self.now,
                repeat.expires_at,
                id,
            ],
        )
        for edge in self.edges([id]):
            if edge.type in REPLACING and edge.target == id:
                self.unlink(edge)

    def remove(self, note: Note) -> None:
        """What it replaced comes back, unless it was itself replaced."""
        number = self._unindex(note)
        if later := self.successors(note.id):
            for edge in self.edges([note.id]):
                if edge.type in REPLACING and edge.source == note.id:
                    self.link(edge._replace(source=later[0]))
        self.connection.execute("DELETE FROM memories WHERE number = ?", [number])
        self.connection.execute("DELETE FROM vectors WHERE number = ?", [number])
        self.connection.execute("DELETE FROM edges WHERE ? IN (source, target)", [note.id])

    def reinforce(self, ids: Sequence[str]) -> None:
        query = f"UPDATE memories SET uses = uses + 1, last_used_at = ? WHERE id IN ({marks(ids)})"
        self.connection.execute(query, [self.now, *ids])

    def link(self, edge: Edge) -> None:
        if edge.source == edge.target:
            raise HiveError("A memory cannot be linked to itself. Name two different ones.")
        if edge.type in REPLACING and edge.target in self.successors(edge.source):
            raise HiveError(f"{edge.target} has replaced {edge.source}. Unlink those first.")
        self.connection.execute("INSERT OR IGNORE INTO edges VALUES (?, ?, ?, ?, ?)", [":".join(edge), *edge, self.now])

    def unlink(self, edge: Edge) -> None:
        self.connection.execute("DELETE FROM edges WHERE id = ?", [":".join(edge)])

    def option(self, name: str) -> Any:
        return next(self.connection.execute("SELECT value FROM options WHERE name = ?", [name]), [None])[0]

    def set_option(self, name: str, value: Any) -> None:
        self.connection.execute("INSERT OR REPLACE INTO options VALUES (?, ?)", [name, value])

    def _identify(self, project: str, words: str) -> tuple[str, bool]:
        """The id for these words, and whether it is free. Ids follow from content, so a rerun sees the same ones."""
        for attempt in count():
            digest = hashlib.sha256(f"{attempt}\0{project}\0{words}".encode()).digest()
            # The letter in front keeps spreadsheets from reading a number.
            id = "m" + "".join([_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in digest[:7]])
            holder = self.connection.execute("SELECT project, text FROM memories WHERE id = ?", [id]).fetchone()
            if holder is None or (holder[0], gist(holder[1])) == (project, words):
                break
        return id, holder is None

    def _unindex(self, note: Note) -> int:
        [(number,)] = self.connection.execute("SELECT number FROM memories WHERE id = ?", [note.id])
        index.remove(self.connection, note.project, number, _indexed(note))
        return int(number)


def _indexed(note: Note) -> str:
    return f"{note.text} {note.tags}"
