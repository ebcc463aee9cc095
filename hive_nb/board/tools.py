"""What the `board` role's tools do. The user is told of each change, and no agent can delete a task."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from hive_nb.board import reports
from hive_nb.board.board import Board, board_of
from hive_nb.engine.tools import ToolError
from hive_nb.threads import in_thread

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

MOST_LINES = 100


async def read(agent: Agent, view: str, id: str | None = None, text: str = "") -> str:
    return await in_thread(_read, _board(agent), view, id or None, text)


async def change(agent: Agent, **arguments: Any) -> str:
    # Models fill in the arguments that they do not need, and that must not clear a field.
    given = {name: value for name, value in agent.run.redact.nested(arguments).items() if value not in ("", [])}
    done = await in_thread(partial(_change, _board(agent), **given))
    agent.notice(f"Board: {done}")
    return done


def _board(agent: Agent) -> Board:
    return board_of(agent.run.host.configuration, "agent")  # type: ignore[attr-defined]


def _read(board: Board, view: str, id: str | None, text: str) -> str:
    match view:
        case "overview":
            return reports.overview(board, id)
        case "show":
            return reports.details(board, _needed(id, view))
        case "health":
            lines = reports.health(board)
        case "history":
            lines = [" ".join(event[1:]) for event in board.events(id, limit=MOST_LINES)]
        case "ready":
            lines = reports.listing(board.ready_tasks(under=id)).splitlines()
        case "path":
            lines = reports.listing(board.critical_tasks(under=id)).splitlines()
        case _:
            tasks = sorted(board.tasks(under=id, text=text), key=lambda task: task.is_finished)
            lines = reports.listing(tasks).splitlines()
    more = [f"And {len(lines) - MOST_LINES:,} more."] if len(lines) > MOST_LINES else []
    return "\n".join(lines[:MOST_LINES] + more) or "Nothing."


def _change(board: Board, action: str, id: str | None = None, text: str = "", **fields: Any) -> str:
    if action == "add":
        id, is_new = board.ensure(fields.pop("title", ""), **{"description": text, **fields})
        return f"{'Added' if is_new else 'Already there:'} {reports.listing([board.get(id)])}"
    id = board.get(_needed(id, action)).id
    if action == "update":
        board.update(id, **fields)
    if action == "close":
        board.verify(id, text)
    elif text or action == "comment":
        board.comment(id, text)
    verb = {"update": "Updated", "comment": "Commented on", "close": "Closed"}[action]
    return f"{verb} {reports.listing([board.get(id)])}"


def _needed(id: str | None, action: str) -> str:
    if not id:
        raise ToolError(f"{action} needs the task's id.")
    return id
