"""The tools that a client sees: roots with commands, `multi`, and each addon's own."""

from __future__ import annotations

import json
from graphlib import CycleError, TopologicalSorter
from typing import Any

from anyio import to_thread

from hive_nb.engine.toolbox import LONGEST_RESULT
from hive_nb.engine.tools import Tool, ToolResult, parameters
from hive_nb.errors import HiveError, describe_failure
from hive_nb.hive import Hive
from hive_nb.server.commands import FLAG, OBJECT, TEXT, Commands, carry_out
from hive_nb.server.mcp import agents, board, knowledge, workbench
from hive_nb.server.mcp.client import Client
from hive_nb.text import clip, did_you_mean

MOST_OPERATIONS = 50
ROOTS: dict[str, tuple[str, Commands]] = {
    "memory": ("What is remembered about this project, shared with its notebooks.", knowledge.MEMORY),
    "kg": ("The graph of links between memories.", knowledge.KG),
    "session": ("Hand work over from one session to the next.", knowledge.SESSION),
    "board": ("The project's epics and tasks, shared with its notebooks and other agents.", board.BOARD),
    "preset": ("Roles for agents.", knowledge.PRESET),
    "agent": ("Agents that work in the background, each under a budget.", agents.AGENT),
    "events": ("What agents and tool calls have been doing.", agents.EVENTS),
    "fs": ("The project's files.", workbench.FS),
    "git": ("The project's repository. It has no network, so no push, pull or fetch.", workbench.GIT),
    "web": ("The public web.", workbench.WEB),
}
# hive-mcp nests these roots, as in the tool `swarm` with the command `agent spawn`.
_NESTED = {"memory": ("kg",), "swarm": ("agent", "preset"), "project": ("session", "kanban")}
_AGENTS_OWN = ("remember", "recall")  # `memory` does their work.


def listing(hive: Hive) -> list[Tool]:
    """Blocks. What the visibility gate leaves out can still be called."""
    settings = hive.configuration().settings
    core = {name: _as_tool(name, settings.approve == "never") for name in ROOTS} | {"multi": MULTI}
    if "memory" not in hive.addons.registry.attributes:
        del core["memory"], core["kg"]
    if "board" not in hive.addons.registry.attributes:
        del core["board"]
    added = [tool for name, tool in sorted(hive.added_tools().items()) if name not in (*ROOTS, "multi", *_AGENTS_OWN)]

    def is_listed(tool: Tool) -> bool:
        is_allowed = tool.read_only or not tool.added or settings.approve != "never"
        return is_allowed and tool.is_listed(settings.hidden_tools, settings.visible_tools)

    return [tool for tool in (*core.values(), *added) if is_listed(tool)]


async def call(client: Client, name: str, arguments: dict[str, Any]) -> ToolResult:
    """A failure comes back as a result."""
    try:
        value = await _routed(client, name, dict(arguments))
    except Exception as error:  # noqa: BLE001 (the client's model hears of it and goes on)
        return ToolResult(describe_failure(error), is_error=True)
    if isinstance(value, ToolResult):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return ToolResult(clip(text, LONGEST_RESULT))


async def _routed(client: Client, name: str, arguments: dict[str, Any]) -> Any:
    if name == "multi":
        if "tool" in arguments:
            arguments = {"operations": [{"tool": arguments.pop("tool"), "arguments": arguments}]}
        return await carry_out(MULTI, client, arguments)
    first, _, rest = str(arguments.get("command")).partition(" ")
    if first in _NESTED.get(name, ()):
        name, arguments["command"] = first, rest
    if name == "kanban" and name not in client.hive.addons.registry.tools:
        name = "board"
    if name not in ROOTS:
        return await _added(client, name, arguments)
    commands, word = ROOTS[name][1], str(arguments.pop("command", "help"))
    if word == "help":
        return _as_tool(name, is_read_only=False).description
    if word not in commands:
        raise HiveError(f"{name} has no command {word!r}.{did_you_mean(word, commands)} Use {', '.join(commands)}.")
    if not commands[word].read_only and client.hive.configuration().settings.approve == "never":
        raise HiveError(f"Refused: this server is read-only (--approve never), so it cannot use {name} {word}.")
    return await carry_out(commands[word], client, arguments)


