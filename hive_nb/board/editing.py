"""Changes to one task's beads object, which the board's verbs are made of."""

from __future__ import annotations

import hashlib
import re
from datetime import date, datetime
from itertools import count
from pathlib import PurePath
from typing import Any
from uuid import uuid4

from hive_nb.board import beads, graph
from hive_nb.board.beads import OURS, PARENT, Issue, stamp
from hive_nb.board.rows import UNFINISHED, Rows
from hive_nb.errors import HiveError
from hive_nb.text import counted, did_you_mean, printable

FIELDS = (
    *("title", "description", "design", "acceptance_criteria", "notes", "type", "priority", "labels", "metadata"),
    *("estimated_minutes", "due_at", "defer_until", "external_ref"),
)
_PRIORITY_WORDS = {"critical": 0, "high": 1, "medium": 2, "low": 3, "backlog": 4}
_ID_LETTERS = "0123456789abcdefghijklmnopqrstuvwxyz"
_MAX_ID_DEPTH = 3  # As in beads.


def new_id(rows: Rows, title: str, parent: str | None) -> str:
    """It follows from the title, so the same steps give the same ids. That of a deleted task is not used again."""
    if parent and parent.count(".") < _MAX_ID_DEPTH and len(parent) < beads.MAX_ID - 10:
        [(last,)] = rows.query(
            "SELECT max(CAST(substr(task, length(:id) + 2, 9) AS INT)) FROM history "
            "WHERE project = :project AND task > :id || '.' AND task < :id || '/'",
            id=parent,
        )
        candidates = (f"{parent}.{number}" for number in count((last or 0) + 1))
    else:
        prefix = _prefix(rows)
        [(tasks_ever,)] = rows.query("SELECT count(*) FROM (SELECT 1 FROM tasks WHERE project = :project LIMIT 200)")
        seeds = (f"{attempt if attempt < 20 else uuid4()}\0{title!a}" for attempt in count())
        digests = (hashlib.sha256(seed.encode()).digest()[: 4 if tasks_ever < 200 else 6] for seed in seeds)
        candidates = (f"{prefix}-{''.join(_ID_LETTERS[byte % 36] for byte in digest)}" for digest in digests)
    return next(id for id in candidates if not rows.events(id, 1) and not rows.dependents(id))


def set_fields(issue: Issue, fields: dict[str, Any]) -> None:
    """As beads does, this leaves empty fields out."""
    for name, given in fields.items():
        if name not in FIELDS:
            raise HiveError(f"A task has no field {name!r}.{did_you_mean(name, [*FIELDS, 'status', 'parent'])}")
        value = _cleaned(name, given)
        key = "issue_type" if name == "type" else name
        if value in (None, "", [], {}):
            issue.pop(key, None)
        else:
            issue[key] = value


def set_status(rows: Rows, issue: Issue, status: str, assignee: str | None) -> None:
    """Ends any lease and submission."""
    if status == "closed":
        children = f"t.id IN (SELECT task FROM links WHERE project = :project AND target = :id AND type = '{PARENT}')"
        if left := rows.select(f"{children} AND {UNFINISHED}", "t.id", id=issue["id"]):
            some = ", ".join(task.id for task in left[:5])
            raise HiveError(f"{issue['id']} has {counted(len(left), 'unfinished task')} ({some}). Finish those first.")
        issue["closed_at"] = stamp(rows.now)
    else:
        issue.pop("closed_at", None)
        issue.pop("close_reason", None)
    if status == "in_progress" and not issue.get("started_at"):
        issue["started_at"] = stamp(rows.now)
    issue["status"] = status
    if assignee:
        issue["assignee"] = assignee
    else:
        issue.pop("assignee", None)
    set_ours(issue, lease_until=None, submitted_at=None)


def set_ours(issue: Issue, **values: Any) -> None:
    ours = {name: value for name, value in {**(issue.pop(OURS, None) or {}), **values}.items() if value}
    if ours:
        issue[OURS] = ours


