"""The one loop, for the coordinator and every worker: ask the model, carry out its calls, repeat."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.engine import compaction
from hive_nb.engine.answers import InvalidAnswer
from hive_nb.engine.budget import CapReached
from hive_nb.engine.calls import Caller
from hive_nb.engine.events import (
    AgentFinished,
    AgentStarted,
    Level,
    MessageAdded,
    ModelCalled,
    Notice,
    ReplyDiscarded,
    Status,
    TextDelta,
)
from hive_nb.engine.messages import Message
from hive_nb.engine.model import ModelError
from hive_nb.engine.toolbox import Toolbox
from hive_nb.engine.usage import FREE, Usage
from hive_nb.errors import HiveError, describe_failure
from hive_nb.text import counted, one_line

if TYPE_CHECKING:
    from hive_nb.engine.roles import Role
    from hive_nb.engine.run import Run
    from hive_nb.engine.tools import Tool

MOST_REPEATS = 3
MOST_COMPACTIONS = 4
_WRAPPED_JSON = re.compile(r"(?:```(?:json)?|<tool_call>)?\s*([\[{].*[\]}])\s*(?:```|</tool_call>)?", re.DOTALL)


class Agent:
    def __init__(
        self,
        run: Run,
        id: str,
        role: Role,
        task: str,
        parent: Agent | None = None,
        requested_model: str = "",
        tools: Mapping[str, Tool] | None = None,
    ) -> None:
        """`tools` stand in for the run's, for an agent that works somewhere else."""
        self.run, self.id, self.role, self.task, self.parent = run, id, role, task, parent
        self.requested_model = requested_model
        self.model_name = role.model if role.driver else run.host.model_for(self)
        self.answer_format = None if parent else run.answer_format
        self.value: Any = None
        """The validated answer, if it has a format."""
        self.turn: list[Message] = []
        """All that was said since its task, never shortened."""
        self._caller: Caller | None = None
        self._invalid_answers = 0
        self.toolbox = Toolbox(self, run.tools if tools is None else tools)
        self.messages: list[Message] = []
        """What the model sees. Compaction shortens it; the events carry everything."""
        self.compacted = False
        self.is_replaying = False
        """Its latest reply came from a recording, so the calls in it have been carried out before."""
        self.status: Status | None = None
        self.text = ""
        self.error: str | None = None
        self.failure: Exception | None = None
        self.unapproved: str | None = None
        """A tool that it went without, because nobody could be asked."""
        self.flags: list[str] = []
        """What the coordinator must hear, whatever this agent says in its report."""
        self.last_sign = monotonic()
        self.is_watched = False
        self._scope = anyio.CancelScope()
        self._setbacks: Counter[str] = Counter()

    @property
    def read_only(self) -> bool:
        return self.role.read_only or self.run.approvals.mode == "never"

    async def work(self, history: Sequence[Message] = ()) -> None:
        """Do the task. However that ends, `status` says how, and nothing is raised but cancellation."""
        self.run.emit(
            AgentStarted(self.id, self.parent.id if self.parent else None, self.role.name, self.model_name, self.task)
        )
        self.run.running[self.id] = self
        try:
            with self._scope:
                async with self.run.team.place_for(self):
                    self.messages = list(history)
                    if self.role.driver:
                        self.add(Message("user", self.task))
                        await self.role.driver(self)
                    else:
                        await self._loop(Message("user", self.task, await self.run.host.brief(self)))
                self.status = "done"
        except CapReached as error:
            self.status, self.error = "capped", str(error)
        except Exception as error:  # noqa: BLE001 (one agent's fault must not sink the others)
            self.status, self.error, self.failure = "failed", self.run.redact(describe_failure(error)), error
        finally:
            if self.status is None:
                self.status, self.error = "stopped", "Stopped."
            with anyio.CancelScope(shield=True):
                await self.run.host.release(self, self._caller.model if self._caller else None)
            del self.run.running[self.id]
            self.run.emit(AgentFinished(self.id, self.status, self.text, self.error))

    async def _loop(self, task: Message) -> None:
        self._task_message = task
        self.add(task)
        for _ in range(self.role.max_turns):
            reply = await self._next_reply()
            if correction := self._correction(reply):
                self.run.emit(ReplyDiscarded(self.id, correction))
                self.note_setback(correction, f"{self.model_name} keeps replying with no answer and no tool call")
                self.add(Message("user", correction))
                continue
            self.add(reply)
            self.text = reply.text or self.text
            await self.toolbox.carry_out(reply.tool_calls)
            reports = await self.run.team.reports_for(
                self, wait=not reply.tool_calls, expected=self.run.tape.reports_due(self)
            )
            if reports:
                self.add(Message("user", reports))
            elif not reply.tool_calls and self._accepts(reply.text):
                return
        raise HiveError(
            f"The turn limit was reached: no answer after {counted(self.role.max_turns, 'turn')}. "
            "Narrow the task, or raise --max-turns."
        )

    async def _next_reply(self) -> Message:
        run = self.run
        recorded = await run.tape.replay(self)
        self.is_replaying = recorded is not None
        if recorded:
            run.emit(TextDelta(self.id, recorded.text))
            run.emit(
                ModelCalled(self.id, self.role.name, recorded.model, Usage(), FREE, False, 0.0, None, replayed=True)
            )
        reply = recorded or await self._ask(self._caller or self._connect())
        await run.tape.record(self, reply)
        return reply

    def _connect(self) -> Caller:
        host, schema = self.run.host, self.answer_format.schema if self.answer_format else None
        self._caller = Caller(
            self, host.open_model(self.model_name), host.system_prompt(self), self.toolbox.specs, schema
        )
        return self._caller

    async def _ask(self, caller: Caller) -> Message:
        caller.is_answer_due = self._invalid_answers > 0
        for attempts_left in range(MOST_COMPACTIONS, -1, -1):
            try:
                return await caller.call(self.messages)
            except ModelError as error:
                if not error.overflow:
                    raise
                refusal = error
            summariser = Caller(self, caller.model, compaction.INSTRUCTIONS, shown=False)
            shorter = attempts_left and await compaction.compact(self.messages, self._task_message, summariser.call)
            if not shorter:
                break
            self.messages, self._task_message, self.compacted = shorter, shorter[0], True
            self.run.emit(ReplyDiscarded(self.id, "The context was full, so earlier turns were shortened."))
        raise HiveError(
            f"The request is too large for the context of {self.model_name}, and cannot be shortened further. "
            f"Shorten the prompt or choose a model with a larger context. ({refusal})"
        )

    def _correction(self, reply: Message) -> str | None:
        """What to tell a model whose reply is neither an answer nor a call."""
        if reply.tool_calls:
            return None
        if not reply.text.strip():
            return "The reply was empty. Give the answer, or call a tool."
        if not self.answer_format and _named_tool(reply.text) in self.toolbox.offered:
            return "The reply was a tool call written as text, so nothing ran. Make a real tool call."
        return None

    def _accepts(self, answer: str) -> bool:
        """An answer of the wrong form goes back to the model, and is never passed on."""
        try:
            self.value = self.answer_format.parse(answer) if self.answer_format else answer
        except InvalidAnswer as problems:
            self._invalid_answers += 1
            if self._invalid_answers >= MOST_REPEATS:
                raise HiveError(
                    f"The answer did not fit the schema in {MOST_REPEATS} tries ({one_line(str(problems), 300)}). "
                    "Loosen the schema, or try another model."
                ) from None
            self.add(Message("user", f"That answer does not fit the schema: {problems}. Send only the corrected JSON."))
            return False
        return True

    def add(self, message: Message) -> None:
        self.turn.append(message)
        self.messages.append(message)
        self.run.emit(MessageAdded(self.id, message))

    def say(self, text: str) -> None:
        """A driver's answer, which no model wrote."""
        self.text = self.run.redact(text)
        self.run.emit(TextDelta(self.id, self.text))
        self.add(Message("assistant", self.text, model=self.model_name))

    def note_setback(self, signature: str, what: str) -> None:
        """End an agent that fails in the very same way again and again."""
        self._setbacks[signature] += 1
        if self._setbacks[signature] >= MOST_REPEATS:
            raise HiveError(
                f"Stopped early: {one_line(what, 400)} ({MOST_REPEATS} times). Reword the task or try another model."
            )

    def note_success(self) -> None:
        self._setbacks.clear()

    def notice(self, text: str, level: Level = "info") -> None:
        self.run.emit(Notice(self.id, self.run.redact(text), level))

    def stop(self, reason: str, status: Status = "stopped") -> None:
        if self.status is None:
            self.status, self.error = status, reason
            self._scope.cancel()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Silence in this block counts as a stall."""
        self.last_sign, self.is_watched = monotonic(), True
        try:
            yield
        finally:
            self.is_watched = False


def _named_tool(text: str) -> str | None:
    """The tool that a reply names, if all of it is a call in JSON."""
    found = _WRAPPED_JSON.fullmatch(text.strip())
    try:
        call = json.loads(found[1]) if found else None
    except (ValueError, RecursionError):
        return None
    if isinstance(call, list) and call:
        call = call[0]
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        call = call["function"]
    if not isinstance(call, dict) or not call.keys() & {"arguments", "parameters", "input", "args"}:
        return None
    return str(call.get("name") or call.get("tool") or call.get("function"))
