"""One project's rows in the board file, inside one transaction. The rule of readiness is here."""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cache
from itertools import starmap
from sqlite3 import Connection, Cursor
from typing import Any

from hive_nb.board import beads
from hive_nb.board.beads import BLOCKING, FINISHED, OURS, PARENT, WAITS, Issue, seconds
from hive_nb.board.task import Event, Task
from hive_nb.errors import HiveError
from hive_nb.text import printable

UNFINISHED = f"t.status NOT IN {FINISHED}"
READY = f"""t.status = 'open' AND t.is_work AND NOT t.is_held AND coalesce(t.defer_until, 0) <= :now AND t.id NOT IN (
    SELECT l.task FROM tasks p CROSS JOIN links l ON l.project = p.project AND l.target = p.id AND l.type = '{PARENT}'
    WHERE p.project = :project AND p.defer_until > :now)"""
QUEUE_ORDER = "t.priority, t.created_at DESC, t.id"
UNDER = f"""(:under IS NULL OR t.id IN (WITH RECURSIVE below (id) AS (SELECT :under UNION
    SELECT l.task FROM below CROSS JOIN links l ON l.project = :project AND l.target = below.id AND l.type = '{PARENT}')
    SELECT id FROM below WHERE id != :under))"""
WITHIN = f"(t.id = :within OR {UNDER.replace(':under', ':within')})"
HAS_WORK_BELOW = f"""EXISTS (SELECT 1 FROM links k CROSS JOIN tasks c ON c.project = k.project AND c.id = k.task
    WHERE k.project = :project AND k.target = t.id AND k.type = '{PARENT}' AND c.status NOT IN {FINISHED})"""
_COLUMNS = (
    "t.id, t.title, t.status, t.priority, t.type, t.assignee, t.parent, t.is_submitted, t.is_held, "
    f"{READY}, t.created_at, t.updated_at, t.blockers, t.labels, t.line"
)
_CHILD = f"""SELECT 1 FROM links k CROSS JOIN tasks c ON c.project = k.project AND c.id = k.task
    WHERE k.project = :project AND k.target = l.target AND k.type = '{PARENT}'"""
_HOLDERS = f"""SELECT l.target FROM links l CROSS JOIN tasks o ON o.project = l.project AND o.id = l.target
    WHERE l.project = :project AND l.task = :id AND CASE
        WHEN l.type IN {BLOCKING} THEN o.status NOT IN {FINISHED}
        WHEN l.type = '{PARENT}' THEN o.is_held
        WHEN l.type = '{WAITS}' THEN EXISTS ({_CHILD} AND c.status NOT IN {FINISHED})
            AND NOT (l.any_child AND EXISTS ({_CHILD} AND c.status = 'closed'))
    END"""
_SETTLE = f"""UPDATE tasks AS t SET is_held = NOT is_held
    WHERE project = :project AND id = :id AND is_held != ({UNFINISHED} AND EXISTS ({_HOLDERS}))"""
_DERIVED = (
    "title status priority type assignee parent is_submitted is_work minutes defer_until lease_until blockers labels "
    "line"
)
_SAVE = f"""INSERT INTO tasks (project, id, created_at, updated_at, {", ".join(_DERIVED.split())})
    VALUES (:project, :id, coalesce(:created, :now), coalesce(:updated, :created, :now),
        {", ".join(f":{name}" for name in _DERIVED.split())})
    ON CONFLICT (project, id) DO UPDATE SET created_at = coalesce(:created, created_at),
        updated_at = excluded.updated_at, {", ".join(f"{name} = excluded.{name}" for name in _DERIVED.split())}"""


