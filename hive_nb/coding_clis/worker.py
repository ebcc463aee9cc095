"""A coding CLI in an ordinary run: as a coordinator's worker, or with `--role`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hive_nb.coding_clis.driving import assembly_of, drive
from hive_nb.coding_clis.kinds import KINDS
from hive_nb.coding_clis.launch import CliLaunch
from hive_nb.engine.approvals import Approval

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent


async def work(cli: str, agent: Agent) -> None:
    assembly, kind, approvals = assembly_of(agent), KINDS[cli], agent.run.approvals
    configuration, options = assembly.configuration, {} if agent.parent else assembly.options
    model = agent.requested_model or options.get("model") or assembly.settings.role_models.get(cli, "")
    environment = {name: value for name, value in configuration.environ.items() if name.startswith(kind.variables)}
    launch = CliLaunch(
        cli,
        configuration.cwd,
        model=model.removeprefix(f"{cli}:").removeprefix(f"{kind.provider}:"),
        approval="auto" if approvals.mode == "auto" else "manual",
        environment=environment,
        instructions=options.get("system", ""),
    )
    if approvals.mode != "never":
        is_home = Path.home().resolve().is_relative_to(launch.cwd)
        rights = "read-only" if agent.read_only else "where undo cannot reverse its edits"
        await approvals.require(
            Approval(cli, f"start {kind.title} in {launch.cwd}, {rights}", agent.task, contained=not is_home)
        )
    await drive(agent, launch)
