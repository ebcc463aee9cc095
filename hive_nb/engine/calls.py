"""One model call: reserve, send, charge, and try again when that can help."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any

from hive_nb.engine.budget import Reservation
from hive_nb.engine.events import Level, ModelCalled, Progress, ReasoningDelta, ReplyDiscarded, TextDelta
from hive_nb.engine.messages import Message
from hive_nb.engine.model import Model, ModelError, Reply, Request, ToolSpec
from hive_nb.engine.usage import FREE, Cost, Usage

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

# A token is at least one byte. These bound what providers add around the text.
REQUEST_OVERHEAD = 600
MESSAGE_OVERHEAD = 16
TOOL_OVERHEAD = 64
IMAGE_TOKENS = 5000
FASTEST_TOKENS_A_SECOND = 500


class Caller:
    """Makes an agent's calls with one system prompt and tool list. It is the `Listener` of each attempt."""

    def __init__(
        self,
        agent: Agent,
        model: Model,
        system: str,
        tools: Sequence[ToolSpec] = (),
        schema: dict[str, Any] | None = None,
        *,
        shown: bool = True,
    ) -> None:
        self._agent, self._emit = agent, agent.run.emit
        self.model, self._system, self._tools, self._shown = model, system, tools, shown
        self._schema, self.is_answer_due = schema, False
        listing = json.dumps([schema, *((tool.name, tool.description, tool.parameters) for tool in tools)])
        self._fixed_tokens = REQUEST_OVERHEAD + _size(system) + len(listing) + TOOL_OVERHEAD * len(tools)
        self._sent = False
        self._streamed = 0

    async def call(self, messages: Sequence[Message]) -> Message:
        """A whole reply, or `ModelError` or `CapReached`."""
        agent, model = self._agent, self.model
        input_tokens = self._fixed_tokens + _most_tokens(messages, model.name)
        failures = cut_at = 0
        while True:
            await model.ready(self)
            reservation = await agent.run.budget.reserve(
                model, input_tokens, sharers=agent.run.team.busy, more_than=cut_at
            )
            try:
                reply = await self._attempt(messages, input_tokens, reservation)
            except ModelError as error:
                failures += 1
                if (delay := model.back_off(error, failures)) is None:
                    raise
                self._discard(f"{agent.run.redact(str(error))} Trying again in {delay:.1f} s.")
                continue
            if reply.stop == "done":
                return replace(
                    reply.message,
                    text=agent.run.redact(reply.message.text),
                    reasoning=agent.run.redact(reply.message.reasoning),
                    model=model.name,
                    tokens_so_far=reply.usage.total if reply.usage else 0,
                )
            if reply.stop == "refused":
                raise ModelError(f"{model.name} gave no answer ({reply.provider_stop}). Reword the request.")
            cut_at = reservation.output_limit
            if cut_at >= model.max_output_tokens:
                raise ModelError(
                    f"The reply was cut off at the limit of {cut_at:,} output tokens. Ask for less, or raise "
                    "the max_output_tokens setting."
                )
            self._discard(f"The reply was cut off at the {cut_at:,} tokens that the budget allowed it.")

    async def _attempt(self, messages: Sequence[Message], input_tokens: int, reservation: Reservation) -> Reply:
        self._sent, self._streamed, started = False, 0, monotonic()
        limit = reservation.output_limit
        usage: Usage | None = None
        reported_cost: float | None = None
        failure: str | None = "stopped"
        output_guess: int | None = None
        try:
            with self._agent.watched():
                request = Request(self._system, messages, self._tools, limit, self._schema, self.is_answer_due)
                reply = await self.model.reply(request, self)
            usage, reported_cost, failure = reply.usage, reply.reported_cost, None
            output_guess = limit if reply.stop == "length" else _message_tokens(reply.message)
            return reply
        except ModelError as error:
            usage, failure = error.usage, self._agent.run.redact(str(error))
            # The provider may have gone on, unheard, to the end.
            output_guess = limit if error.billed else None
            raise
        finally:
            duration = monotonic() - started
            if failure == "stopped" and self._sent:
                # Hanging up ends the generation, but hidden reasoning may have run since the start.
                output_guess = self._streamed + int((duration + 1) * FASTEST_TOKENS_A_SECOND)
            guess = None if output_guess is None else Usage(input_tokens, min(limit, output_guess))
            self._charge(reservation, usage, guess, reported_cost, duration, failure)

    def _charge(
        self,
        reservation: Reservation,
        usage: Usage | None,
        guess: Usage | None,
        reported_cost: float | None,
        duration: float,
        failure: str | None,
    ) -> None:
        agent, rates = self._agent, reservation.rates
        estimated = usage is None and guess is not None
        if usage is not None:
            cost = self.model.cost(usage)
        elif guess is None:
            usage, cost = Usage(), FREE
        elif rates is None:
            usage, cost = guess, Cost()
        else:
            parts = guess.input * rates[0], guess.output * rates[1]
            usage, cost = guess, Cost(sum(parts), *parts)
        if reported_cost is not None:
            cost = Cost(reported_cost)
        self._emit(ModelCalled(agent.id, agent.role.name, self.model.name, usage, cost, estimated, duration, failure))
        agent.run.budget.settle(reservation, (cost.total or 0.0) if rates else usage.total)

    def _discard(self, reason: str) -> None:
        self._emit(ReplyDiscarded(self._agent.id, reason))

    def sent(self) -> None:
        self._sent = True
        self.alive()

    def text(self, delta: str) -> None:
        self._agent.last_sign = monotonic()
        self._streamed += len(delta)
        if self._shown:
            self._emit(TextDelta(self._agent.id, delta))

    def reasoning(self, delta: str) -> None:
        self._agent.last_sign = monotonic()
        self._streamed += len(delta)
        if self._shown:
            self._emit(ReasoningDelta(self._agent.id, delta))

    def alive(self) -> None:
        self._agent.last_sign = monotonic()

    def notice(self, text: str, level: Level = "info") -> None:
        self.alive()
        self._agent.notice(text, level)

    def progress(self, label: str, done: int, total: int) -> None:
        self.alive()
        self._emit(Progress(label, done, total))


def _most_tokens(messages: Sequence[Message], model: str) -> int:
    """An upper bound: the model's own latest count, plus a token for each byte since."""
    total = 0
    for message in reversed(messages):
        if message.tokens_so_far and message.model == model:
            return total + message.tokens_so_far + MESSAGE_OVERHEAD * (1 + len(message.tool_calls))
        total += _message_tokens(message)
    return total


def _message_tokens(message: Message) -> int:
    calls = sum(MESSAGE_OVERHEAD + len(f"{c.id}{c.name}{json.dumps(c.arguments)}") for c in message.tool_calls)
    words = _size(message.content) + _size(message.reasoning)
    return MESSAGE_OVERHEAD + words + calls + IMAGE_TOKENS * len(message.images)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
