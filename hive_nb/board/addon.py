"""Mounts the board: `hive.board`, and the `board` role with its tools. An ordinary run pays for the role's one line."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from hive_nb.engine.tools import parameters

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.board.board import Board
    from hive_nb.engine.agent import Agent
    from hive_nb.hive import Hive

_PROMPT = """\
You keep the project's task board, with your tools. Read it before you change it, and change only what was asked. \
An epic groups tasks as their `parent`; `after` names the tasks that must be finished first. A task can be named by \
its id or its exact title, so one reply can add a whole plan, in order. Give each task a title that stands alone, and \
criteria by which it can be checked. Report what you found or changed, with the ids."""
_TEXT, _TEXTS = {"type": "string"}, {"type": "array", "items": {"type": "string"}}
_READING = parameters(
    {"view": _TEXT | {"enum": ["overview", "ready", "list", "path", "show", "history", "health"]}},
    {
        "id": _TEXT | {"description": "The task to show, or the epic to keep to"},
        "text": _TEXT | {"description": "For list: words to look for"},
    },
)
_WRITING = parameters(
    {"action": _TEXT | {"enum": ["add", "update", "comment", "close"]}},
    {
        "id": _TEXT,
        "text": _TEXT | {"description": "The comment, or the reason for closing"},
        **dict.fromkeys(("title", "description", "acceptance_criteria", "parent", "assignee"), _TEXT),
        "type": _TEXT | {"enum": ["task", "bug", "feature", "epic", "chore"]},
        "priority": {"type": "integer", "minimum": 0, "maximum": 4, "description": "0 is the most urgent"},
        "status": _TEXT | {"enum": ["open", "in_progress", "blocked", "deferred"]},
        "after": _TEXTS,
        "labels": _TEXTS,
    },
)


class CurrentBoard:
    """The `Board` of the project that the settings and the working folder name now. docs/board.md is the manual."""

    def __init__(self, hive: Hive) -> None:
        self._hive = hive

    def _board(self) -> Board:
        from hive_nb.board.board import board_of

        return board_of(self._hive.configuration())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._board(), name)

    def __dir__(self) -> list[str]:
        return dir(self._board())

    def __repr__(self) -> str:
        return repr(self._board())

    def _repr_html_(self) -> str:
        from hive_nb.board import reports, view

        return view.page(reports.summarise(self._board()))


class BoardAddon:
    manifest: ClassVar = {"id": "board", "description": "The project's epics and tasks"}

    def initialize(self, host: AddonHost) -> None:
        host.expose("board", CurrentBoard(host.hive))
        tools = ["read_board", "change_board"]
        host.add_role("board", _PROMPT, description="Reads and changes the task board.", tools=tools, read_only=False)
        shared: dict[str, Any] = {"named_only": True, "with_agent": True}
        host.add_tool(read_board, parameters=_READING, read_only=True, repeatable=True, **shared)
        host.add_tool(change_board, parameters=_WRITING, **shared)


async def read_board(agent: Agent, **arguments: Any) -> str:
    """Read this project's task board. `path` is the critical path."""
    from hive_nb.board import tools

    return await tools.read(agent, **arguments)


async def change_board(agent: Agent, **arguments: Any) -> str:
    """Add a task, update its fields, comment on it or close it. All but add need the id."""
    from hive_nb.board import tools

    return await tools.change(agent, **arguments)
