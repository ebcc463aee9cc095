"""A run's events, folded into what there is to show."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from datetime import timedelta
from time import monotonic
from typing import Literal

from hive_nb.engine import events
from hive_nb.engine.approvals import Approval, Question
from hive_nb.engine.messages import Image, ToolCall
from hive_nb.engine.result import Result
from hive_nb.engine.roles import NO_MODEL
from hive_nb.engine.toolbox import STOPPED
from hive_nb.engine.tools import ToolResult
from hive_nb.engine.usage import FREE, Cost, Usage, dollars
from hive_nb.text import counted

_QUIET_SECONDS = 20
_LONGEST_LIVE_PIECE = 2000
_MOST_WORKERS_SAVED_WHOLE = 32
ASKING_AGAIN = "--fresh asks again"


@dataclass(eq=False)
class AgentItem:
    id: str
    role: str
    task: str
    is_lead: bool
    model: str = ""
    status: str = "running"
    error: str | None = None
    usage: Usage = field(default_factory=Usage)
    cost: Cost = FREE
    started: float = field(default_factory=monotonic)
    duration: float | None = None
    activity: str = ""
    streaming: list[TextItem] = field(default_factory=list)

    @property
    def label(self) -> str:
        return self.id if re.match(rf"{re.escape(self.role)}\b", self.id) else f"{self.id} {self.role}"


@dataclass(eq=False)
class TextItem:
    agent: str
    kind: Literal["text", "reasoning"]
    text: str = ""


@dataclass(eq=False)
class CallItem:
    agent: str
    call: ToolCall
    result: ToolResult | None = None
    duration: float = 0.0


@dataclass(eq=False)
class NoteItem:
    agent: str | None
    text: str
    level: str = "info"


@dataclass(eq=False)
class FileItem:
    sent: events.FileSent


@dataclass(eq=False)
class FigureItem:
    image: Image


Item = AgentItem | TextItem | CallItem | NoteItem | FileItem | FigureItem


class RunState:
    def __init__(self) -> None:
        self.items: dict[Item, None] = {}
        """In order of appearance."""
        self.changed: dict[Item, None] = {}
        """Added, altered or removed since a view last cleared this."""
        self.agents: dict[str, AgentItem] = {}
        self.questions: dict[int, Approval | Question] = {}
        self.progress: events.Progress | None = None
        self.items_done: events.ItemsDone | None = None
        self.result: Result | None = None
        self.has_started = False
        self.budget = 0.0
        self._models: dict[str, None] = {}
        self._usage, self._cost, self._estimated = Usage(), FREE, False
        self.started, self._ended = monotonic(), 0.0
        self._calls: dict[int, CallItem] = {}

    def apply(self, event: events.Event) -> None:
        match event:
            case events.TextDelta(agent, text):
                self._stream(self.agents[agent], "text", text)
            case events.ReasoningDelta(agent, text):
                self._stream(self.agents[agent], "reasoning", text)
            case events.MessageAdded(agent, message) if message.role == "assistant" and message.model:
                self._drop_stream(self.agents[agent])
                if message.reasoning.strip():
                    self._show(TextItem(agent, "reasoning", message.reasoning))
                if message.text.strip():
                    self._show(TextItem(agent, "text", message.text))
            case events.ReplyDiscarded(agent, reason):
                self._drop_stream(self.agents[agent])
                self._show(NoteItem(agent, reason))
            case events.ToolStarted(agent, call) if call.name != "agent":
                self._calls[id(call)] = CallItem(agent, call)
                self._show(self._calls[id(call)])
                self._set_activity(agent, call.name)
            case events.ToolFinished():
                self._finish_call(event)
            case events.ModelCalled():
                self._count(event)
            case events.AgentStarted(agent, parent, role, model, task):
                self._models[model] = None
                self.agents[agent] = AgentItem(agent, role, task, parent is None, model)
                self._show(self.agents[agent])
            case events.AgentFinished():
                self._finish_agent(event)
            case _:
                self._apply_to_run(event)

    def _apply_to_run(self, event: events.Event) -> None:
        match event:
            case events.RunStarted():
                self.has_started, self._models[event.model], self.budget = True, None, event.budget
            case events.RunFinished(result):
                self.result, self.progress, self._ended = result, None, self._ended or monotonic()
                self._usage, self._cost, self._estimated = result.usage, result.cost, result.estimated
            case events.Asked(question_id, about):
                self.questions[question_id] = about
            case events.Answered(question_id, about, answer):
                self.questions.pop(question_id, None)
                if answer is not None:
                    self._show(NoteItem(None, _decision(about, answer)))
            case events.Notice(_, text, level):
                self._show(NoteItem(None, text, level))
            case events.Progress():
                self.progress = event if event.done < event.total else None
            case events.ItemsDone():
                self.items_done, self._usage, self._cost = event, event.usage, event.cost
            case events.FileSent():
                self._show(FileItem(event))
            case events.Heartbeat(silence):
                for agent, seconds in silence.items():
                    if seconds >= _QUIET_SECONDS:
                        self._set_activity(agent, f"silent for {seconds:.0f} s")

    def footer(self) -> list[str]:
        result, models = self.result, ", ".join(model for model in self._models if model != NO_MODEL)
        workers = len({agent.partition(".")[0] for agent in self.agents}) - 1  # bee-1.2 is a later turn of bee-1.
        if result and result.replayed:
            recorded = f"replayed from {(result.recorded_at or '')[:10]}"
            return [models, recorded, dollars(0), f"{result.duration:.1f} s", ASKING_AGAIN]
        at_most = "at most " if self._estimated else ""
        return [
            *([result.status] if result and not result.success else []),
            *([models] if models else []),
            *([counted(workers, "worker")] if workers > 0 else []),
            *([f"{counted(result.replayed_calls, 'call')} replayed"] if result and result.replayed_calls else []),
            at_most + counted(self._usage.total, "token"),
            (at_most if self._cost.total else "") + dollars(self._cost.total),
            f"{result.duration if result else self.seconds:.1f} s",
        ]

    @property
    def seconds(self) -> float:
        """How long it has been watched: the length of the timeline."""
        return (self._ended or monotonic()) - self.started

    @property
    def share_spent(self) -> float | None:
        """Of the budget, if the price is known."""
        return min(1, self._cost.total / self.budget) if self._cost.total and self.budget else None

    def add_figure(self, image: Image) -> None:
        self._show(FigureItem(image))

    def kept_items(self) -> list[Item]:
        """What a saved notebook holds. Of a large team, that is each worker's last words, without its steps."""
        if len(self.agents) <= _MOST_WORKERS_SAVED_WHOLE + 1:
            return list(self.items)
        steps = [
            item for item in self.items if isinstance(item, TextItem | CallItem) and not self.agents[item.agent].is_lead
        ]
        last_words = {step.agent: step for step in steps if isinstance(step, TextItem) and step.kind == "text"}
        left_out = set(steps).difference(last_words.values())
        return [item for item in self.items if item not in left_out]

    def items_line(self) -> str:
        """How far a run over items has got, or nothing."""
        if not (items := self.items_done):
            return ""
        facts: list[object] = [
            f"{items.done:,} of {counted(items.total, 'item')}",
            items.failed and f"{items.failed:,} failed",
        ]
        if items.done < items.total and not self.result:
            facts.append(items.seconds_left and f"{timedelta(seconds=math.ceil(items.seconds_left))} left")
            facts.append(items.projected_cost and f"about {dollars(items.projected_cost)} in all")
        return ", ".join(str(fact) for fact in facts if fact)

    def consequences(self) -> list[str]:
        """What the finished run changed, and what can be done about it."""
        if self.result is None:
            return []
        lines = [f"{name}: {summary}" for name, summary in self.result.changes.items()]
        if self.result.irreversible:
            lines.append(f"Cannot be undone: whatever {' and '.join(self.result.irreversible)} did.")
        return lines

    def _show(self, item: Item) -> None:
        self.items[item] = self.changed[item] = None

    def _stream(self, agent: AgentItem, kind: Literal["text", "reasoning"], delta: str) -> None:
        latest = agent.streaming[-1] if agent.streaming else None
        if latest is None or latest.kind != kind or (kind == "text" and _can_break_after(latest.text)):
            agent.streaming.append(latest := TextItem(agent.id, kind))
            self._set_activity(agent.id, "writing" if kind == "text" else "thinking")
        latest.text += delta
        self._show(latest)

    def _drop_stream(self, agent: AgentItem) -> None:
        for item in agent.streaming:
            del self.items[item]
            self.changed[item] = None
        agent.streaming = []

    def _set_activity(self, agent: str, activity: str) -> None:
        self.agents[agent].activity = activity
        self._show(self.agents[agent])

    def _finish_call(self, event: events.ToolFinished) -> None:
        item = self._calls.pop(id(event.call), None) or CallItem(event.agent, event.call)
        item.result, item.duration = event.result, event.duration
        # A worker shows as itself, so its `agent` call matters only if it was refused.
        if event.call.name != "agent" or (event.result.worker is None and event.result is not STOPPED):
            self._show(item)
        self._set_activity(event.agent, "")

    def _finish_agent(self, event: events.AgentFinished) -> None:
        agent = self.agents[event.agent]
        agent.status, agent.error, agent.duration = event.status, event.error, monotonic() - agent.started
        if agent.streaming:
            self._show(NoteItem(agent.id, "The reply above is incomplete.", "warning"))
        self._set_activity(agent.id, "")

    def _count(self, call: events.ModelCalled) -> None:
        agent = self.agents[call.agent]
        agent.usage, agent.cost = agent.usage + call.usage, agent.cost + call.cost
        self._usage, self._cost = self._usage + call.usage, self._cost + call.cost
        self._estimated |= call.estimated
        self._show(agent)


def _can_break_after(text: str) -> bool:
    """A long stream is shown in pieces, so that each refresh redraws only the last."""
    if len(text) < _LONGEST_LIVE_PIECE:
        return False
    return len(text) > 5 * _LONGEST_LIVE_PIECE or (text.endswith("\n\n") and text.count("```") % 2 == 0)


def _decision(about: Approval | Question, answer: str) -> str:
    if isinstance(about, Question):
        return f"{about.text} You answered: {answer}"
    verdict = {"yes": "Approved", "always": "Approved for this run"}.get(answer, "Denied")
    return f"{verdict}: {about.action}."


def main_argument(call: ToolCall) -> str:
    """What a call is about: its code, command, path or first text."""
    if isinstance(call.arguments, str):
        return call.arguments
    preferred = [call.arguments.get(name) for name in ("code", "command", "pattern", "path")]
    return next((value for value in (*preferred, *call.arguments.values()) if isinstance(value, str)), "")
