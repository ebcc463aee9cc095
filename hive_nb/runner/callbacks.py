"""Reads a job's events on the caller's thread, and hands them to the caller's functions."""

from __future__ import annotations

import inspect
import signal
from collections.abc import Callable, Iterator
from typing import Any

from hive_nb.engine import events
from hive_nb.engine.approvals import Approval
from hive_nb.runner import keyboard
from hive_nb.runner.job import Job
from hive_nb.runner.options import Options

WATCHERS = frozenset({"on_event", "on_phase", "on_text", "on_reasoning", "on_tool", "on_tool_result"})


class Undoubled:
    """A stream of text that cannot be taken back. A retry is passed on only from where it says something new."""

    def __init__(self) -> None:
        self._passed: list[str] = []
        self._expected = self._repeated = ""

    def restart(self) -> None:
        self._expected, self._repeated = "".join(self._passed), ""

    def end(self) -> str:
        """What is still due when the reply is complete."""
        rest = f"\n\n[The reply started again]\n{self._repeated}" if self._expected and self._repeated else ""
        self._passed, self._expected, self._repeated = [], "", ""
        return rest

    def feed(self, delta: str) -> str:
        if self._expected:
            self._repeated += delta
            if self._repeated.startswith(self._expected):
                delta = self._repeated[len(self._expected) :]
                self._expected = ""
            elif self._expected.startswith(self._repeated):
                if self._expected == self._repeated:
                    self._expected = ""
                return ""
            else:
                self._passed, self._expected = [self._repeated], ""
                return f"\n\n[The reply started again]\n{self._repeated}"
        self._passed.append(delta)
        return delta


class Follower:
    """Leaving its loops in any way, an interrupt or a callback's error included, stops the run and waits for it."""

    def __init__(self, job: Job, options: Options) -> None:
        self._job = job
        self._callbacks: dict[str, Any] = dict(options)
        self._abort = options.get("abort_signal")
        self._lead = ""
        self._streams = {"on_text": Undoubled(), "on_reasoning": Undoubled()}

    def follow(self) -> Iterator[events.Event]:
        try:
            for event in self._job.events():
                for callback, arguments in self._calls(event):
                    self._returned(event, callback, callback(*arguments))
                if event:
                    yield event
        finally:
            self._job.stop()
            self._job.finished.wait()

    async def afollow(self) -> None:
        try:
            async for event in self._job.aevents():
                for callback, arguments in self._calls(event):
                    try:
                        value = callback(*arguments)
                    except KeyboardInterrupt:
                        # Raised in a task, it would end the whole loop. The loop's own handler cancels instead.
                        self._job.stop()
                        signal.raise_signal(signal.SIGINT)
                        continue
                    self._returned(event, callback, await value if inspect.isawaitable(value) else value)
        finally:
            self._job.stop()
            self._job.finished.wait()

    def _calls(self, event: events.Event | None) -> Iterator[tuple[Callable[..., Any], tuple[Any, ...]]]:
        if self._abort and self._abort.is_set():
            self._job.stop()
        if event is None:
            return
        for name, *arguments in (("on_event", event), *self._translated(event)):
            if name in self._callbacks and arguments != [""]:
                yield self._callbacks[name], tuple(arguments)
        if isinstance(event, events.Asked) and self._job.is_waiting_for(event.id):
            yield self._asker(event), (event.about,)

    def _translated(self, event: events.Event) -> list[tuple[Any, ...]]:
        match event:
            case events.TextDelta(self._lead, text):
                return [("on_text", self._streams["on_text"].feed(text))]
            case events.ReasoningDelta(self._lead, text):
                return [("on_reasoning", self._streams["on_reasoning"].feed(text))]
            case events.ReplyDiscarded(self._lead):
                for stream in self._streams.values():
                    stream.restart()
            case events.MessageAdded(self._lead, message) if message.role == "assistant":
                return [(name, stream.end()) for name, stream in self._streams.items()]
            case events.ToolStarted(_, call):
                return [("on_tool", call.name, call.arguments)]
            case events.ToolFinished(_, call, result):
                return [("on_tool_result", call.name, result.text)]
            case events.AgentStarted(agent, None):
                self._lead = agent
                return [("on_phase", "execute", event.task)]
            case events.RunFinished(result):
                return [("on_phase", "complete" if result.success else "error", result.error or result.text)]
        return []

    def _asker(self, event: events.Asked) -> Callable[..., Any]:
        name = "on_approve" if isinstance(event.about, Approval) else "on_ask"
        asker: Callable[..., Any] = self._callbacks.get(name, keyboard.ask)
        return asker

    def _returned(self, event: events.Event | None, callback: Callable[..., Any], value: Any) -> None:
        if isinstance(event, events.Asked) and callback is self._asker(event):
            self._job.answer(event.id, "yes" if value is True else value)
