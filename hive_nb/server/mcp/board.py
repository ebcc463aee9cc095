"""The root `board`, which also answers to hive-mcp's `kanban` with its names for arguments and statuses."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from hive_nb.board import reports
from hive_nb.board.board import DEFAULT_LEASE, Board, board_of, outside_actor
from hive_nb.board.task import Task
from hive_nb.errors import HiveError
from hive_nb.server.commands import COUNT, TEXT, TEXTS, Commands

if TYPE_CHECKING:
    from hive_nb.server.mcp.client import Client

BOARD = Commands()
_STATUSES = {"todo": "open", "inprogress": "in_progress", "inreview": "submitted", "done": "closed"}
_ID = {"task_id": TEXT}
_ACTOR = TEXT | {"description": "Your name, if several agents share this server"}
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("description", "design", "acceptance_criteria", "type", "parent"), TEXT),
    "priority": {"description": "0 (most urgent) to 4, or high, medium or low", "anyOf": [{"type": "integer"}, TEXT]},
    "after": TEXTS | {"description": "The tasks that must be finished first"},
    "labels": TEXTS,
}


def _board(client: Client, actor: str | None = None) -> Board:
    """Each server process is an actor of its own, or two clients would both hold the task that one claimed."""
    if "board" not in client.hive.addons.registry.attributes:
        raise HiveError("The board addon is off. Switch it on in the settings.")
    configuration = client.hive.configuration()
    return board_of(configuration, outside_actor(configuration, actor, f"client-{os.getpid()}"))


def _masked(client: Client, value: Any) -> Any:
    return client.hive.redactor().nested(value)


def _brief(task: Task) -> dict[str, Any]:
    names = ("id", "title", "status", "stage", "priority", "type", "assignee", "parent", "after", "lease_until")
    return {name: value for name in names if (value := getattr(task, name)) not in (None, [])}


@BOARD.add("status", under=TEXT, read_only=True)
def status(client: Client, under: str | None = None) -> Any:
    """Progress, the critical path, who has what, and what needs attention."""
    board = _board(client)
    return "\n".join([reports.overview(board, under), *reports.health(board)])


@BOARD.add("list", status=TEXT, query=TEXT, under=TEXT, limit=COUNT, read_only=True)
def tasks(client: Client, status: str = "", query: str = "", under: str | None = None, limit: int = 100) -> Any:
    """The unfinished tasks, or those with a status."""
    status = _STATUSES.get(status, status)
    found = _board(client).tasks(status=status, unfinished=not status, text=query, under=under, limit=limit)
    return [*map(_brief, found)]


@BOARD.add("ready", under=TEXT, limit=COUNT, read_only=True)
def ready(client: Client, under: str | None = None, limit: int = 100) -> Any:
    """What can be started now, most urgent first."""
    return [*map(_brief, _board(client).ready_tasks(under=under, limit=limit))]


@BOARD.add("get", _ID, read_only=True)
def get(client: Client, task_id: str) -> Any:
    """One task, with its links and comments."""
    return _board(client).get(task_id).issue


@BOARD.add("create", {"title": TEXT}, **_FIELDS)
def create(client: Client, **fields: Any) -> Any:
    """Add a task, or with type epic a parent for others."""
    board = _board(client)
    return _brief(board.get(board.add(**_masked(client, fields))))


@BOARD.add("update", _ID, new_status=TEXT, title=TEXT, assignee=TEXT, actor=_ACTOR, **_FIELDS)
def update(client: Client, task_id: str, new_status: str = "", actor: str | None = None, **fields: Any) -> Any:
    """Change a task. new_status: open, in_progress, blocked, deferred, closed."""
    board = _board(client, actor)
    task_id = board.get(task_id).id
    board.update(task_id, status=_STATUSES.get(new_status, new_status), **_masked(client, fields))
    return _brief(board.get(task_id))


@BOARD.add("claim", task_id=TEXT, lease_seconds=COUNT, actor=_ACTOR)
def claim(client: Client, task_id: str | None = None, lease_seconds: float = DEFAULT_LEASE, **who: str) -> Any:
    """Take a task, or the next ready one, for an hour. Claim it again to keep it longer."""
    task = _board(client, **who).claim(task_id, lease=lease_seconds)
    return task.issue if task else "There is nothing to claim."


def _with_text(name: str, purpose: str) -> None:
    def handler(client: Client, task_id: str, text: str = "", **who: str) -> Any:
        board = _board(client, **who)
        getattr(board, name)(task_id, _masked(client, text))
        return _brief(board.get(task_id))

    handler.__doc__ = purpose
    BOARD.add(name, _ID, text=TEXT, actor=_ACTOR)(handler)


_with_text("comment", "Add a comment.")
_with_text("submit", "Say, with evidence, that the task you hold is done. It then awaits verification.")
_with_text("release", "Give a task up.")
_with_text("close", "Close a task, saying why.")


@BOARD.add("report", {"title": TEXT}, description=TEXT, task_id=TEXT, actor=_ACTOR)
def report(client: Client, title: str, description: str = "", task_id: str | None = None, **who: str) -> Any:
    """File something found while working on task_id, as a related task."""
    board = _board(client, **who)
    return _brief(board.get(board.report(_masked(client, title), _masked(client, description), task_id)))


@BOARD.add("delete", _ID)
def delete(client: Client, task_id: str) -> Any:
    """Remove a task, and the links to it."""
    _board(client).delete(task_id)
    return {"deleted": task_id}
