"""A run of one tool call that a program chose, with no model. It is checked, approved and recorded like any other."""

from __future__ import annotations

from typing import Any

from hive_nb.configuration import Configuration
from hive_nb.engine.agent import Agent
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.roles import ACTING, Role
from hive_nb.engine.run import Run
from hive_nb.engine.tools import Tool
from hive_nb.portal import portal
from hive_nb.providers.models import Models
from hive_nb.runner import preparation
from hive_nb.runner.assembly import Assembly
from hive_nb.runner.execution import Execution
from hive_nb.runner.job import Job
from hive_nb.runner.parts import Parts
from hive_nb.store.recordings import Take

NO_MODEL = "none"
ROLE = Role("client", "A program that calls tools itself.", "", ACTING, read_only=False)


def call_tool(parts: Parts, configuration: Configuration, models: Models, name: str, arguments: dict[str, Any]) -> Job:
    assembly = _DirectAssembly(parts, configuration, models, f"Call {name}.")
    _DirectExecution(assembly, ToolCall("call", name, arguments)).launch()
    return assembly.job


def added_tools(parts: Parts, configuration: Configuration, models: Models) -> dict[str, Tool]:
    assembly = _DirectAssembly(parts, configuration, models, "List the tools.")
    portal().call(preparation.prepare, assembly.setup, list(parts.registry.handlers["run"]))
    return {name: tool for name, tool in assembly.setup.tools.items() if tool.added}


class _DirectAssembly(Assembly):
    def __init__(self, parts: Parts, configuration: Configuration, models: Models, prompt: str) -> None:
        super().__init__(
            Job(), parts, configuration, models, prompt, {"role": ROLE, "tools_on_threads": True}, None, None
        )
        self.models.lead = NO_MODEL

    async def brief(self, agent: Agent) -> str:
        return ""

    def _replay_mode(self) -> str:
        return "only"  # The one mode in which no model need be set up.

    def _takes(self, mode: str) -> list[Take]:
        return []


class _DirectExecution(Execution):
    def __init__(self, assembly: Assembly, call: ToolCall) -> None:
        super().__init__(assembly)
        self._call = call

    async def _work(self, run: Run) -> None:
        async with run.supervised():
            run.lead = _Caller(run, self._assembly.prompt, self._call)
            await run.lead.work()

    def _save_recording(self, run: Run) -> None:
        """There is no reply to replay."""


class _Caller(Agent):
    def __init__(self, run: Run, task: str, call: ToolCall) -> None:
        super().__init__(run, ROLE.name, ROLE, task)
        self._call = call

    async def _loop(self, task: Message) -> None:
        self.add(task)
        self.add(Message("assistant", "", tool_calls=(self._call,), model=NO_MODEL))
        await self.toolbox.carry_out([self._call])
