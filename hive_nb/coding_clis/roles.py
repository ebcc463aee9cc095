"""A coding CLI as a role."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hive_nb.coding_clis.kinds import MOST_TURNS
from hive_nb.engine.roles import Role

if TYPE_CHECKING:
    from hive_nb.coding_clis.launch import CliLaunch
    from hive_nb.engine.agent import Agent


def cli_role(name: str, launch: CliLaunch) -> Role:
    """A role whose agents are that CLI, headless. It starts without asking."""

    async def driver(agent: Agent) -> None:
        from hive_nb.coding_clis.driving import drive

        await drive(agent, launch)

    model = f"{launch.cli}:{launch.model}" if launch.model else launch.cli
    return Role(name, launch.kind.title, launch.instructions, (), launch.read_only, MOST_TURNS, model, driver)
