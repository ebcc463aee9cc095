"""All that comes before a swarm's run: the plan, its preview, the checks, and panes for those who want them."""

from __future__ import annotations

import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb import project as projects
from hive_nb.coding_clis.kinds import KINDS
from hive_nb.coding_clis.launch import headless_command
from hive_nb.errors import HiveError
from hive_nb.providers.endpoint import shown
from hive_nb.swarm import backend, terminal
from hive_nb.swarm.colony import Colony, folder_for
from hive_nb.swarm.conf import read_conf
from hive_nb.swarm.flags import Request
from hive_nb.swarm.plan import QUEEN, AgentPlan
from hive_nb.swarm.planning import Planner
from hive_nb.swarm.repositories import find_repositories
from hive_nb.swarm.swarm import Swarm
from hive_nb.text import printable

if TYPE_CHECKING:
    from hive_nb.board.board import Board
    from hive_nb.hive import Hive


class Launch:
    """Making one reads the settings, and does nothing else."""

    def __init__(self, hive: Hive, root: Path, request: Request) -> None:
        self._hive, self.request, self._conf = hive, request, read_conf(root)
        self._configuration = hive.configuration(request.folder)
        planner, model = Planner(root, request, self._conf), self._configuration.settings.model
        self._as_written = planner.plan()
        self._needing_trust = sorted(planner.needing_trust)
        self.plan = backend.with_hives_models(self._as_written, model)
        self._backend = backend.hives_settings(self.plan, model)
        self.goal, self.epic = request.text, request.epic
        self._bees_elsewhere = planner.bee_names() if request.queen_only else ()
        self._team = self.plan

    @contextmanager
    def swarm(self) -> Iterator[Swarm]:
        """Start its run inside the block, where the project, budget, proxy and region are in force."""
        settings: dict[str, Any] = {"project": str(self._configuration.project), **self._backend}
        if self.request.budget is not None:
            settings["budget"] = self.request.budget
        with self._hive.overlaid(settings, self.plan.environment):
            yield Swarm(self._hive, self._team)

    @property
    def options(self) -> dict[str, Any]:
        """For the swarm's `run` or `request`, after the goal."""
        return {"epic": self.epic or None, "only": None if self._team is self.plan else QUEEN}

    def lead_bees_elsewhere(self, board: Board, *, even_if_absent: bool) -> None:
        """For `--queen-only`. With no bees to lead, a Queen whom nobody can talk to plans, verifies and ends."""
        root = self.plan.root
        colony = Colony(board, root, folder_for(self._configuration.home, root), self._bees_elsewhere)
        if bees := colony.bees if even_if_absent else colony.present_bees():
            self._team = replace(self.plan, agents=(*self.plan.agents, *map(AgentPlan, bees)))

    def describe(self) -> dict[str, Any]:
        """What would be started. It holds no key."""
        plan, variables = self.plan, self.plan.environment
        with self.swarm() as swarm:
            agents = []
            for agent, written in zip(plan.agents, self._as_written.agents, strict=True):
                if self.request.tmux:
                    command = list(terminal.pane_for(self._hive, swarm, plan, agent, self.goal, self.epic).command)
                else:
                    command = [] if agent.cli == "hive" else headless_command(swarm.launch_of(agent))
                usual = (agent.model or self._configuration.settings.model) if agent.cli == "hive" else ""
                identity = {"name": agent.name, "role": agent.role, "cli": agent.cli}
                place = {"command": command, "folder": str(swarm.folder_of(agent.name))}
                agents.append(identity | {"model": written.model or usual or None} | place)
            description: dict[str, Any] = self._hive.redactor().nested(
                {
                    "session": plan.session,
                    "root": str(plan.root),
                    "repositories": [str(path) for path in find_repositories(plan.root)],
                    "approval_mode": plan.approval,
                    "budget": self._hive.configuration(plan.root).settings.budget,
                    "tmux": self.request.tmux,
                    "base_url": shown(variables.get("ANTHROPIC_BASE_URL", "")) or None,
                    "aws_profile": variables.get("AWS_PROFILE"),
                    "aws_region": variables.get("AWS_REGION"),
                    "agents": agents,
                    "obstacles": self.obstacles(),
                }
            )
        return description

    def obstacles(self) -> list[str]:
        """What would stop it, as far as can be told without starting or contacting anything."""
        found, clis = [*self._distrust()], {agent.cli for agent in self.plan.agents}
        for agent in self.plan.agents:
            if agent.cli != "hive":
                kind = KINDS[agent.cli]
                if not shutil.which(program := (agent.command or [kind.program])[0]):
                    found.append(f"Cannot find the program {program}. Install {kind.title} with {kind.install}.")
        # Passing over these flags would send the work somewhere that the user did not choose.
        if (self.request.base_url or self.request.api_key) and "claude" not in clis and not self._backend:
            found.append(
                "--base-url and --api-key serve Claude Code and the models anthropic:NAME and custom:NAME, and no "
                "agent is one of those. For others, set the provider's own variables, such as OPENAI_BASE_URL."
            )
        if self.request.profile and "claude" not in clis:
            found.append("--profile serves Claude Code: add --cli claude. For Hive's agents, use --model bedrock:NAME.")
        return list(dict.fromkeys(found))

    def _distrust(self) -> Iterator[str]:
        root, content = self.plan.root, self._conf.content or b""
        if self._needing_trust and not projects.is_trusted(
            self._configuration.home, root, projects.SWARM_CONF, content
        ):
            how = "hive-nb trust (in a notebook, %hive_trust)"
            if projects.find_project(Path.cwd()) != root or self._configuration.project != root:
                how = f"HIVE_PROJECT={shlex.quote(str(root))} hive-nb trust"
            yield (
                f"{projects.SWARM_CONF} sets {' and '.join(self._needing_trust)}, which can start programs or "
                f"redirect your keys. Read it, then run {how}."
            )

    def check(self) -> None:
        if obstacles := self.obstacles():
            raise HiveError(obstacles[0])
        if self.request.tmux:
            terminal.require(self._hive)
        if address := self.plan.environment.get("ANTHROPIC_BASE_URL"):
            backend.check_proxy(address, self._configuration.environ)

    def panes(self) -> list[terminal.Pane]:
        """Makes the agents' worktrees."""
        with self.swarm() as swarm:
            swarm.aim_at(self.goal, self.epic or None)
            panes = [
                terminal.pane_for(self._hive, swarm, self.plan, agent, self.goal, self.epic)
                for agent in self.plan.agents
            ]
            for warning in swarm.prepare(*(pane.name for pane in panes)):
                print(printable(warning), file=sys.stderr)
        return panes
