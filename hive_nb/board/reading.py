"""What anyone can ask of a board."""

from __future__ import annotations

import builtins
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from hive_nb.board import beads, editing, frames, graph
from hive_nb.board.rows import QUEUE_ORDER, READY, UNDER, UNFINISHED, Rows
from hive_nb.board.task import Event, Task
from hive_nb.errors import HiveError
from hive_nb.store.board_file import BoardFile

if TYPE_CHECKING:
    from pandas import DataFrame


class FreePick(NamedTuple):
    """While one is open, bees may take ready work themselves."""

    under: str | None


def is_bee(actor: str | None) -> bool:
    return bool(re.fullmatch(r"bee-\d+", actor or "", re.IGNORECASE))


def actor_named(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > beads.MAX_ID:
        raise HiveError(f"{name!r} cannot be an actor. Use a short name, such as queen or bee-1.")
    return name.strip().lower() if is_bee(name.strip()) else name.strip()


class Reading:
    def __init__(self, database: Path, project: str, actor: str = "user") -> None:
        self.database, self.actor = Path(database), actor_named(actor)
        self.project = str(project).encode(errors="backslashreplace").decode()

    def __repr__(self) -> str:
        return f"<Board of {self.project}, as {self.actor}>"

    def acting_as(self, actor: str) -> Self:
        return type(self)(self.database, self.project, actor)

    @contextmanager
    def rows(self, *, write: bool = False) -> Iterator[Rows]:
        """One transaction. Whoever first meets a lease that ran out gives its task back, so no daemon is needed."""
        file = BoardFile.beside(self.database)
        if not write:
            with file.transaction() as connection:
                rows = Rows(connection, self.project, self.actor)
                if not rows.has_lapsed():
                    yield rows
                    return
        with file.transaction(write=True) as connection:
            rows = Rows(connection, self.project, self.actor)
            editing.give_back_lapsed(rows)
            yield rows
            rows.settle()

    def revision(self) -> int:
        """Changes with every write, and when a lease runs out. Cheap enough to poll."""
        if not BoardFile.beside(self.database).path.exists():
            return 0
        with self.rows() as rows:
            return int(rows.query("SELECT max(revision) FROM changes").fetchone()[0])

    def get(self, id: str) -> Task:
        with self.rows() as rows:
            return rows.get(id)

    def tasks(
        self,
        *,
        under: str | None = None,
        unfinished: bool = False,
        status: str | None = None,
        assignee: str | None = None,
        label: str | None = None,
        text: str | None = None,
        limit: int = 0,
    ) -> builtins.list[Task]:
        """In the order they were added. `under` is every task below that one, at any depth."""
        conditions = [UNDER]
        if unfinished:
            conditions.append(UNFINISHED)
        if status:
            status = beads.one_of(status, (*beads.STATUSES, "submitted"), "status")
            conditions.append("t.is_submitted" if status == "submitted" else "t.status = :status")
        if assignee:
            conditions.append("t.assignee = :assignee")
        if label:
            conditions.append("EXISTS (SELECT 1 FROM json_each(t.labels) WHERE value = :label)")
        with self.rows() as rows:
            values = {"under": rows.resolve(under), "status": status, "assignee": assignee, "label": label}
            found = rows.select(" AND ".join(conditions), "t.number", 0 if text else limit, **values)
        if words := (text or "").casefold().split():
            found = [task for task in found if _mentions(task, words)][: limit or None]
        return found

    def ready_tasks(self, *, under: str | None = None, limit: int = 0) -> builtins.list[Task]:
        """By beads' rule, and in its order: priority, then the newest, then id."""
        with self.rows() as rows:
            return rows.select(f"{READY} AND {UNDER}", QUEUE_ORDER, limit, under=rows.resolve(under))

    def critical_tasks(self, *, under: str | None = None) -> builtins.list[Task]:
        """The longest chain of unfinished work, first task first."""
        with self.rows() as rows:
            return rows.several(graph.outlook(rows, rows.resolve(under)).critical_path)

    def events(self, id: str | None = None, *, limit: int = 0) -> builtins.list[Event]:
        """Who changed what, oldest first. A deleted task keeps its history."""
        with self.rows() as rows:
            return rows.events(id, limit) or rows.events(rows.resolve(id), limit)

    @property
    def free_pick(self) -> FreePick | None:
        with self.rows() as rows:
            scope = rows.option("free_pick")
            return None if scope is None else FreePick(scope or None)

    def list(self, *, unfinished: bool = False, limit: int = 0, **filters: str | None) -> DataFrame:
        """Takes the filters of `tasks`."""
        return frames.of_tasks(self.tasks(unfinished=unfinished, limit=limit, **filters))

    def ready(self, *, under: str | None = None, limit: int = 0) -> DataFrame:
        return frames.of_tasks(self.ready_tasks(under=under, limit=limit))

    def critical_path(self, *, under: str | None = None) -> DataFrame:
        return frames.of_tasks(self.critical_tasks(under=under))

    def history(self, id: str | None = None, *, limit: int = 0) -> DataFrame:
        return frames.of_events(self.events(id, limit=limit))


def _mentions(task: Task, words: list[str]) -> bool:
    text = f"{task.id} {task.title} {task.description}".casefold()
    return all(word in text for word in words)
