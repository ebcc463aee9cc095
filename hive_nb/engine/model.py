"""What the engine needs from a model. `hive_nb.providers` supplies it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from hive_nb.engine.messages import Message
from hive_nb.engine.usage import Cost, Usage
from hive_nb.errors import HiveError


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: Sequence[Message]
    """Every tool call in here is followed by exactly one result."""
    tools: Sequence[ToolSpec]
    max_output_tokens: int
    """A hard limit, reasoning included: the budget depends on it."""
    schema: dict[str, Any] | None = None
    """The JSON Schema of the final answer, for providers that can enforce one."""
    is_answer_due: bool = False
    """The model has tried to answer already, so forcing the schema costs no tool call."""


@dataclass(frozen=True, slots=True)
class Reply:
    message: Message
    usage: Usage | None
    """None if the provider reported none."""
    stop: Literal["done", "length", "refused"] = "done"
    provider_stop: str = ""
    reported_cost: float | None = None


class ModelError(HiveError):
    """A failed attempt.

    `billed` says that the model may have started work, so the attempt is charged: `usage` if that is
    final, else its worst case. `overflow` says that the conversation no longer fits.
    """

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        overflow: bool = False,
        billed: bool = False,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.overflow = overflow
        self.billed = billed
        self.usage = usage


class ModelUnusable(ModelError):
    """Every other request would fail too, as with a bad key, an empty account or a wrong address."""


class Listener(Protocol):
    """Hears one attempt as it goes. Every call is also a sign of life for the stall watch."""

    def sent(self) -> None:
        """The request is leaving: if the attempt is cancelled after this, it is charged."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def alive(self) -> None:
        """Work goes on with nothing to show, such as tool arguments arriving. Not for keep-alive pings."""

    def notice(self, text: str, level: Literal["info", "warning"] = "info") -> None: ...

    def progress(self, label: str, done: int, total: int) -> None:
        """A long preparation, in bytes."""


class Model(Protocol):
    """One agent's connection to one model. All of a process's models are used on one event loop."""

    @property
    def name(self) -> str:
        """`provider:name`."""

    @property
    def max_output_tokens(self) -> int: ...

    def cost(self, usage: Usage) -> Cost: ...

    def highest_rates(self, input_tokens: int) -> tuple[float, float] | None:
        """The most dollars that one input and one output token can cost, or None with no known price."""

    async def ready(self, listener: Listener) -> None:
        """Wait until a request may be sent: a rate limit has passed, or the model has loaded."""

    async def reply(self, request: Request, listener: Listener) -> Reply:
        """Make one attempt. Returns only a complete reply, else raises `ModelError`."""

    def back_off(self, error: ModelError, attempt: int) -> float | None:
        """After failed attempt number `attempt` (from 1): how long `ready` will wait, or None to give up."""

    async def aclose(self) -> None: ...
