"""What the agents of one run share, and the watch over them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Protocol

import anyio

from hive_nb.engine.agent import Agent
from hive_nb.engine.answers import AnswerFormat
from hive_nb.engine.approvals import Approvals
from hive_nb.engine.budget import Budget
from hive_nb.engine.events import Event, Heartbeat, TimedOut
from hive_nb.engine.hooks import Hooks
from hive_nb.engine.messages import Message
from hive_nb.engine.model import Model
from hive_nb.engine.roles import Role
from hive_nb.engine.team import Team
from hive_nb.engine.tools import Tool
from hive_nb.redaction import Redactor

HEARTBEAT_SECONDS = 5.0


class Host(Protocol):
    """What agents need from outside the engine."""

    def model_for(self, agent: Agent) -> str:
        """The full name of the agent's model."""

    def open_model(self, name: str) -> Model: ...

    def system_prompt(self, agent: Agent) -> str: ...

    async def brief(self, agent: Agent) -> str:
        """What an agent is told before its task."""

    async def release(self, agent: Agent, model: Model | None) -> None:
        """The agent has ended. `model` is the one that it opened."""

    def note_irreversible(self, tool: str) -> None:
        """A tool is about to do something that undo cannot reverse."""


class Tape(Protocol):
    async def replay(self, agent: Agent) -> Message | None:
        """The recorded reply to what the agent has heard so far, or None to ask its model."""

    async def record(self, agent: Agent, reply: Message) -> None: ...

    def reports_due(self, agent: Agent) -> list[str] | None:
        """After a recorded reply: the background workers whose reports came next."""

    def note_reports(self, agent: Agent, workers: list[str]) -> None: ...

    def note_memories(self, agent: Agent, memories: Mapping[str, str]) -> None:
        """Those that it fetched with `recall`. They are compared as a briefing's are, and the tool's text is not."""


@dataclass
class Run:
    id: str
    session_id: str
    host: Host
    hooks: Hooks
    tape: Tape
    answer_format: AnswerFormat | None
    roles: Mapping[str, Role]
    tools: dict[str, Tool]
    budget: Budget
    approvals: Approvals
    redact: Redactor
    emit: Callable[[Event], None]
    in_caller: Callable[[Callable[[], Any]], Awaitable[Any]]
    """Runs a function on the thread that started the run, where the user's objects belong."""
    max_workers: int
    stall_timeout: float
    is_listed: Callable[[Tool], bool]
    team: Team = field(init=False)
    lead: Agent | None = field(init=False, default=None)
    running: dict[str, Agent] = field(init=False, default_factory=dict)
    withheld_parameters: frozenset[str] = frozenset()
    """Write parameters that no agent of this run may use."""

    async def execute(self, role: Role, task: str, history: Sequence[Message]) -> None:
        """Run the lead agent to its end."""
        async with self.supervised():
            self.tools |= {tool.name: tool for tool in self.team.tools(self.roles)}
            self.lead = Agent(self, role.name, role, task)
            await self.lead.work(history)

    @asynccontextmanager
    async def supervised(self) -> AsyncIterator[None]:
        """Agents work inside this block, and no worker outlives it."""
        async with anyio.create_task_group() as tasks:
            self.team = Team(tasks, self.max_workers)
            tasks.start_soon(self._watch)
            yield
            tasks.cancel_scope.cancel()

    async def _watch(self) -> None:
        """Send heartbeats, and abort an agent whose model or tool has gone silent."""
        while True:
            await anyio.sleep(min(HEARTBEAT_SECONDS, self.stall_timeout / 4))
            now = monotonic()
            running = [agent for agent in self.running.values() if agent.status is None]
            for agent in running:
                in_tool = agent.is_watched and bool(agent.messages[-1].tool_calls)
                # Waiting for a person is no stall.
                if not agent.is_watched or (self.approvals.is_asking and in_tool):
                    agent.last_sign = now
                elif now - agent.last_sign > self.stall_timeout:
                    self.emit(TimedOut(agent.id, "tool" if in_tool else "model", self.stall_timeout, is_stall=True))
                    agent.stop(
                        f"Stalled: no sign of life for {self.stall_timeout:g} s. Try again, or raise the "
                        "stall_timeout setting.",
                        "failed",
                    )
            self.emit(Heartbeat({agent.id: now - agent.last_sign for agent in running}))
