"""A run of one tool call that a program chose, with no model. It is checked, approved and recorded like any other."""

from __future__ import annotations

from typing import Any

from hive_nb.configuration import Configuration
from hive_nb.engine.agent import Agent
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.roles import ACTING, NO_MODEL, Role
from hive_nb.engine.tools import Tool
from hive_nb.portal import portal
from hive_nb.providers.models import Models
from hive_nb.runner import preparation
from hive_nb.runner.assembly import Assembly
from hive_nb.runner.execution import Execution
from hive_nb.runner.job import Job
from hive_nb.runner.parts import Parts


def call_tool(parts: Parts, configuration: Configuration, models: Models, name: str, arguments: dict[str, Any]) -> Job:
    assembly = _assembly(parts, configuration, models, ToolCall("call", name, arguments))
    Execution(assembly).launch()
    return assembly.job


def added_tools(parts: Parts, configuration: Configuration, models: Models) -> dict[str, Tool]:
    setup = _assembly(parts, configuration, models, ToolCall("call", "nothing", {})).setup
    portal().call(preparation.prepare, setup, list(parts.registry.handlers["run"]))
    return {name: tool for name, tool in setup.tools.items() if tool.added}


def _assembly(parts: Parts, configuration: Configuration, models: Models, call: ToolCall) -> Assembly:
    async def make_the_call(agent: Agent) -> None:
        agent.add(Message("assistant", "", tool_calls=(call,), model=NO_MODEL))
        await agent.toolbox.carry_out([call])

    role = Role("client", "A program that calls tools itself.", "", ACTING, False, model=NO_MODEL, driver=make_the_call)
    return Assembly(
        Job(), parts, configuration, models, f"Call {call.name}.", {"role": role, "tools_on_threads": True}, None, None
    )
