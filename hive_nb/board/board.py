"""A project's task board. Each call is one durable transaction, safe across threads and processes.

An actor named `bee-N` is a bee, and the bees' rules are enforced here. Everybody else may manage.
"""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from hive_nb.board import editing
from hive_nb.board.beads import as_line, stamp
from hive_nb.board.planning import Planning, in_hand, needed, refuse_second_task
from hive_nb.board.reading import actor_named, is_bee
from hive_nb.board.rows import HAS_WORK_BELOW, QUEUE_ORDER, READY, UNDER, WITHIN, Rows
from hive_nb.board.task import Task
from hive_nb.errors import HiveError
from hive_nb.store.schema import refuse_sqlite
from hive_nb.text import one_line

if TYPE_CHECKING:
    from hive_nb.board.files import Imported
    from hive_nb.configuration import Configuration

DEFAULT_LEASE, MAX_LEASE = 3600.0, 366 * 86400
_UP_FOR_GRABS = f"{READY} AND t.assignee IS NULL AND t.type != 'epic' AND NOT {HAS_WORK_BELOW} AND {UNDER}"


class Board(Planning):
    def assign(self, id: str, bee: str | None) -> None:
        """It becomes open, for that actor alone to claim. Whoever held it no longer does."""
        bee = actor_named(bee) if bee else None
        with self.managing("assign tasks") as rows:
            task = _unfinished(rows, id)
            if bee == task.assignee and not task.is_submitted and (not bee or task.status in ("open", "in_progress")):
                return
            refuse_second_task(rows, bee, task)
            editing.set_status(rows, task.issue, "open", bee)
            rows.change(task.issue, "assigned", bee or "nobody")

    def claim(
        self, id: str | None = None, *, lease: float | None = DEFAULT_LEASE, within: str | None = None
    ) -> Task | None:
        """Holds a task for `lease` seconds, or with None until it is given up.

        With no id it is the actor's own task, else the first ready one that is nobody's, no epic and no parent of
        unfinished work, else None. `within` keeps that choice to one task and those below it.
        """
        _check_lease(lease)
        if not id:
            with self.rows() as rows:  # Idle bees ask often, and need not queue for the lock to hear no.
                if not self._next(rows, within):
                    return None
        with self.rows(write=True) as rows:
            task = self._claimable(rows, id) if id else self._next(rows, within)
            if task is None:
                return None
            if task.status == "in_progress":
                _extend(rows, task, lease)
            else:
                editing.set_status(rows, task.issue, "in_progress", self.actor)
                editing.set_ours(task.issue, attempts=task.attempts + 1, lease_until=lease and stamp(rows.now + lease))
                rows.change(task.issue, "claimed")
            return rows.get(task.id)

    def renew(self, id: str, *, lease: float | None = DEFAULT_LEASE) -> None:
        _check_lease(lease)
        with self.rows(write=True) as rows:
            _extend(rows, self._held(rows, id), lease)

    def release(self, id: str, reason: str = "") -> None:
        """Back to open and unassigned."""
        with self.rows(write=True) as rows:
            _set_aside(rows, self._own_or_managed(rows, id), "open", "released", reason)

    def block(self, id: str, reason: str) -> None:
        """Out of the queue, and out of its holder's hands, until it is assigned or reopened."""
        reason = needed(reason, "Say what blocks it.")
        with self.rows(write=True) as rows:
            _set_aside(rows, self._own_or_managed(rows, id), "blocked", "blocked", reason)

    def submit(self, id: str, evidence: str) -> None:
        """The holder says that it is done. It stays unfinished until it is verified."""
        evidence = needed(evidence, "A submission needs evidence: say what was done and how it was checked.")
        with self.rows(write=True) as rows:
            issue = self._held(rows, id).issue
            editing.set_ours(issue, lease_until=None, submitted_at=stamp(rows.now))
            editing.add_comment(rows, issue, f"Submitted: {evidence}")
            rows.change(issue, "submitted", one_line(evidence))

    def verify(self, id: str, reason: str = "") -> None:
        """Closes it. A parent closes only when its children are finished."""
        with self.managing("close tasks", "Submit it, and the queen will verify it.") as rows:
            task = rows.get(id)
            if task.status == "closed":
                return
            editing.set_status(rows, task.issue, "closed", task.assignee)
            if reason:
                task.issue["close_reason"] = reason
            rows.change(task.issue, "verified" if task.is_submitted else "closed", one_line(str(reason or "")))

    close = verify

    def send_back(self, id: str, reason: str) -> None:
        """Open and unassigned again, even if it was closed."""
        reason = needed(reason, "Say why it goes back, for whoever takes it next.")
        with self.managing("send tasks back") as rows:
            _set_aside(rows, rows.get(id), "open", "sent back", reason)

    def open_free_pick(self, under: str | None = None) -> None:
        with self.managing("open a free pick") as rows:
            scope = rows.resolve(under) or ""
            rows.set_option("free_pick", scope)
            rows.log(scope, "free pick opened")

    def close_free_pick(self) -> None:
        with self.managing("close a free pick") as rows:
            if (scope := rows.option("free_pick")) is not None:
                rows.set_option("free_pick", None)
                rows.log(scope, "free pick closed")

    def import_file(self, path: str | PathLike[str]) -> Imported:
        """Beads JSONL. All of it comes in, or none."""
        from hive_nb.board import files

        return files.import_file(self, path)

    def export(self, path: str | PathLike[str]) -> int:
        """As beads JSONL. Returns the number of tasks."""
        from hive_nb.board import files

        return files.export(self, path)

    def _next(self, rows: Rows, within: str | None) -> Task | None:
        within = rows.resolve(within)
        for task in in_hand(rows, self.actor, within):
            if task.status == "in_progress" or (task.is_ready and task.type != "epic"):
                return task
        scope = rows.option("free_pick") if is_bee(self.actor) else ""
        if scope is None or (is_bee(self.actor) and in_hand(rows, self.actor)):
            return None
        free = rows.select(f"{_UP_FOR_GRABS} AND {WITHIN}", QUEUE_ORDER, 1, under=scope or None, within=within)
        return next(iter(free), None)

    def _claimable(self, rows: Rows, id: str) -> Task:
        task = _unfinished(rows, id)
        if task.is_submitted:
            raise HiveError(f"{task.id} was submitted, and awaits verification. Take another task.")
        if task.assignee not in (None, self.actor):
            raise HiveError(f"{task.id} is {task.assignee}'s. Take another task.")
        if task.status == "in_progress" and task.assignee:
            return task
        if task.status != "open":
            raise HiveError(f"{task.id} is {task.status}, and only an open task can be claimed. Reopen it first.")
        if task.is_held_back:
            raise HiveError(f"{task.id} waits for {', '.join(rows.holders(task.id)[:5])}. Take a ready task.")
        if is_bee(self.actor) and not task.assignee:
            scope = rows.option("free_pick")
            if scope is None or not rows.select(f"t.id = :id AND {_UP_FOR_GRABS}", id=task.id, under=scope or None):
                raise HiveError(f"{task.id} is not assigned to {self.actor}, nor in a free pick. Wait for the queen.")
            refuse_second_task(rows, self.actor, task)
        return task

    def _held(self, rows: Rows, id: str) -> Task:
        task = rows.get(id)
        if task.assignee == self.actor and task.is_submitted:
            raise HiveError(f"{task.id} was already submitted, and awaits verification.")
        if (task.assignee, task.status) != (self.actor, "in_progress"):
            state = f"{task.status}, {f'with {task.assignee}' if task.assignee else 'with nobody'}"
            raise HiveError(f"{self.actor} does not hold {task.id}, which is {state}. A lease may have run out.")
        return task

    def _own_or_managed(self, rows: Rows, id: str) -> Task:
        task = _unfinished(rows, id)
        if is_bee(self.actor) and (task.assignee != self.actor or task.is_submitted):
            return self._held(rows, id)
        return task


