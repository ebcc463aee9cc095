"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.model import Listener, Request, ToolSpec
from hive_nb.engine.usage import Usage
from hive_nb.providers.wire.reply import Json, Reader, count, parse_arguments
from hive_nb.providers.wire.request import Wire, argument_object, base64_of, text_of

_VERSION = "2023-06-01"  # Nothing that Hive sends differs in later ones, and gateways know this one.
_CACHE = {"type": "ephemeral"}
_GROWING_FIELD = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class AnthropicReader(Reader):
    outcomes = {  # noqa: RUF012 (declared as a ClassVar in Reader)
        **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "done"),
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
        "refusal": "refused",
    }

    def __init__(self, name: str, listener: Listener, prefix: str) -> None:
        super().__init__(name, listener, prefix)
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._counts: Json = {}
        self._has_stopped = False

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if name := _GROWING_FIELD.get(event["delta"]["type"]):
                    self._grow(event["index"], name, event["delta"][name])
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                for name in ("text", "thinking"):
                    self._grow(event["index"], name, block.get(name))
            case "message_start":
                self.has_begun = True
                self._take_usage(event["message"].get("usage"))
            case "message_delta":
                self.stop = str(event["delta"].get("stop_reason") or self.stop)
                self._take_usage(event.get("usage"))
            case "message_stop":
                self._has_stopped = self.has_ended = True

    @property
    def is_whole(self) -> bool:
        return self._has_stopped and super().is_whole

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(block["id"], block["name"], self._arguments(index))
            for index, block in self._blocks.items()
            if block["type"] == "tool_use"
        ]

    def native(self) -> list[Json] | None:
        if all(block["type"] in ("text", "tool_use") for block in self._blocks.values()):
            return None
        for (index, name), pieces in self._pieces.items():
            if name == "partial_json":
                arguments = self._arguments(index)
                self._blocks[index]["input"] = arguments if isinstance(arguments, dict) else {}
            else:
                self._blocks[index][name] = "".join(pieces)
        return [block for block in self._blocks.values() if block["type"] != "text" or block["text"]]

    def _grow(self, index: int, name: str, piece: str | None) -> None:
        if piece and name == "text":
            self.add_text(piece)
        elif piece and name == "thinking":
            self.add_reasoning(piece)
        else:
            self.listener.alive()
        if piece:
            self._pieces.setdefault((index, name), []).append(piece)

    def _arguments(self, index: int) -> Json | str:
        if pieces := self._pieces.get((index, "partial_json")):
            return parse_arguments("".join(pieces))
        return dict(self._blocks[index].get("input") or {})

    def _take_usage(self, usage: Json | None) -> None:
        self._counts |= {name: value for name, value in (usage or {}).items() if value}  # Running totals.
        fresh, output, cached, written = (
            count(self._counts, f"{kind}_tokens")
            for kind in ("input", "output", "cache_read_input", "cache_creation_input")
        )
        self.set_usage(Usage(fresh + cached + written, output, cached, written))


class AnthropicWire(Wire):
    key_header = "x-api-key"
    reader_class = AnthropicReader

    @property
    def path(self) -> str:
        return "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {**super().headers(key), "anthropic-version": _VERSION}

    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        head: Json = {}
        if system:
            # This mark lets agents of one role share the tools and system prompt, whatever their tasks.
            head["system"] = [{"type": "text", "text": system, "cache_control": _CACHE}]
        if tools:
            head["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in tools
            ]
        return head

    def options(self, request: Request, limit: int) -> Json:
        # At the top level the mark moves to the last block by itself, so no turn's bytes ever change.
        options = {"model": self.model, "stream": True, "max_tokens": limit, "cache_control": _CACHE}
        if self.provider.thinks:
            options["thinking"] = {"type": "adaptive", "display": "summarized"}
        if schema := self.schema_for(request):
            options["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return options

    def assistant_turn(self, message: Message, native: Any) -> list[Json]:
        has_text = bool(message.text.strip())
        if native and (has_text or message.tool_calls):
            return [{"role": "assistant", "content": native}]
        text = [{"type": "text", "text": text_of(message)}] if has_text or not message.tool_calls else []
        calls = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": argument_object(call)}
            for call in message.tool_calls
        ]
        return [{"role": "assistant", "content": [*text, *calls]}]

    def user_turn(self, results: list[tuple[ToolCall, Message]], said: list[Message]) -> list[Json]:
        answers = [
            {"type": "tool_result", "tool_use_id": call.id, "content": _blocks(m), "is_error": m.is_error}
            for call, m in results
        ]
        return [{"role": "user", "content": [*answers, *(b for message in said for b in _blocks(message))]}]


def _blocks(message: Message) -> list[Json]:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": i.media_type, "data": base64_of(i)}}
        for i in message.images
    ]
    return [{"type": "text", "text": text_of(message)}, *images]


WIRE = AnthropicWire
