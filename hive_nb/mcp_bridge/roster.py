"""Keeps the mounted servers in step with the JSON, and offers their tools to a run."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from hive_nb.errors import HiveError
from hive_nb.mcp_bridge.entries import read_entries
from hive_nb.mcp_bridge.server import McpServer
from hive_nb.mcp_bridge.translation import object_schema, valid_name
from hive_nb.text import clip, counted

if TYPE_CHECKING:
    from hive_nb.addons.addons import Addons
    from hive_nb.addons.run_setup import RunSetup
    from hive_nb.configuration import Configuration

MOST_TOOLS = 100  # OpenAI accepts 128 in all.
LONGEST_DESCRIPTION = 2000


class Roster:
    def __init__(self, addons: Addons) -> None:
        self._addons = addons
        self._servers: dict[str, McpServer] = {}
        self._updating = threading.Lock()

    def update(self, configuration: Configuration, files: Mapping[Path, bytes]) -> tuple[list[McpServer], list[str]]:
        """The servers in force, and the faults. One that the user unmounted stays so until its entry changes."""
        entries, faults = read_entries(files, configuration.environ)
        # Another project's servers are left to its runs.
        folders = (configuration.home, configuration.project)
        with self._updating:
            for name, server in list(self._servers.items()):
                if entries.get(name) != server.entry and (name in entries or server.entry.file.parent in folders):
                    del self._servers[name]
                    with suppress(HiveError):
                        self._addons.unmount(server.id)
            for name, entry in entries.items():
                if name not in self._servers:
                    self._servers[name] = server = McpServer(entry, configuration.environ)
                    if configuration.settings.addon_settings.get(server.id, {}).get("enabled", True):
                        self._addons.mount(server)
            return [self._servers[name] for name in entries if self._servers[name].is_mounted], faults

    async def offer(self, setup: RunSetup, files: Mapping[Path, bytes]) -> None:
        servers, faults = await to_thread.run_sync(self.update, setup.configuration, files, abandon_on_cancel=True)
        async with anyio.create_task_group() as together:
            for server in servers:
                together.start_soon(server.prepare)
        room = MOST_TOOLS
        for server in servers:
            if problem := server.problem():
                faults.append(f"The MCP server {server.entry.name} is not ready: {problem}")
            room -= _add_tools(setup, server, room, faults)
        for fault in faults:
            setup.notice(fault, "warning")


def _add_tools(setup: RunSetup, server: McpServer, room: int, faults: list[str]) -> int:
    entry = server.entry
    wanted = [tool for tool in server.tools or () if _covers(entry.tools, tool.name)]
    if len(wanted) > room:
        faults.append(
            f"Left out {counted(len(wanted) - room, 'tool')} of the MCP server {entry.name}: a run takes "
            f'{MOST_TOOLS}. List those you need under "tools" in {entry.file}.'
        )
    for tool in wanted[:room]:
        try:
            setup.add_tool(
                partial(server.call, tool.name),
                name=valid_name(f"mcp__{entry.name}__{tool.name}"),
                description=clip(tool.description or tool.name, LONGEST_DESCRIPTION),
                parameters=object_schema(tool.input_schema),
                # A server's own hints are not taken: only the user can vouch for it.
                read_only=_covers(entry.read_only, tool.name),
                needs_approval=not _covers(entry.auto_approve, tool.name),
                with_agent=True,
                self_timed=True,
            )
        except HiveError as error:
            faults.append(f"A tool of the MCP server {entry.name} was left out. {error}")
    return len(wanted[:room])


def _covers(choice: bool | list[str], tool: str) -> bool:
    return choice if isinstance(choice, bool) else tool in choice
