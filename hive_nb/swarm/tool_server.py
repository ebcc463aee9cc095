"""The swarm's tools for a coding CLI: an MCP server on standard input and output, bound to one agent."""

from __future__ import annotations

import json
import os
import sys
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Any

import anyio

from hive_nb.board.board import Board
from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.swarm.colony import Colony
from hive_nb.swarm.duties import BeeDuties, Duties, Duty, QueenDuties
from hive_nb.swarm.plan import QUEEN
from hive_nb.threads import in_thread


def command(colony: Colony, name: str, *, conducted: bool, task_id: str | None = None) -> list[str]:
    places = {"database": colony.board.database, "root": colony.root, "folder": colony.folder}
    facts = {"project": colony.board.project, "bees": colony.bees, "epic": colony.epic, "lease": colony.lease}
    agent = {"name": name, "conducted": conducted, "task_id": task_id}
    # With -P, a module that a bee wrote in its worktree is not imported in place of ours.
    return [sys.executable, "-P", "-m", __name__, json.dumps(places | facts | agent, default=str)]


def main() -> None:
    given = json.loads(sys.argv[1])
    board, name = Board(given["database"], given["project"]), given["name"]
    colony = Colony(
        board, Path(given["root"]), Path(given["folder"]), tuple(given["bees"]), given["epic"], given["lease"]
    )
    duties: Duties
    if name == QUEEN:
        duties = QueenDuties(colony)
    else:
        duties = BeeDuties(colony, name)
        duties.task_id = given["task_id"]
    try:
        # A conductor has the agent's place, and renews its lease.
        with nullcontext() if given["conducted"] else colony.place_of(name):
            anyio.run(_serve, duties, given["conducted"])
    except HiveError as error:
        sys.exit(str(error))


async def _serve(duties: Duties, conducted: bool) -> None:
    from mcp.server import MCPServer

    server = MCPServer("hive", log_level="ERROR")
    for duty in duties.tools(conducted=conducted):
        server.add_tool(_explaining(duty), structured_output=False)
    async with anyio.create_task_group() as beside:
        if isinstance(duties, BeeDuties) and not conducted:
            beside.start_soon(_keep_lease, duties)
        await server.run_stdio_async()
        beside.cancel_scope.cancel()


async def _keep_lease(bee: BeeDuties) -> None:
    while True:
        await anyio.sleep(bee.colony.lease / 4)
        await in_thread(bee.holds_task)


def _explaining(duty: Duty) -> Duty:
    """The MCP library hides the text of any error but its own."""
    from mcp.server.mcpserver.exceptions import ToolError

    redact = Redactor()
    redact.learn(os.environ)  # A CLI can read its own key, and what it says here goes on the board and into commits.

    @wraps(duty)
    async def tool(**arguments: Any) -> str:
        try:
            return redact(await duty(**redact.nested(arguments)))
        except HiveError as error:
            raise ToolError(str(error)) from None

    return tool


if __name__ == "__main__":
    main()
