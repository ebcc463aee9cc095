"""What is known about each provider. The values are in `table.toml`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Provider:
    id: str
    name: str
    aliases: Sequence[str] = ()
    protocol: str = "chat"
    """The module under `wire` that speaks to it."""
    base_url: str = ""
    """May hold `{VARIABLE}` or `{VARIABLE|OTHER=default}`, filled from the environment."""
    key_variables: Sequence[str] = ()
    needs_key: bool = True
    key_header: str = ""
    """The header that carries the key, if not the protocol's usual one."""
    strong: str = ""
    cheap: str = ""
    catalogue: str = ""
    """Its id in genai-prices."""
    models: Sequence[Mapping[str, Any]] = ()
    """Other values of these fields, for the model names in which the pattern `match` is found."""

    max_output: int | None = None
    sees_images: bool = True
    images_in_results: bool = True
    """An image may sit inside a tool's result, where the protocol has a place for it."""
    thinks: bool = False
    """Ask for readable reasoning."""
    encrypts_reasoning: bool = True
    """Responses: ask for reasoning in the form that can be sent back."""
    signs_prefix: bool = False
    """Its reasoning is valid only after the very system prompt, tools and turns that it was made under."""
    cache_key: bool = False
    """Responses: name the prefix, so that requests which share it reach the same cache."""
    call_id: str = r"[a-zA-Z0-9_-]{1,40}"
    """The ids that it accepts on another model's tool calls."""
    limit_field: str = "max_tokens"
    """Chat: the name of the output limit."""
    asks_for_usage: bool = True
    """Chat: send `stream_options`."""
    calls_need_reasoning: bool = False
    """Chat: a turn with tool calls is refused without `reasoning_content`."""
    assistant_after_results: bool = False
    """Chat: a user turn may not come straight after a tool's result."""
    takes_schema: bool = True
    """It can hold an answer to a JSON Schema."""
    schema_with_tools: bool = False
    """It still calls tools while it does. Many servers force JSON from the first token, and the model guesses."""
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    def for_model(self, model: str) -> Provider:
        changes: dict[str, Any] = {}
        for entry in self.models:
            if re.search(entry["match"], model, re.IGNORECASE):
                changes |= entry
        changes.pop("match", None)
        return replace(self, **changes)

    def variable(self, suffix: str) -> str:
        """The name of one of its environment variables, such as `OPENAI_BASE_URL`."""
        return f"{self.id.upper()}_{suffix}"


@cache
def built_in_providers() -> Mapping[str, Provider]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
    return {provider_id: Provider(provider_id, **fields) for provider_id, fields in table.items()}
