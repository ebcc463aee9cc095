"""Adding tasks, changing them and linking them."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from hive_nb.board import beads, editing
from hive_nb.board.beads import PARENT
from hive_nb.board.reading import Reading, actor_named, is_bee
from hive_nb.board.rows import UNFINISHED, Rows
from hive_nb.board.task import Task
from hive_nb.errors import HiveError
from hive_nb.text import one_line


class Planning(Reading):
    def add(
        self,
        title: str,
        *,
        type: str = "task",
        priority: int | str = 2,
        parent: str | None = None,
        after: str | Iterable[str] | None = (),
        **fields: Any,
    ) -> str:
        """Returns its id. `after` names the tasks that block it. The other fields are those of `update`."""
        with self.managing("add tasks", "Report what you found instead.") as rows:
            blockers = after.replace(",", " ").split() if isinstance(after, str) else after or ()
            links = [(rows.get(id).id, "blocks") for id in blockers]
            return _create(rows, title, rows.resolve(parent), links, {"type": type, "priority": priority, **fields})

    def report(self, title: str, description: str = "", source: str | None = None) -> str:
        """A discovery made while working on `source`. Anyone may report one."""
        with self.rows(write=True) as rows:
            fields = {"type": "task", "priority": 2, "description": description, "labels": ["discovered"]}
            id = _create(rows, title, None, [], fields)
            if source:
                _depend(rows, id, rows.get(source).id, "relates-to")
            return id

    def update(self, id: str, **fields: Any) -> None:
        """Sets title, description, design, acceptance_criteria, notes, type, priority, labels, metadata,
        estimated_minutes, due_at, defer_until, external_ref, status, assignee or parent. None clears a field."""
        with self.managing("change tasks", "Comment on it instead.") as rows:
            task = rows.get(id)
            issue = copy.deepcopy(task.issue)
            if "parent" in fields and (parent := rows.resolve(fields.pop("parent"))) != task.parent:
                if parent:
                    editing.link(rows, issue, parent, PARENT)
                else:
                    editing.unlink(rows, issue, task.parent or "")
            before = copy.deepcopy(issue)
            status = beads.one_of(fields.pop("status"), beads.STATUSES, "status") if "status" in fields else None
            # Reopened work belongs to nobody, or its last bee would have two tasks.
            assignee = None if status == "open" != task.status else task.assignee
            assignee = actor_named(named) if (named := fields.pop("assignee", assignee)) else None
            if assignee != task.assignee and status is None and task.status == "in_progress":
                status = "open"
            if (status := status or task.status) != task.status or assignee != task.assignee:
                if status not in beads.FINISHED:
                    refuse_second_task(rows, assignee, task)
                editing.set_status(rows, issue, status, assignee)
            editing.set_fields(issue, fields)
            changed = [name for name in {**before, **issue} if before.get(name) != issue.get(name)]
            if changed:
                shown = (name for name in changed if name not in (beads.OURS, "started_at", "closed_at"))
                detail = "; ".join(f"{name}: {_brief(before.get(name))} → {_brief(issue.get(name))}" for name in shown)
                rows.change(issue, "updated", detail)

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


def in_hand(rows: Rows, actor: str) -> list[Task]:
    """What the actor has been given or has claimed, and has not yet handed in."""
    condition = f"t.assignee = :actor AND {UNFINISHED} AND NOT t.is_submitted"
    return rows.select(condition, "t.status != 'in_progress', t.priority, t.number", actor=actor)


def refuse_second_task(rows: Rows, assignee: str | None, task: Task) -> None:
    if not assignee or not is_bee(assignee):
        return
    if task.type == "epic":
        raise HiveError(f"{task.id} is an epic. Give {assignee} one of its tasks.")
    if others := [other.id for other in in_hand(rows, assignee) if other.id != task.id]:
        raise HiveError(f"{assignee} already has {others[0]}, and a bee has one task at a time. Finish or release it.")


def _create(rows: Rows, title: str, parent: str | None, links: list[tuple[str, str]], fields: dict[str, Any]) -> str:
    id = editing.new_id(rows, title, parent)
    issue = {"_type": "issue", "id": id, "title": title, "status": "open"}
    editing.set_fields(issue, {"title": title, **fields})
    issue |= {"created_at": beads.stamp(rows.now), "created_by": rows.actor}
    rows.change(issue, "created", issue.get("title", ""))
    for target, type in [(parent, PARENT), *links] if parent else links:
        editing.link(rows, issue, target, type)
    return id


def _depend(rows: Rows, id: str, on: str, type: str) -> None:
    editing.link(rows, rows.get(id).issue, on, type)
    other = rows.get(on)
    if type == "relates-to" and id not in dict(other.dependencies):  # Beads stores this one both ways.
        editing.link(rows, other.issue, id, type)


def _brief(value: object) -> str:
    return "nothing" if value is None else one_line(str(value), 80)
