"""Tells the hooks of a run's events, in order, without making the run wait for them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import anyio

from hive_nb.engine import events
from hive_nb.engine.hooks import Hooks

Announcement = tuple[str, dict[str, Any]]


class Announcer:
    def __init__(self, hooks: Hooks, warn: Callable[[str], None], **common: Any) -> None:
        self._hooks, self._warn, self._common = hooks, warn, common
        self._send, self._receive = anyio.create_memory_object_stream[Announcement](math.inf)
        self._agents: dict[str, events.AgentStarted] = {}
        self._is_warning = False

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.AgentStarted):
            self._agents[event.agent] = event
        agent = self._agents.get(getattr(event, "agent", ""))
        if isinstance(event, events.AgentFinished):
            del self._agents[event.agent]
        # A failing notification:push hook must not be told of its own failure.
        if not self._hooks or self._is_warning:
            return
        who = {"agent": agent.agent, "role": agent.role} if agent else {}
        for name, fields in _announcements(event):
            if name in self._hooks and (not name.startswith("worker:") or (agent and agent.parent)):
                # A copy, so that no hook can change the conversation.
                own = {"arguments": deepcopy(fields["arguments"])} if "arguments" in fields else {}
                self._send.send_nowait((name, self._common | who | fields | own))

    async def serve(self) -> None:
        """Until `close`, and everything before it is told."""
        with self._receive:
            async for name, fields in self._receive:
                await self._hooks.fire(name, fields, self._report)

    def close(self) -> None:
        self._send.close()

    def _report(self, failure: str) -> None:
        self._is_warning = True
        self._warn(failure)
        self._is_warning = False


def _announcements(event: events.Event) -> Iterator[Announcement]:
    fields: dict[str, Any]
    match event:
        case events.RunStarted(_, prompt, model):
            yield "session:start", {"prompt": prompt, "model": model}
            yield "workflow:phase", {"phase": "execute", "message": prompt}
        case events.RunFinished(result):
            yield (
                "workflow:phase",
                {"phase": "complete" if result.success else "error", "message": result.error or result.text},
            )
            if not result.success:
                yield "session:error", {"error": result.error}
            yield "session:end", {"success": result.success, "result": result}
        case events.AgentStarted(_, parent, _, model, task):
            fields = {"task": task, "model": model, "parent": parent}
            yield from ((name, fields) for name in ("agent:spawn", "worker:start"))
        case events.AgentFinished(_, status, text, error):
            fields = {"success": status == "done", "output": text, "error": error}
            yield from ((name, fields) for name in ("agent:complete", "worker:complete"))
        case events.MessageAdded(_, message) if message.reasoning:
            yield from ((name, {"text": message.reasoning}) for name in ("agent:thinking", "worker:reasoning"))
        case events.ToolStarted(_, call):
            yield "worker:tool-call", {"tool": call.name, "arguments": call.arguments}
        case events.ToolFinished(_, call, result, duration):
            fields = {
                "tool": call.name,
                "arguments": call.arguments,
                "output": result.text,
                "duration": duration,
            }
            fields |= {"success": not result.is_error, "error": result.text if result.is_error else None}
            yield from ((name, fields) for name in ("tool:after", "worker:tool-result"))
        case events.ModelCalled(model=model, usage=usage, cost=cost):
            fields = {"model": model, "usage": usage, "cost": cost.total}
            yield "task:progress", fields
            if not event.error:
                yield "cache:hit" if usage.cached else "cache:miss", fields
        case events.TimedOut(_, waiting_for, seconds, is_stall):
            yield "timeout:api" if waiting_for == "model" else "timeout:execution", {"seconds": seconds}
            if is_stall:
                yield "timeout:stalled", {"seconds": seconds}
        case events.ReplyDiscarded(_, reason):
            yield "error:recover", {"error": reason}
        case events.Notice(_, text, level):
            yield "notification:push", {"message": text, "level": level}
        case events.Heartbeat(silence):
            yield "health:heartbeat", {"silence": silence}
