"""Everything that happens in a run. One stream of these feeds every view, callback and the store.

A run is `RunStarted`, then events of its agents, then `RunFinished`. An agent's events lie between its
`AgentStarted` and `AgentFinished`, and every `ToolStarted` gets its `ToolFinished`, however the run ends.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pathlib import Path

    from hive_nb.engine.approvals import Approval, Question
    from hive_nb.engine.messages import Message, ToolCall
    from hive_nb.engine.result import Result
    from hive_nb.engine.tools import ToolResult
    from hive_nb.engine.usage import Cost, Usage

Status = Literal["done", "failed", "stopped", "capped"]
Level = Literal["info", "success", "warning", "error"]


class Event:
    __slots__ = ()


@dataclass(slots=True)
class RunStarted(Event):
    run_id: str
    prompt: str
    model: str
    budget: float


@dataclass(slots=True)
class RunFinished(Event):
    result: Result


@dataclass(slots=True)
class AgentStarted(Event):
    agent: str
    """`coordinator`, or `w1`, `w2`, ... With `--role`, the one agent is named after its role."""
    parent: str | None
    role: str
    model: str
    task: str


@dataclass(slots=True)
class AgentFinished(Event):
    agent: str
    status: Status
    text: str
    error: str | None


@dataclass(slots=True)
class TextDelta(Event):
    agent: str
    text: str


@dataclass(slots=True)
class ReasoningDelta(Event):
    agent: str
    text: str


@dataclass(slots=True)
class ReplyDiscarded(Event):
    """The deltas since the agent's last message do not count: the model is asked again."""

    agent: str
    reason: str


@dataclass(slots=True)
class ModelCalled(Event):
    """One attempt at a model call ended, well or not."""

    agent: str
    role: str
    model: str
    usage: Usage
    cost: Cost
    estimated: bool
    duration: float
    error: str | None
    replayed: bool = False
    """The reply came from a recording, so it used no tokens and cost nothing."""


@dataclass(slots=True)
class MessageAdded(Event):
    agent: str
    message: Message


@dataclass(slots=True)
class ToolStarted(Event):
    agent: str
    call: ToolCall


@dataclass(slots=True)
class ToolFinished(Event):
    agent: str
    call: ToolCall
    result: ToolResult
    duration: float


@dataclass(slots=True)
class Asked(Event):
    """The run waits for `Job.answer(id, ...)`."""

    id: int
    about: Approval | Question


@dataclass(slots=True)
class Answered(Event):
    id: int
    about: Approval | Question
    answer: Any
    """None if nobody answered."""


@dataclass(slots=True)
class Notice(Event):
    agent: str | None
    text: str
    level: Level = "info"


@dataclass(slots=True)
class Progress(Event):
    label: str
    done: int
    total: int


@dataclass(slots=True)
class ItemsDone(Event):
    """How far a run over items has got. It stands in for its workers' own events."""

    done: int
    failed: int
    total: int
    usage: Usage
    cost: Cost
    projected_cost: float | None
    seconds_left: float | None


@dataclass(slots=True)
class FileSent(Event):
    agent: str
    path: Path
    description: str


@dataclass(slots=True)
class TimedOut(Event):
    agent: str
    waiting_for: Literal["model", "tool"]
    seconds: float
    is_stall: bool


@dataclass(slots=True)
class Heartbeat(Event):
    silence: dict[str, float]
    """For each running agent, seconds since its last sign of life."""