class Rows:
    def __init__(self, connection: Connection, project: str, actor: str) -> None:
        self._connection, self.project, self.actor, self.now = connection, project, actor, time.time()
        self._unsettled: dict[str, None] = {}

    def query(self, sql: str, **values: Any) -> Cursor:
        try:
            return self._connection.execute(sql, {"project": self.project, "now": self.now, **values})
        except UnicodeEncodeError:
            raise HiveError("The board holds only valid Unicode. Check the text's encoding.") from None

    def select(self, condition: str = "1", order: str = "t.number", limit: int = 0, **values: Any) -> list[Task]:
        sql = f"SELECT {_COLUMNS} FROM tasks t WHERE t.project = :project AND {condition} ORDER BY {order} LIMIT :limit"
        return list(starmap(Task, self.query(sql, limit=limit or -1, **values)))

    def find(self, id: str) -> Task | None:
        return next(iter(self.select("t.id = :id", id=id)), None)

    def get(self, id: str) -> Task:
        """Also by an id in another case or without its prefix, or by title, if only one task fits."""
        if task := self.find(id := printable(str(id)).strip()):
            return task
        alike = self.select("lower(substr('-' || t.id, -length(:id) - 1)) = lower('-' || :id)", "t.id", 2, id=id)
        alike = alike or self.select("t.title = :id", "t.id", 2, id=id)
        if len(alike) > 1:
            raise HiveError(f"{id!r} fits {alike[0].id} and {alike[1].id}. Give the whole id.")
        if not alike:
            raise HiveError(f"There is no task {id!r} on this project's board. List the tasks to see their ids.")
        return alike[0]

    def several(self, ids: list[str]) -> list[Task]:
        """In that order."""
        sql = f"SELECT {_COLUMNS} FROM json_each(:ids) i CROSS JOIN tasks t ON t.project = :project AND t.id = i.value"
        return list(starmap(Task, self.query(sql, ids=json.dumps(ids))))

    def resolve(self, id: str | None) -> str | None:
        return self.get(id).id if id else None

    def holders(self, id: str) -> list[str]:
        """The tasks through which this one is held back."""
        return [holder for (holder,) in self.query(_HOLDERS, id=id)]

    def dependents(self, id: str, *types: str) -> list[str]:
        """The tasks that link to this one, by one of those types or by any."""
        return [task for (task,) in self._connection.execute(_other_ends("task", "target", types), (self.project, id))]

    def targets(self, id: str, *types: str) -> list[str]:
        return [on for (on,) in self._connection.execute(_other_ends("target", "task", types), (self.project, id))]

    def lapsed(self) -> list[Task]:
        return self.select("t.lease_until <= :now", "t.lease_until")

    def has_lapsed(self) -> bool:
        return bool(self.query("SELECT 1 FROM tasks WHERE project = :project AND lease_until <= :now").fetchone())

    def change(self, issue: Issue, event: str, detail: str = "") -> None:
        issue["updated_at"] = beads.stamp(self.now)
        beads.check(issue)
        self.save(issue, beads.as_line(issue))
        self.log(issue["id"], event, detail)

    def save(self, issue: Issue, line: str) -> None:
        """`is_held` is right again only after `settle`."""
        id, ours, links = issue["id"], issue.get(OURS) or {}, issue.get("dependencies") or ()
        status, type = issue.get("status") or "open", issue.get("issue_type") or "task"
        before = self.query("SELECT status FROM tasks WHERE project = :project AND id = :id", id=id).fetchone()
        self.query(
            _SAVE,
            id=id,
            title=issue["title"],
            status=status,
            priority=issue.get("priority") or 0,
            type=type,
            assignee=issue.get("assignee") or None,
            parent=next((link["depends_on_id"] for link in links if link["type"] == PARENT), None),
            is_submitted=status == "in_progress" and bool(ours.get("submitted_at")),
            is_work=not (issue.get("pinned") or issue.get("ephemeral") or type in beads.NEVER_READY_TYPES),
            minutes=issue.get("estimated_minutes"),
            created=seconds(issue.get("created_at")),
            updated=seconds(issue.get("updated_at")),
            defer_until=seconds(issue.get("defer_until")),
            lease_until=seconds(ours.get("lease_until")) if status == "in_progress" else None,
            blockers=_listed([link["depends_on_id"] for link in links if link["type"] in BLOCKING]),
            labels=_listed(issue.get("labels")),
            line=line,
        )
        if before:
            self._unlink(id)
        self._connection.executemany(
            "INSERT OR IGNORE INTO links VALUES (?, ?, ?, ?, ?)",
            [
                (self.project, id, kind, link["depends_on_id"], kind == WAITS and beads.releases_on_any_child(link))
                for link in links
                for kind in [link["type"]]
            ],
        )
        self._unsettle([id, *self._waiting_on_parents(id)])
        if not before or (before[0] != status and (status in FINISHED or before[0] in FINISHED)):
            self._unsettle(self.dependents(id, *BLOCKING, WAITS))

    def remove(self, task: Task) -> None:
        self._unlink(task.id)
        self._unsettle(self.dependents(task.id))
        self.query("DELETE FROM tasks WHERE project = :project AND id = :id", id=task.id)
        self.log(task.id, "deleted", task.title)

    def settle(self) -> None:
        """Brings `is_held` up to date for the tasks that the changes so far could affect, and for no others."""
        waiting = deque(self._unsettled)
        self._unsettled.clear()
        while waiting:
            if self.query(_SETTLE, id=(id := waiting.popleft())).rowcount:
                waiting.extend(self.dependents(id, PARENT))

    def log(self, id: str, event: str, detail: str = "") -> None:
        sql = "INSERT INTO history VALUES (NULL, :project, :id, :now, :actor, :event, :detail)"
        self.query(sql, id=id, actor=self.actor, event=event, detail=detail)

    def events(self, id: str | None, limit: int) -> list[Event]:
        """The latest ones, oldest first."""
        found = self.query(
            f"SELECT created_at, task, actor, event, detail FROM history WHERE {'task = :id AND ' if id else '+'}"
            "project = :project ORDER BY number DESC LIMIT :limit",
            id=id,
            limit=limit or -1,
        )
        return [Event(datetime.fromtimestamp(at, UTC), *rest) for at, *rest in found][::-1]

    def option(self, name: str) -> Any:
        found = self.query("SELECT value FROM options WHERE project = :project AND name = :name", name=name)
        return next(found, [None])[0]

    def set_option(self, name: str, value: Any) -> None:
        self.query("INSERT OR REPLACE INTO options VALUES (:project, :name, :value)", name=name, value=value)

    def _unlink(self, id: str) -> None:
        self._unsettle(self._waiting_on_parents(id))
        self.query("DELETE FROM links WHERE project = :project AND task = :id", id=id)

    def _waiting_on_parents(self, id: str) -> list[str]:
        return [waiter for parent in self.targets(id, PARENT) for waiter in self.dependents(parent, WAITS)]

    def _unsettle(self, ids: Iterable[str]) -> None:
        self._unsettled.update(dict.fromkeys(ids))


@cache
def _other_ends(wanted: str, given: str, types: tuple[str, ...]) -> str:
    # A list after IN costs a temporary table, and a search asks this for each task of a chain.
    kinds = " OR ".join(f"{'+' * (len(types) > 1)}type = '{type}'" for type in types) or "1"
    index = "INDEXED BY by_target" if given == "target" else ""
    return f"SELECT {wanted} FROM links {index} WHERE project = ? AND {given} = ? AND ({kinds})"


def _listed(texts: list[str] | None) -> str | None:
    return json.dumps(texts) if texts else None
