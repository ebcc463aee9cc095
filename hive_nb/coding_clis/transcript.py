"""What a CLI says and does, as an agent's events and messages, with keys masked."""

from __future__ import annotations

import string
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from hive_nb.engine.events import ReasoningDelta, TextDelta, ToolFinished, ToolStarted
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.toolbox import LONGEST_RESULT, STOPPED
from hive_nb.engine.tools import ToolResult
from hive_nb.text import clip
from hive_nb.workspace.files import mask_key_blocks

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

_IN_A_KEY = string.ascii_letters + string.digits + string.punctuation


class _Stream:
    """Text in pieces. The last word is held back, since a key can be masked only whole."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.held: list[str] = []
        self._has_key_block = False

    def add(self, delta: str) -> str:
        """What can be shown now."""
        self.pieces.append(delta)
        whole_words = delta.rstrip(_IN_A_KEY)
        if whole_words and not self._has_key_block:
            ready = "".join(self.held) + whole_words
            self._has_key_block = "-----BEGIN" in ready
            if not self._has_key_block:
                self.held = [delta[len(whole_words) :]]
                return ready
        self.held.append(delta)
        return ""


class _Open(NamedTuple):
    call: ToolCall
    started: float
    waits: bool


class Transcript:
    def __init__(self, agent: Agent) -> None:
        self._agent, self._emit = agent, agent.run.emit
        self.model = agent.model_name
        self.ends_with_text = False
        """It may be giving its answer."""
        self._text, self._reasoning = _Stream(), _Stream()
        self._open: dict[str, _Open] = {}
        self._waits = 0

    def text(self, delta: str) -> None:
        self.ends_with_text = True
        if ready := self._text.add(delta):
            self._emit(TextDelta(self._agent.id, self._masked(ready)))

    def reasoning(self, delta: str) -> None:
        if ready := self._reasoning.add(delta):
            self._emit(ReasoningDelta(self._agent.id, self._masked(ready)))

    def end_message(self, whole: str = "") -> None:
        """`whole` is its text, where the CLI gives that as well as the pieces."""
        if whole and not self._text.pieces:
            self.text(whole)
        if rest := "".join(self._text.held):
            self._emit(TextDelta(self._agent.id, self._masked(rest)))
        text, reasoning = self._masked(whole or "".join(self._text.pieces)), "".join(self._reasoning.pieces)
        self._text, self._reasoning = _Stream(), _Stream()
        if text.strip() or reasoning.strip():
            self._agent.add(Message("assistant", text, reasoning=self._masked(reasoning), model=self.model))
        if text.strip():
            self._agent.text = text

    def start_tool(self, id: str, name: str, arguments: Any, *, waits: bool = False) -> None:
        """One that `waits` is Hive's own, and its silence is no stall."""
        if id in self._open:
            return
        self.end_message()
        self.ends_with_text = False
        arguments = arguments if isinstance(arguments, dict) else {"input": arguments}
        call = ToolCall(id, self._masked(name), self._agent.run.redact.nested(arguments))
        self._open[id] = _Open(call, monotonic(), waits)
        self._emit(ToolStarted(self._agent.id, call))
        self._set_watch()

    def finish_tool(self, id: str, text: str, *, is_error: bool) -> None:
        if id in self._open:
            self._finish(id, ToolResult(clip(self._masked(text), LONGEST_RESULT) or "(no output)", is_error))

    def close(self) -> None:
        self.end_message()
        for id in list(self._open):
            self._finish(id, STOPPED)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For a person, or for room in the budget: no stall."""
        self._waits += 1
        self._set_watch()
        try:
            yield
        finally:
            self._waits -= 1
            self._set_watch()

    def _finish(self, id: str, result: ToolResult) -> None:
        agent, (call, started, _) = self._agent, self._open.pop(id)
        # A CLI's calls overlap freely, but a model that reads this conversation later needs each beside its result.
        agent.add(Message("assistant", tool_calls=(call,), model=self.model))
        self._emit(ToolFinished(agent.id, call, result, monotonic() - started))
        agent.add(Message("tool", result.text, call=call, is_error=result.is_error))
        self._set_watch()

    def _set_watch(self) -> None:
        self._agent.last_sign = monotonic()
        self._agent.is_watched = not (self._waits or any(each.waits for each in self._open.values()))

    def _masked(self, text: str) -> str:
        return self._agent.run.redact(mask_key_blocks(text))
