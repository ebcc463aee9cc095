"""Mounts memory on a Hive."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost


class MemoryAddon:
    manifest: ClassVar = {"id": "memory", "description": "What Hive remembers between runs."}

    def initialize(self, host: AddonHost) -> None:
        self._host = host
