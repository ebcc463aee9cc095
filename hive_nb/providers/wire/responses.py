"""OpenAI's Responses API, used without state: nothing is stored at the provider."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from hive_nb.engine.messages import Image, Message, ToolCall
from hive_nb.engine.model import Listener, Request, ToolSpec
from hive_nb.engine.usage import Usage
from hive_nb.providers.failures import Complaint
from hive_nb.providers.wire.reply import Json, Reader, count, parse_arguments, reported_cost
from hive_nb.providers.wire.request import (
    RESULT_IMAGES,
    Wire,
    argument_object,
    data_url,
    function_of,
    text_of,
    to_json,
)


class ResponsesReader(Reader):
    outcomes = {"completed": "done", "max_output_tokens": "length", "content_filter": "refused"}  # noqa: RUF012 (declared as a ClassVar in Reader)

    def __init__(self, name: str, listener: Listener, prefix: str) -> None:
        super().__init__(name, listener, prefix)
        self._items: list[Json] = []

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self.add_text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.add_reasoning(event["delta"])
            case "response.refusal.delta":
                self.is_refusal = True
                self.add_text(event["delta"])
            case "response.output_item.added" | "response.function_call_arguments.delta":
                self.has_begun = True
                self.listener.alive()
            case "response.output_item.done":  # Only here is encrypted reasoning whole.
                self._items.append(event["item"])
                self.listener.alive()
            case "response.completed" | "response.incomplete" | "response.failed":
                self._finish(event["response"], event["type"].removeprefix("response."))
            case "error":
                raise Complaint(event)

    def calls(self) -> list[ToolCall]:
        return [
            ToolCall(item["call_id"], item["name"], parse_arguments(item.get("arguments") or ""))
            for item in self._items
            if item["type"] == "function_call"
        ]

    def native(self) -> list[Json] | None:
        items = [_sendable(item) for item in self._items]
        reasoning = [item for item in items if item["type"] == "reasoning"]
        if any(not (item.get("encrypted_content") or item.get("content")) for item in reasoning):
            # It would be looked up by id, and was not stored; and the ids of later items point back to it.
            items = [{k: v for k, v in item.items() if k != "id"} for item in items if item not in reasoning]
        while items and items[-1]["type"] == "reasoning":  # Refused without the item that follows it.
            items.pop()
        return items

    def _finish(self, response: Json, status: str) -> None:
        self.stop = str((response.get("incomplete_details") or {}).get("reason") or status)
        self.has_ended = True
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details")
            self.set_usage(
                Usage(
                    count(usage, "input_tokens"),
                    count(usage, "output_tokens"),
                    count(details, "cached_tokens"),
                    count(details, "cache_write_tokens"),
                )
            )
            self.reported_cost = reported_cost(usage)
        if response.get("error"):
            raise Complaint({"error": response["error"]})


def _sendable(item: Json) -> Json:
    if item["type"] == "function_call" and isinstance(parse_arguments(item.get("arguments") or ""), str):
        return {**item, "arguments": "{}"}
    return item


class ResponsesWire(Wire):
    history_field = "input"
    reader_class = ResponsesReader

    @property
    def path(self) -> str:
        return "/responses"

    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        head: Json = {"instructions": system} if system else {}
        if tools:
            # Strict mode, the default here, would make every optional argument required.
            head["tools"] = [{"type": "function", **function_of(tool), "strict": False} for tool in tools]
        return head

    def options(self, request: Request, limit: int) -> Json:
        options = {"model": self.model, "stream": True, "store": False, "max_output_tokens": limit}
        if self.provider.thinks:
            options["reasoning"] = {"summary": "auto"}
        if self.provider.encrypts_reasoning:
            options["include"] = ["reasoning.encrypted_content"]
        if self.provider.cache_key:
            options["prompt_cache_key"] = self.head_hash
        if schema := self.schema_for(request):
            options["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": True}}
        return options

    def assistant_turn(self, message: Message, native: Any) -> list[Json]:
        if native:
            return list(native)
        has_text = message.text or not message.tool_calls
        calls = [
            {
                "type": "function_call",
                "call_id": c.id,
                "name": c.name,
                "arguments": to_json(argument_object(c)),
            }
            for c in message.tool_calls
        ]
        return [*([{"role": "assistant", "content": text_of(message)}] if has_text else []), *calls]

    def user_turn(self, results: list[tuple[ToolCall, Message]], said: list[Message]) -> list[Json]:
        items, is_inside = [], self.provider.images_in_results
        for call, message in results:
            output = _content(text_of(message), message.images if is_inside else ())
            items.append({"type": "function_call_output", "call_id": call.id, "output": output})
        if not is_inside and (images := [image for _, message in results for image in message.images]):
            items.append({"role": "user", "content": _content(RESULT_IMAGES, images)})
        return [*items, *({"role": "user", "content": _content(text_of(m), m.images)} for m in said)]


def _content(text: str, images: Sequence[Image]) -> str | list[Json]:
    parts = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]
    return [{"type": "input_text", "text": text}, *parts] if images else text


WIRE = ResponsesWire
