"""What a command is given: the Hive, what the server holds between calls, and a way to ask the client's user."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hive_nb.engine import events
from hive_nb.engine.approvals import Approval, Question
from hive_nb.hive import Hive
from hive_nb.text import one_line

if TYPE_CHECKING:
    from hive_nb.server.mcp.agents import Spawned

MOST_EVENTS = 2000


class EventLog:
    """The latest events of every run, in short."""

    def __init__(self) -> None:
        self.entries: deque[dict[str, Any]] = deque(maxlen=MOST_EVENTS)
        self._numbers = itertools.count(1)

    def add(self, source: str, event: events.Event) -> None:
        if (detail := _detail(event)) is not None:
            entry = {"seq": next(self._numbers), "source": source, "event": type(event).__name__}
            self.entries.append(entry | {"agent": getattr(event, "agent", None), "detail": one_line(detail, 300)})


@dataclass(frozen=True)
class Client:
    hive: Hive
    agents: dict[str, Spawned]
    events: EventLog
    can_ask: bool
    ask: Callable[[Approval | Question], Awaitable[str | None]]
    """None if nobody can be asked."""


def _detail(event: events.Event) -> str | None:
    match event:
        case events.RunStarted(_, text) | events.Notice(_, text) | events.ReplyDiscarded(_, text):
            return text
        case events.RunFinished(result):
            return f"{result.status}: {result.error or result.text}"
        case events.AgentStarted(_, _, role, _, task):
            return f"{role}: {task}"
        case events.AgentFinished(_, status, text, error):
            return f"{status}: {error or text}"
        case events.ToolStarted(_, call):
            return call.name
        case events.ToolFinished(_, call, result):
            return f"{call.name}: {result.text}"
        case events.ModelCalled():
            return f"{event.model}: {event.error or f'{event.usage.total} tokens'}"
        case events.Asked(_, about):
            return about.action if isinstance(about, Approval) else about.text
    return None
