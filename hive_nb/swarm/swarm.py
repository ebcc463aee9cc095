"""A Queen and her bees as one Hive run, so that one cap, one view and one Stop cover them all."""

from __future__ import annotations

import textwrap
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb.board import reports
from hive_nb.board.board import board_of
from hive_nb.coding_clis.launch import CliLaunch
from hive_nb.engine.agent import Agent
from hive_nb.engine.roles import NO_MODEL, Role
from hive_nb.errors import HiveError
from hive_nb.swarm import procedures, tool_server
from hive_nb.swarm.branches import BRANCH
from hive_nb.swarm.colony import LEASE_SECONDS, Colony, folder_for
from hive_nb.swarm.conductor import Conductor
from hive_nb.swarm.duties import BeeDuties, Duties, QueenDuties
from hive_nb.swarm.plan import QUEEN, AgentPlan, Plan
from hive_nb.swarm.recruiting import cli_agent, hive_agent
from hive_nb.text import one_line
from hive_nb.threads import in_thread

if TYPE_CHECKING:
    from hive_nb.engine.result import Result
    from hive_nb.hive import Hive


class Swarm:
    def __init__(self, hive: Hive, plan: Plan, *, lease: float = LEASE_SECONDS) -> None:
        self._hive, self.plan, self._configuration = hive, plan, hive.configuration()
        self.board = board_of(self._configuration)
        folder, bees = folder_for(self._configuration.home, plan.root), tuple(bee.name for bee in plan.bees)
        self._colony = Colony(self.board, plan.root, folder, bees, lease=lease)

    def run(self, goal: str = "", *, epic: str | None = None, only: str | None = None, **options: Any) -> Result:
        """Work on a goal, an epic or the whole board. `only` runs that agent alone, beside the others' processes."""
        prompt, options = self.request(goal, epic=epic, only=only, **options)
        return self._hive.dispatch(prompt, **options)

    def request(
        self, goal: str = "", *, epic: str | None = None, only: str | None = None, **options: Any
    ) -> tuple[str, dict[str, Any]]:
        """For front ends: the prompt and options with which a Hive runs this swarm."""
        agents = [agent for agent in self.plan.agents if only in (None, agent.name)]
        if not agents:
            raise HiveError(f"This swarm has no {only}. It has {', '.join(agent.name for agent in self.plan.agents)}.")
        self.aim_at(goal, epic)
        driver = partial(self._lead, agents, only is not None)
        role = Role("swarm", "Leads a swarm.", "", (), read_only=False, model=NO_MODEL, driver=driver)
        approve = "auto" if self.plan.approval == "auto" else "ask"
        prompt = goal.strip() or f"Work on {self._colony.epic or 'the board'}."
        return prompt, options | {"role": role, "approve": approve, "variables": {}}

    def aim_at(self, goal: str = "", epic: str | None = None) -> None:
        """Check that a swarm can work here, and set what on. A new goal becomes an epic."""
        if self._configuration.settings.approve == "never":
            raise HiveError("A swarm changes files, and the approve setting is never. Set it to ask or auto.")
        if goal.strip() and epic:
            raise HiveError("Give a goal or --epic, not both: a goal becomes an epic of its own.")
        if goal.strip() and not self.plan.queen:
            raise HiveError("Only a Queen can plan a goal. Leave out --no-queen, or add and assign the tasks yourself.")
        self._colony.branches.require_repositories()
        self._colony.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if goal.strip():
            epic = self._colony.epic_for(self._hive.redactor()(goal.strip()))
        self._colony = replace(self._colony, epic=self.board.get(epic).id if epic else None)

    def folder_of(self, name: str) -> Path:
        return self._colony.worktree(name).folder

    def prepare(self, *names: str) -> list[str]:
        """Make the worktrees of agents that will work in terminals. Returns what to tell the user."""
        warnings = self._colony.branches.catch_up()
        for name in names:
            with self._colony.place_of(name):
                warnings += self._colony.move_in(name)
        return warnings

    def launch_of(self, agent: AgentPlan, *, conducted: bool = False, task_id: str | None = None) -> CliLaunch:
        return CliLaunch(
            agent.cli,
            self.folder_of(agent.name),
            agent.command,
            agent.model,
            self.plan.approval,
            self.plan.environment,
            {"hive": tool_server.command(self._colony, agent.name, conducted=conducted, task_id=task_id)},
            procedures.rules(self.plan.root, agent.role),
        )

    def opening_prompt(self, name: str, goal: str = "") -> str:
        if name != QUEEN:
            return f"You are {name}. Call next_task."
        bees = ", ".join(self._colony.bees) or "none"
        aim = f" Your epic is {self._colony.epic}." if self._colony.epic else f" The goal: {goal}" * bool(goal)
        return f"You are the Queen. Your bees: {bees}. Read the board, and decide what is due.{aim}"

    async def _lead(self, agents: list[AgentPlan], waits: bool, lead: Agent) -> None:
        colony = self._colony
        lead.run.redact.learn(self.plan.environment)
        lead.run.team.lanes, lead.run.approvals.auto_flag = len(agents), "--approval-mode auto"
        members: dict[str, Duties] = {
            agent.name: QueenDuties(colony) if agent.name == QUEEN else BeeDuties(colony, agent.name)
            for agent in agents
        }
        with ExitStack() as places:
            for name in members:
                places.enter_context(colony.place_of(name))
            for warning in await in_thread(colony.branches.catch_up):
                lead.notice(warning, "warning")
            for name in members:
                for warning in await in_thread(colony.move_in, name):
                    lead.notice(warning, "warning")
            conductor = Conductor(lead, colony, members, self._recruit)
            await conductor.conduct(waits=waits)
        summary, is_finished = await in_thread(self._summary)
        lead.say(summary)
        if conductor.undecided:
            left = one_line("; ".join(item.text for item in conductor.undecided), 300)
            raise HiveError(f"The Queen left this undecided: {left}. Decide it on the board, or run the swarm again.")
        if colony.epic and self.plan.queen and self.plan.bees and not is_finished:
            raise HiveError(f"{colony.epic} is unfinished, and no agent can go on. See the board, then run this again.")

    def _recruit(self, lead: Agent, turn_id: str, member: Duties, brief: str) -> Agent:
        plan = next(agent for agent in self.plan.agents if agent.name == member.name)
        brief = lead.run.redact(brief)
        if plan.cli != "hive":
            task_id = member.task_id if isinstance(member, BeeDuties) else None
            return cli_agent(lead, turn_id, plan, self.launch_of(plan, conducted=True, task_id=task_id), brief)
        at_home = self._configuration.moved_to(member.worktree.folder)
        return hive_agent(lead, turn_id, plan, member, at_home, brief)

    def _summary(self) -> tuple[str, bool]:
        colony = self._colony
        progress, _, details = reports.overview(self.board, colony.epic).partition("\n")
        lines = [progress, textwrap.indent(details, "    ")]  # Indented, Markdown shows it as it is.
        is_finished = colony.is_epic_finished()
        if is_finished:
            lines.insert(0, f"{colony.epic} is closed.")
        if ahead := colony.branches.ahead_of_user():
            where = "" if ahead[0].path == colony.root else f" in {', '.join(each.path.name for each in ahead)}"
            lines.append(f"Verified work is on the branch {BRANCH}. To take it, run `git merge {BRANCH}`{where}.")
        return "\n\n".join(filter(None, lines)), is_finished
