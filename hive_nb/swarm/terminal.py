"""Agents in terminals of their own: what each one runs, and the extension point that shows them."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hive_nb.coding_clis.launch import child_environment, interactive_command
from hive_nb.errors import HiveError, describe_failure
from hive_nb.portal import settled
from hive_nb.swarm import tmux
from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.text import one_line

if TYPE_CHECKING:
    from hive_nb.hive import Hive
    from hive_nb.swarm.swarm import Swarm

POINT = "swarm:terminal"


@dataclass(frozen=True)
class Pane:
    name: str
    title: str
    folder: Path
    command: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    """All of it, keys included."""


@dataclass(frozen=True)
class Layout:
    session: str
    panes: Sequence[Pane]
    socket: str = ""


def pane_for(hive: Hive, swarm: Swarm, plan: Plan, agent: AgentPlan, goal: str, epic: str) -> Pane:
    """It has no side effect: the folder may not exist yet."""
    title = " ".join(filter(None, (agent.name, f"({agent.cli})", agent.model)))
    if agent.cli == "hive":
        job = {"root": str(plan.root), "session": plan.session, "approval": plan.approval, "only": agent.name}
        team = [asdict(each) for each in plan.agents]
        # Without -P, a file in the worktree could take the place of a module.
        command = [sys.executable, "-P", "-m", "hive_nb.swarm.pane", json.dumps(job | {"team": team}), epic, goal]
        environment = _hives_environment(hive, plan)
    else:
        launch = swarm.launch_of(agent)
        command = interactive_command(launch, swarm.opening_prompt(agent.name, goal))
        environment = child_environment(launch)
    return Pane(agent.name, title, swarm.folder_of(agent.name), command, environment)


def _hives_environment(hive: Hive, plan: Plan) -> dict[str, str]:
    """The settings in force, wherever they came from. Each process has its own cap, so the budget is shared out."""
    configuration = hive.configuration(plan.root)
    share = configuration.settings.budget / sum(agent.cli == "hive" for agent in plan.agents)
    places = {"home": str(configuration.home), "db": str(configuration.db), "project": str(configuration.project)}
    settings = {name: getattr(configuration.settings, name) for name in configuration.given} | places
    return configuration.environ | {
        f"HIVE_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in (settings | {"budget": share}).items()
    }


def require(hive: Hive) -> None:
    if not hive.addons.registry.handlers.get(POINT):
        tmux.require()


def show(hive: Hive, layout: Layout) -> list[str]:
    """Start the panes. Returns the command that brings them before the user, if there is one."""
    if not (handlers := hive.addons.registry.handlers.get(POINT)):
        return tmux.open_session(layout)
    addon_id, handler = handlers[-1]
    try:
        return list(settled(handler(layout)) or ())
    except Exception as error:  # noqa: BLE001 (other people's code)
        reason = hive.redactor()(one_line(describe_failure(error), 400))
        raise HiveError(f"The terminal of the addon {addon_id} failed: {reason}") from None


def run_here(pane: Pane) -> None:
    """In the user's own terminal, where Ctrl-C is the CLI's to handle."""
    earlier = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.run(pane.command, cwd=pane.folder, env=pane.environment).returncode
    except OSError as error:
        raise HiveError(f"Cannot start {pane.command[0]}: {error.strerror}. Check the command.") from None
    finally:
        signal.signal(signal.SIGINT, earlier)
    if status:
        raise HiveError(f"{pane.command[0]} ended with status {status}.")