def add_comment(rows: Rows, issue: Issue, text: str) -> None:
    comment = {"id": str(uuid4()), "issue_id": issue["id"], "author": rows.actor, "text": text}
    issue["comments"] = [*(issue.get("comments") or ()), {**comment, "created_at": stamp(rows.now)}]
    issue["comment_count"] = len(issue["comments"])


def link(rows: Rows, issue: Issue, target: str, type: str) -> None:
    """Saves it too. Beads allows one link from a task to another, and a task has one parent."""
    id, links = issue["id"], issue.get("dependencies") or []
    if target == id:
        raise HiveError(f"That would make a cycle: {id} cannot depend on itself. Name another task.")
    present = [each["type"] for each in links if each["depends_on_id"] == target]
    if type in present:
        return
    new = {"issue_id": id, "depends_on_id": target, "type": type, "created_at": stamp(rows.now)}
    kept = [each for each in links if not type == each["type"] == PARENT and not _gives_way(each, target, type)]
    issue["dependencies"] = [*kept, {**new, "created_by": rows.actor, "metadata": "{}"}]
    rows.change(issue, "linked", f"{type} {target}")
    graph.refuse_cycle(rows, id, type, target)
    if others := [each["type"] for each in kept if each["depends_on_id"] == target]:
        raise HiveError(f"{id} is already linked to {target}, as {others[0]}. Remove that link first.")


def unlink(rows: Rows, issue: Issue, target: str) -> bool:
    """Saves it too. False if there was no such link."""
    links = issue.get("dependencies") or []
    kept = [each for each in links if each["depends_on_id"] != target]
    if len(kept) == len(links):
        return False
    issue["dependencies"] = kept
    if not kept:
        del issue["dependencies"]
    rows.change(issue, "unlinked", target)
    return True


def give_back_lapsed(rows: Rows) -> None:
    actor, rows.actor = rows.actor, "board"
    for task in rows.lapsed():
        set_status(rows, task.issue, "open", None)
        rows.change(task.issue, "lapsed", f"{task.assignee}'s lease ran out")
    rows.actor = actor


def _gives_way(old: Issue, target: str, type: str) -> bool:
    """A discovery that turns out to block its source is common, so a mere mention yields to a stronger link."""
    mentions = ("related", "relates-to", "discovered-from")
    return old["depends_on_id"] == target and old["type"] in mentions and type not in mentions


def _prefix(rows: Rows) -> str:
    """That of the first task, which may have come from beads, else the project's name."""
    first = rows.query("SELECT id FROM tasks WHERE +project = :project ORDER BY number LIMIT 1").fetchone()
    named = re.sub(r"[^a-z0-9]+", "-", PurePath(rows.project).name.lower())[:16].strip("-")
    return (first and first[0].split(".")[0].rpartition("-")[0][:40]) or named or "task"


def _cleaned(name: str, value: Any) -> Any:
    if name == "type":
        return beads.one_of(value, beads.TYPES, "type")
    if name == "priority":
        word = str(value).strip().lower()
        if word not in _PRIORITY_WORDS and not re.fullmatch("p?[0-4]", word):
            raise HiveError(f"A priority is 0 (highest) to 4, not {printable(repr(value))}.")
        return _PRIORITY_WORDS[word] if word in _PRIORITY_WORDS else int(word[-1])
    if name == "title" and isinstance(value, str):
        return " ".join(value.split())
    if name == "labels" and value is not None:
        labels = value.split(",") if isinstance(value, str) else value
        return list(dict.fromkeys(label for each in labels if (label := str(each).strip())))
    if name in ("due_at", "defer_until") and value:
        try:
            return stamp(datetime.fromisoformat(value.isoformat() if isinstance(value, date) else value).timestamp())
        except (ValueError, TypeError, OverflowError):
            raise HiveError(f"{name} must be a time such as 2030-01-31 or 2030-01-31T09:00, not {value!r}.") from None
    return value
