"""What the protocols share in reading a reply."""

from __future__ import annotations

import hashlib
import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.model import Listener, Reply
from hive_nb.engine.usage import Usage
from hive_nb.providers.failures import Complaint

Json = dict[str, Any]
Outcome = Literal["done", "length", "refused", "failed"]

_decode = json.JSONDecoder(strict=False).raw_decode


class Reader(ABC):
    """Gathers the events of one response. One of the wrong shape raises whatever Python raises for it."""

    outcomes: ClassVar[Mapping[str, Outcome]]
    """What the provider's stop values mean."""
    other_outcome: ClassVar[Outcome] = "failed"

    def __init__(self, name: str, listener: Listener, prefix: str) -> None:
        self.listener = listener
        self._name = name
        self._prefix = prefix
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.usage: Usage | None = None
        self.reported_cost: float | None = None
        self.stop = ""
        self.is_refusal = False
        self.has_begun = False
        """The model has started work, so a failure from here on is billed."""
        self.has_ended = False
        """The protocol's last event, or a clean end of the stream, was seen."""

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def calls(self) -> list[ToolCall]: ...

    @abstractmethod
    def native(self) -> Any:
        """What must go back to this model beyond the text and the calls, or None."""

    def feed(self, data: str) -> None:
        if self.has_ended:
            return
        data = data.strip()
        if data == "[DONE]":
            self.has_ended = True
        elif data:
            event, end = _decode(data)
            if end != len(data):
                raise ValueError("more than one value in an event")
            if event.get("error"):
                raise Complaint(event)
            self.take(event)

    def add_text(self, delta: str) -> None:
        self.text.append("" + delta)  # Anything but a string raises here, before anyone hears of it.
        self.listener.text(delta)

    def add_reasoning(self, delta: str) -> None:
        self.reasoning.append("" + delta)
        self.listener.reasoning(delta)

    def set_usage(self, usage: Usage) -> None:
        if usage.total:  # Servers that do not count send zeros.
            self.usage = usage

    @property
    def is_whole(self) -> bool:
        return self.has_ended and bool(self.stop)

    @property
    def final_usage(self) -> Usage | None:
        """Counts that came before the stop reason are only running totals."""
        return self.usage if self.stop and self.has_ended else None

    def reply(self) -> Reply:
        outcome = "refused" if self.is_refusal else self.outcomes.get(self.stop, self.other_outcome)
        if outcome == "failed":
            raise Complaint(f"the reply ended with {self.stop}")
        text, calls, form = _joined(self.text), tuple(self.calls()), self.native()
        if not all(isinstance(call.id, str) and isinstance(call.name, str) for call in calls):
            raise TypeError("a call's id or name is not text")
        message = Message(
            "assistant",
            text,
            reasoning=_joined(self.reasoning),
            tool_calls=calls,
            model=self._name,
            native={"form": form, "of": fingerprint(text, calls), "after": self._prefix} if form else None,
            tokens_so_far=self.usage.total if self.usage else 0,
        )
        return Reply(message, self.usage, outcome, self.stop, self.reported_cost)


def fingerprint(text: str, calls: Sequence[ToolCall]) -> str:
    """Tells whether a turn was edited after its native form was kept."""
    content = json.dumps([text, [(call.id, call.name, call.arguments) for call in calls]], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:32]


def parse_arguments(text: str) -> Json | str:
    try:
        arguments = json.loads(text.strip() or "{}", strict=False, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        return text
    return arguments if isinstance(arguments, dict) else text


def with_distinct_ids(calls: list[ToolCall]) -> list[ToolCall]:
    """Some servers give no ids, or the same one twice. Nine characters suit every provider."""
    by_id: dict[str, ToolCall] = {}
    for call in calls:
        call_id = call.id if call.id and call.id not in by_id else os.urandom(5).hex()[:9]
        by_id[call_id] = ToolCall(call_id, call.name, call.arguments)
    return list(by_id.values())


def count(counts: Json | None, name: str) -> int:
    """A token count. One that is absent or makes no sense is 0, never a refund."""
    value = counts.get(name) if counts else None
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


def reported_cost(usage: Json) -> float | None:
    """The dollars that OpenRouter or xAI say that a call cost."""
    cost = usage.get("cost")
    if isinstance(ticks := usage.get("cost_in_usd_ticks"), int):
        cost = ticks / 1e10
    elif usage.get("is_byok") and cost is not None:  # The model's maker bills the rest to the user's own key.
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return float(cost) if isinstance(cost, int | float) and 0 <= cost < math.inf else None


def _finite(number: str) -> float:
    """NaN and infinity are not JSON, so they could not be sent back."""
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


def _joined(pieces: list[str]) -> str:
    # An emoji may arrive as two escaped halves, in two events.
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
