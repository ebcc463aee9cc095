"""A run of one tool call that a program chose, with no model. It is checked, approved and recorded like any other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hive_nb.engine.agent import Agent
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.roles import ACTING, Role
from hive_nb.engine.run import Run
from hive_nb.engine.tools import Tool
from hive_nb.portal import portal
from hive_nb.runner import preparation
from hive_nb.runner.assembly import Assembly
from hive_nb.runner.execution import Execution
from hive_nb.runner.job import Job
from hive_nb.store.recordings import Take
from hive_nb.threads import in_thread

if TYPE_CHECKING:
    from hive_nb.hive import Hive

NO_MODEL = "none"
ROLE = Role("client", "A program that calls tools itself.", "", ACTING, read_only=False)


def call_tool(hive: Hive, name: str, arguments: dict[str, Any]) -> Job:
    """Start the call. What it returned is in the job's `ToolFinished` event."""
    assembly = _DirectAssembly(hive, f"Call {name}.")
    hive._jobs.add(assembly.job)
    _DirectExecution(assembly, ToolCall("call", name, arguments)).launch()
    return assembly.job


def added_tools(hive: Hive) -> dict[str, Tool]:
    """What addons and the user would give to a run that started now."""
    assembly = _DirectAssembly(hive, "List the tools.")
    portal().call(preparation.prepare, assembly.setup, list(assembly.parts.registry.handlers["run"]))
    return {name: tool for name, tool in assembly.setup.tools.items() if tool.added}


class _DirectAssembly(Assembly):
    def __init__(self, hive: Hive, prompt: str) -> None:
        configuration = hive.configuration()
        configuration.teach(hive._parts.redact)
        models = hive._models(configuration)
        super().__init__(Job(), hive._parts, configuration, models, prompt, {"role": ROLE}, None, None)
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
        run.in_caller = in_thread  # The caller has no objects of its own for a tool to touch.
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
