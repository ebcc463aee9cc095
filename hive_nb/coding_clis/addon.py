"""Offers each installed coding CLI as a role. Nothing else is imported until one is used."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from hive_nb.coding_clis.kinds import KINDS, MOST_TURNS

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.engine.agent import Agent


class CodingClisAddon:
    manifest: ClassVar = {"id": "coding-clis", "kind": "library", "description": "Coding CLIs as workers"}

    def initialize(self, host: AddonHost) -> None:
        # A relative entry would find the programs of the working folder, which may be a stranger's.
        folders = [folder for folder in os.get_exec_path() if folder.startswith("/")]
        self._found = [
            cli for cli, kind in KINDS.items() if any(os.access(f"{each}/{kind.program}", os.X_OK) for each in folders)
        ]
        for cli in self._found:
            host.add_role(
                cli,
                "",
                description=f"{KINDS[cli].title}, for work on files. Sees no variables. Only if the user asks for it.",
                tools=(),
                read_only=False,
                max_turns=MOST_TURNS,
                model=cli,
                driver=partial(_work, cli),
            )

    def health(self) -> dict[str, str]:
        return {"status": "ok", "details": f"Installed: {', '.join(self._found) or 'none'}."}


async def _work(cli: str, agent: Agent) -> None:
    from hive_nb.coding_clis.worker import work

    await work(cli, agent)
