"""Adding tasks, changing them and linking them."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from hive_nb.board import beads, editing
from hive_nb.board.beads import PARENT
from hive_nb.board.reading import Reading, actor_named, is_bee
from hive_nb.board.rows import UNFINISHED, WITHIN, Rows
from hive_nb.board.task import Task
from hive_nb.errors import HiveError
from hive_nb.text import one_line


class Planning(Reading):
    def add(self, title: str, **fields: Any) -> str:
        """Returns its id. The fields are those of `update`, with `after` for the tasks that block it."""
        return self.ensure(title, again=True, **fields)[0]

    def ensure(self, title: str, *, again: bool = False, **fields: Any) -> tuple[str, bool]:
        """As `add`, but an unfinished task of that title and parent stands for it, so that a cell can run again.

        Returns the id, and whether the task is new.
        """
        with self.managing("add tasks", "Report what you found instead.") as rows:
            parent = rows.resolve(fields.pop("parent", None))
            if not again and (twin := _twin(rows, title, parent)):
                return twin.id, False
            id = _create(rows, title, parent, {name: fields.pop(name) for name in editing.FIELDS if name in fields})
            if fields:
                _update(rows, rows.get(id), fields)
            return id, True

    def report(self, title: str, description: str = "", source: str | None = None) -> str:
        """A discovery made while working on `source`. Anyone may report one."""
        with self.rows(write=True) as rows:
            id = _create(rows, title, None, {"description": description, "labels": ["discovered"]})
            if source:
                _depend(rows, id, rows.get(source).id, "relates-to")
            return id

    def update(self, id: str, **fields: Any) -> None:
        """Sets title, description, design, acceptance_criteria, notes, type, priority, labels, metadata,
        estimated_minutes, due_at, defer_until, external_ref, status, assignee or parent. None clears a field.

        `after` adds tasks that block it.
        """
        with self.managing("change tasks", "Comment on it instead.") as rows:
            _update(rows, rows.get(id), fields)

    def depend(self, id: str, on: str, type: str = "blocks") -> None:
        """`id` waits for `on`, or is only linked to it, by the type. A cycle is refused."""
        with self.managing("change dependencies", "Comment on the task instead.") as rows:
            _depend(rows, rows.get(id).id, rows.get(on).id, beads.one_of(type, beads.LINK_TYPES, "dependency type"))

    def undepend(self, id: str, on: str) -> None:
        with self.managing("change dependencies", "Comment on the task instead.") as rows:
            task = rows.get(id)
            links = dict(task.dependencies)
            on = on if on in links else rows.get(on).id
            if not editing.unlink(rows, task.issue, on):
                raise HiveError(f"{task.id} does not depend on {on}. Name the waiting task first.")
            if links[on] == "relates-to" and (other := rows.find(on)) and (task.id, "relates-to") in other.dependencies:
                editing.unlink(rows, other.issue, task.id)

    def comment(self, id: str, text: str) -> None:
        with self.rows(write=True) as rows:
            issue = rows.get(id).issue
            editing.add_comment(rows, issue, needed(text, "A comment needs some text."))
            rows.change(issue, "commented", one_line(text))

    def delete(self, id: str) -> None:
        """With the links to it. Its history stays."""
        with self.managing("delete tasks", "Comment on it instead.") as rows:
            task = rows.get(id)
            if children := [child for child in rows.dependents(task.id, PARENT) if child != task.id]:
                raise HiveError(f"{task.id} has children ({', '.join(children[:5])}). Delete or move those first.")
            for dependent in rows.several(rows.dependents(task.id)):
                editing.unlink(rows, dependent.issue, task.id)
            rows.remove(task)

    def managing(self, action: str, instead: str = "Ask the queen.") -> AbstractContextManager[Rows]:
        if is_bee(self.actor):
            raise HiveError(f"{self.actor} is a bee, and bees may not {action}. {instead}")
        return self.rows(write=True)


def needed(text: str, complaint: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise HiveError(complaint)
    return text.strip()


def in_hand(rows: Rows, actor: str, within: str | None = None) -> list[Task]:
    """What the actor has been given or has claimed, and has not yet handed in."""
    condition = f"t.assignee = :actor AND {UNFINISHED} AND NOT t.is_submitted AND {WITHIN}"
    return rows.select(condition, "t.status != 'in_progress', t.priority, t.number", actor=actor, within=within)


def refuse_second_task(rows: Rows, assignee: str | None, task: Task) -> None:
    if not assignee or not is_bee(assignee):
        return
    if task.type == "epic":
        raise HiveError(f"{task.id} is an epic. Give {assignee} one of its tasks.")
    if others := [other.id for other in in_hand(rows, assignee) if other.id != task.id]:
        raise HiveError(f"{assignee} already has {others[0]}, and a bee has one task at a time. Finish or release it.")


def _create(rows: Rows, title: str, parent: str | None, fields: dict[str, Any]) -> str:
    id = editing.new_id(rows, title, parent)
    issue = {"_type": "issue", "id": id, "title": title, "status": "open"}
    editing.set_fields(issue, {"title": title, "priority": 2, "type": "task", **fields})
    issue |= {"created_at": beads.stamp(rows.now), "created_by": rows.actor}
    rows.change(issue, "created", issue.get("title", ""))
    if parent:
        editing.link(rows, issue, parent, PARENT)
    return id


def _update(rows: Rows, task: Task, fields: dict[str, Any]) -> None:
    issue = task.issue
    if "parent" in fields and (parent := rows.resolve(fields.pop("parent"))) != task.parent:
        if parent:
            editing.link(rows, issue, parent, PARENT)
        else:
            editing.unlink(rows, issue, task.parent or "")
    after = fields.pop("after", None) or ()
    for blocker in filter(str.strip, after.split(",")) if isinstance(after, str) else after:
        editing.link(rows, issue, rows.get(blocker).id, "blocks")
    before = dict(issue)
    _move(rows, task, fields)
    editing.set_fields(issue, fields)
    if changed := [name for name in before | issue if before.get(name) != issue.get(name)]:
        shown = (name for name in changed if name not in (beads.OURS, "started_at", "closed_at"))
        detail = "; ".join(f"{name}: {_brief(before.get(name))} → {_brief(issue.get(name))}" for name in shown)
        rows.change(issue, "updated", detail)


def _move(rows: Rows, task: Task, fields: dict[str, Any]) -> None:
    """Takes the status and the assignee out of the fields, and sets them."""
    status = fields.pop("status", None)
    status = status and beads.one_of(status, (*beads.STATUSES, "submitted"), "status")
    # Reopened work belongs to nobody, or its last bee would have two tasks.
    named = fields.pop("assignee", None if status == "open" != task.status else task.assignee)
    assignee = actor_named(named) if named else None
    present = "submitted" if task.is_submitted else task.status
    status = status or ("open" if task.status == "in_progress" and assignee != task.assignee else present)
    if (status, assignee) == (present, task.assignee):
        return
    if status not in (*beads.FINISHED, "submitted"):
        refuse_second_task(rows, assignee, task)
    editing.set_status(rows, task.issue, "in_progress" if status == "submitted" else status, assignee)
    editing.set_ours(task.issue, submitted_at=status == "submitted" and beads.stamp(rows.now))


def _twin(rows: Rows, title: str, parent: str | None) -> Task | None:
    same = f"t.title = :title AND t.parent IS :parent AND {UNFINISHED}"
    return next(iter(rows.select(same, limit=1, title=" ".join(str(title).split()), parent=parent)), None)


def _depend(rows: Rows, id: str, on: str, type: str) -> None:
    editing.link(rows, rows.get(id).issue, on, type)
    other = rows.get(on)
    if type == "relates-to" and id not in dict(other.dependencies):  # Beads stores this one both ways.
        editing.link(rows, other.issue, id, type)


def _brief(value: object) -> str:
    return "nothing" if value is None else one_line(str(value), 80)
