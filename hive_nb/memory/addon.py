"""Mounts memory on a Hive. While no memory is stored, a run opens no file and imports no index."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from hive_nb.memory.memory import Memory
from hive_nb.memory.runs import RunMemory

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.addons.run_setup import RunSetup


class MemoryAddon:
    manifest: ClassVar = {"id": "memory", "description": "What Hive remembers between runs."}

    def initialize(self, host: AddonHost) -> None:
        memory = Memory(host)

        async def join(setup: RunSetup) -> None:
            RunMemory(host, memory, setup).join()

        host.reserve_tool("remember")
        host.reserve_tool("recall")
        host.expose("memory", memory)
        host.extend("run", join)
        host.extend("status", memory.status)
