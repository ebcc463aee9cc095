"""Mounts an addon for each MCP server in the user's JSON. With no such file, nothing else is imported."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from hive_nb.errors import file_errors
from hive_nb.text import counted

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.addons.run_setup import RunSetup
    from hive_nb.configuration import Configuration
    from hive_nb.mcp_bridge.roster import Roster


class McpAddon:
    manifest: ClassVar = {"id": "mcp", "kind": "library", "description": "MCP servers as addons"}

    def initialize(self, host: AddonHost) -> None:
        self._hive, self._addons = host.hive, host.hive.addons
        host.extend("run", self._prepare)

    def health(self) -> dict[str, str]:
        configuration = self._hive.configuration()
        servers, faults = self._roster.update(configuration, _files(configuration))
        details = " ".join([f"{counted(len(servers), 'server')}.", *faults])
        return {"status": "degraded" if faults else "ok", "details": details}

    def shutdown(self) -> None:
        vars(self).pop("_roster", None)

    async def _prepare(self, setup: RunSetup) -> None:
        if (files := _files(setup.configuration)) or "_roster" in vars(self):
            await self._roster.offer(setup, files)

    @cached_property
    def _roster(self) -> Roster:
        from hive_nb.mcp_bridge.roster import Roster

        return Roster(self._addons)


def _files(configuration: Configuration) -> dict[Path, bytes]:
    """The user's own, then the project's: the very bytes that were trusted."""
    files = {}
    for file in (configuration.home / "mcp.json", configuration.home / ".mcp.json"):
        with file_errors("read", file), suppress(FileNotFoundError, NotADirectoryError):
            files[file] = file.read_bytes()
    if trusted := configuration.trusted_files.get(".mcp.json"):
        files[configuration.project / ".mcp.json"] = trusted
    return files
