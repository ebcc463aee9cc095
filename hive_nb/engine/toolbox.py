"""Carries out an agent's tool calls. Permissions are checked here, whatever the model was offered."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.engine.events import ToolFinished, ToolStarted
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.tools import NobodyToAsk, Tool, ToolError, ToolResult
from hive_nb.errors import describe_failure
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

LONGEST_RESULT = 100_000
STOPPED = ToolResult("Stopped before it finished.", is_error=True)


class Toolbox:
    def __init__(self, agent: Agent, tools: Mapping[str, Tool]) -> None:
        self._agent, self._tools = agent, tools
        self.offered = {name: tool for name, tool in tools.items() if agent.role.tools and not self._refusal(tool)}
        self.specs = [tool.spec(self._withheld(tool)) for tool in self.offered.values() if agent.run.is_listed(tool)]

    async def carry_out(self, calls: Sequence[ToolCall]) -> None:
        """Run the calls in order, parallel ones together. Each gets exactly one result, even on a stop."""
        results = [STOPPED] * len(calls)

        async def run(index: int) -> None:
            results[index] = await self._reported(calls[index])

        try:
            if len(calls) == 1:
                await run(0)
            elif calls:
                async with anyio.create_task_group() as together:
                    for index, call in enumerate(calls):
                        if call.name in self.offered and self.offered[call.name].parallel:
                            together.start_soon(run, index)
                        else:
                            await anyio.lowlevel.checkpoint()  # Lets the calls before it begin.
                            await run(index)
        finally:
            for call, result in zip(calls, results, strict=True):
                self._agent.add(Message("tool", result.text, images=result.images, call=call, is_error=result.is_error))
        self._watch_for_repeats(calls, results)

    def _watch_for_repeats(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> None:
        if any(not result.is_error for result in results):
            self._agent.note_success()
            return
        failures = {
            f"{call.name}{call.arguments}{result.text}": (call, result)
            for call, result in zip(calls, results, strict=True)
        }
        for signature, (call, result) in failures.items():
            last_line = one_line(result.text.strip().rpartition("\n")[2])
            self._agent.note_setback(signature, f"the same {call.name} call keeps failing with: {last_line}")

    async def _reported(self, call: ToolCall) -> ToolResult:
        run, started, result = self._agent.run, monotonic(), STOPPED
        run.emit(ToolStarted(self._agent.id, call))
        try:
            try:
                outcome = await self._permitted(call)
            except Exception as error:  # noqa: BLE001 (the model hears of it and goes on)
                outcome = ToolResult(describe_failure(error), is_error=True)
                if isinstance(error, NobodyToAsk):
                    self._agent.unapproved = call.name
            result = replace(outcome, text=clip(run.redact(outcome.text), LONGEST_RESULT) or "(no output)")
            return result
        finally:
            run.emit(ToolFinished(self._agent.id, call, result, monotonic() - started))

    async def _permitted(self, call: ToolCall) -> ToolResult:
        agent = self._agent
        await anyio.lowlevel.checkpoint_if_cancelled()
        tool = self._tools.get(call.name)
        if tool is None:
            raise ToolError(f"There is no tool {call.name!r}. You have: {', '.join(spec.name for spec in self.specs)}.")
        if refusal := self._refusal(tool):
            raise ToolError(f"Refused: {refusal}.")
        arguments = self._within_rights(tool, call.arguments)
        if "tool:before" in agent.run.hooks:
            arguments = await self._past_the_guards(tool, arguments)
        with nullcontext() if tool.self_timed else agent.watched():
            outcome = await tool.handler(agent, **arguments)
        return ToolResult(outcome) if isinstance(outcome, str) else outcome

    async def _past_the_guards(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        """What a hook rewrites is checked again: no hook can widen a role's rights."""
        agent, run = self._agent, self._agent.run
        fields = {"run_id": run.id, "session_id": run.session_id, "agent": agent.id, "role": agent.role.name}
        fields_of_call = {"tool": tool.name, "arguments": deepcopy(arguments)}
        event = await run.hooks.fire("tool:before", fields | fields_of_call, lambda text: agent.notice(text, "warning"))
        if event.arguments != arguments:
            shown = one_line(run.redact(json.dumps(event.arguments, ensure_ascii=False, default=str)), 1000)
            agent.notice(f"A hook changed the arguments of {tool.name} to {shown}")
        return self._within_rights(tool, event.arguments)

    def _within_rights(self, tool: Tool, given: dict[str, Any] | str) -> dict[str, Any]:
        arguments = tool.checked(given)
        if used := sorted(name for name in self._withheld(tool) if arguments.get(name)):
            why = self._why_read_only() if self._agent.read_only else "this worker has only its item"
            raise ToolError(f"Refused: {why}, so it cannot use {' or '.join(used)}. Nothing ran.")
        return arguments

    def _withheld(self, tool: Tool) -> frozenset[str]:
        agent = self._agent
        return tool.write_parameters if agent.read_only else tool.write_parameters & agent.run.withheld_parameters

    def _refusal(self, tool: Tool) -> str | None:
        agent = self._agent
        if tool.lead_only and agent.parent:
            return f"workers cannot use {tool.name}"
        if not agent.role.may_use(tool):
            return f"the {agent.role.name} role cannot use {tool.name}"
        if agent.read_only and not tool.read_only:
            return f"{self._why_read_only()}, so it cannot use {tool.name}"
        return None

    def _why_read_only(self) -> str:
        role = self._agent.role
        return f"the {role.name} role is read-only" if role.read_only else "this run is read-only (--approve never)"