def board_of(configuration: Configuration, actor: str = "user") -> Board:
    refuse_sqlite(configuration.db)
    return Board(configuration.db, str(configuration.project), actor)


def outside_actor(configuration: Configuration, asked: str | None, default: str) -> str:
    """For commands and MCP clients. One that was started as a bee stays that bee."""
    given = configuration.environ.get("BD_ACTOR", "").strip()
    if is_bee(given) and asked and actor_named(asked) != actor_named(given):
        raise HiveError(f"BD_ACTOR is {given}, and a bee cannot act as another. Leave the actor out.")
    return asked or given or default


def _unfinished(rows: Rows, id: str) -> Task:
    task = rows.get(id)
    if task.is_finished:
        raise HiveError(f"{task.id} is {task.status}. Reopen it first.")
    return task


def _check_lease(lease: float | None) -> None:
    if lease is not None and not (isinstance(lease, int | float) and 0 < lease <= MAX_LEASE):
        raise HiveError(f"A lease is a number of seconds above 0, up to a year, not {lease!r}.")


def _extend(rows: Rows, task: Task, lease: float | None) -> None:
    """It is a sign of life and not of progress, so it leaves `updated_at` and the history alone."""
    editing.set_ours(task.issue, lease_until=lease and stamp(rows.now + lease))
    rows.save(task.issue, as_line(task.issue))


def _set_aside(rows: Rows, task: Task, status: str, event: str, reason: str) -> None:
    editing.set_status(rows, task.issue, status, None)
    if reason:
        editing.add_comment(rows, task.issue, f"{event.capitalize()}: {reason}")
    rows.change(task.issue, event, one_line(str(reason or "")))
