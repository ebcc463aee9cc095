"""A conversation, in the one shape that every provider is translated to and from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True)
class Image:
    data: bytes
    media_type: str = "image/png"


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any] | str
    """A string is what the model wrote when that was not a JSON object. Such a call never runs."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    context: str = ""
    """User turns: what Hive adds before the user's own words, such as the description of variables."""
    images: tuple[Image, ...] = ()

    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    model: str = ""
    """Assistant turns: the `provider:name` that wrote it."""
    native: Any = None
    """Assistant turns: the provider's own form (plain JSON), to send back only to that provider."""
    tokens_so_far: int = 0
    """Assistant turns: the conversation's size up to and including this turn, as `model` counted it."""

    call: ToolCall | None = None
    """Tool turns: the call that this answers."""
    is_error: bool = False

    @property
    def content(self) -> str:
        """The text to send."""
        return f"{self.context}\n\n{self.text}" if self.context else self.text