async def _added(client: Client, name: str, arguments: dict[str, Any]) -> ToolResult:
    if name not in (known := await to_thread.run_sync(client.hive.added_tools)):
        raise HiveError(f"There is no tool {name!r}.{did_you_mean(name, [*ROOTS, 'multi', *known])}")
    return await workbench.call(client, name, arguments)


def _as_tool(name: str, is_read_only: bool) -> Tool:
    purpose, commands = ROOTS[name]
    offered = [command for command in commands.values() if command.read_only or not is_read_only]
    lines, properties = [f"{purpose} Commands:"], dict[str, Any]()
    for command in offered:
        own, required = command.parameters["properties"], command.parameters["required"]
        lines.append(
            f"{command.name}({', '.join(n if n in required else f'{n}?' for n in own)}): {command.description}"
        )
        properties |= own
    schema = parameters({"command": TEXT | {"enum": [*(command.name for command in offered), "help"]}}, properties)
    # An agent may be spawned on a read-only server, but it spends money, so no client should take it as harmless.
    harmless = name not in ("agent", "web") and all(command.read_only for command in offered)
    return Tool(name, "\n".join(lines), schema, call, read_only=harmless)


async def _multi(client: Client, operations: list[dict[str, Any]], dry_run: bool = False) -> Any:
    """One after another. An operation whose dependency failed is skipped, and the others still run."""
    if not 0 < len(operations) <= MOST_OPERATIONS:
        raise HiveError(f"Give 1 to {MOST_OPERATIONS} operations.")
    steps = {str(each.get("id", place)): dict(each) for place, each in enumerate(operations, 1)}
    needs = {id: step.pop("depends_on", None) or [] for id, step in steps.items()}
    if len(steps) < len(operations):
        raise HiveError("Two operations have the same id. Give each its own.")
    for id, step in steps.items():
        if not isinstance(step.get("tool"), str) or step["tool"] == "multi":
            raise HiveError(f"The operation {id} must name a tool other than multi.")
        if not isinstance(step.get("arguments", {}), dict):
            raise HiveError(f"arguments of the operation {id} must be an object.")
        if not isinstance(needs[id], list) or not steps.keys() >= set(map(str, needs[id])):
            raise HiveError(f"depends_on of the operation {id} must list ids of other operations.")
    sorter = TopologicalSorter[str](dict.fromkeys(steps, ()))
    for id, earlier in needs.items():
        sorter.add(id, *map(str, earlier))
    try:
        order = list(sorter.static_order())
    except CycleError as error:
        raise HiveError(f"These operations wait for each other: {', '.join(error.args[1][1:])}.") from None
    if dry_run:
        return {"order": order}
    results: dict[str, ToolResult] = {}
    for id in order:
        step = steps[id]
        if failed := [str(earlier) for earlier in needs[id] if results[str(earlier)].is_error]:
            results[id] = ToolResult(f"Skipped, because {', '.join(failed)} failed.", is_error=True)
        else:
            flat = {key: value for key, value in step.items() if key not in ("id", "tool", "arguments")}
            results[id] = await call(client, step["tool"], flat | step.get("arguments", {}))
    room = LONGEST_RESULT // len(results)
    report = [{"id": id, "success": not each.is_error, "result": clip(each.text, room)} for id, each in results.items()]
    images = tuple(image for each in results.values() for image in each.images)
    return ToolResult(json.dumps(report, ensure_ascii=False), any(each.is_error for each in results.values()), images)


MULTI = Tool(
    "multi",
    "Several calls in one, in the order of their dependencies. An operation is {id, tool, command, ...its arguments, "
    "depends_on?: [ids]}. Put an argument named id or tool inside `arguments`. dry_run only checks the order.",
    parameters({"operations": {"type": "array", "items": OBJECT}}, {"dry_run": FLAG}),
    _multi,
)
