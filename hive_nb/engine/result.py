"""What a run comes to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from hive_nb.engine.events import Event, MessageAdded, ModelCalled, Status, ToolFinished, ToolStarted
from hive_nb.engine.messages import ToolCall
from hive_nb.engine.tools import ToolResult
from hive_nb.engine.usage import FREE, Cost, Usage


@dataclass(slots=True)
class Step:
    """One model reply, and what its tool calls returned."""

    agent: str
    text: str
    calls: tuple[ToolCall, ...]
    results: list[ToolResult] = field(default_factory=list)


@dataclass
class Result:
    run_id: str
    status: Status = "failed"
    text: str = ""
    """The answer. After a failure: what the lead agent had said last, which may be nothing."""
    value: Any = None
    """What `--out` binds. None after a failure."""
    error: str | None = None
    duration: float = 0.0
    """Seconds."""
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    cost: Cost = FREE
    """Over every agent and attempt. `cost.total` is None if any price is unknown."""
    estimated: bool = False
    """Some call reported no usage, and was charged an upper estimate."""
    replayed: bool = False
    """Every reply came from a recording."""
    replayed_calls: int = 0
    recorded_at: str | None = None
    """When the recording that it used was made."""
    tools: list[str] = field(default_factory=list)
    """The name of each tool call, in order."""
    steps: list[Step] = field(default_factory=list, repr=False)
    variables: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the run kept."""
    code: str = field(default="", repr=False)
    """Plain Python that recreates `variables` without Hive."""
    changes: dict[str, str] = field(default_factory=dict)
    """Each variable and file that undo would restore, with what happened to it."""
    irreversible: list[str] = field(default_factory=list)
    """The tools that ran whose effects undo cannot reverse."""

    @property
    def success(self) -> bool:
        return self.status == "done"


class Tally:
    """Adds a run's events up in its result."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.keeps_steps = True
        self._latest_step: dict[str, Step] = {}

    def __call__(self, event: Event) -> None:
        result = self._result
        match event:
            case ModelCalled():
                result.usage += event.usage
                result.cost += event.cost
                result.estimated |= event.estimated
                result.replayed_calls += event.replayed
            case _ if not self.keeps_steps:
                pass
            case MessageAdded(agent, message) if message.role == "assistant" and message.model:
                self._latest_step[agent] = Step(agent, message.text, message.tool_calls)
                result.steps.append(self._latest_step[agent])
            case ToolStarted():
                result.tools.append(event.call.name)
            case ToolFinished():
                self._latest_step[event.agent].results.append(event.result)
