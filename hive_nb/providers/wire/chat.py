"""OpenAI's Chat Completions, in the dialects that compatible servers speak."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from hive_nb.engine.messages import Image, Message, ToolCall
from hive_nb.engine.model import Listener, Request, ToolSpec
from hive_nb.engine.usage import Usage
from hive_nb.providers.failures import Complaint
from hive_nb.providers.wire.reply import (
    Json,
    Reader,
    count,
    parse_arguments,
    reported_cost,
    with_distinct_ids,
)
from hive_nb.providers.wire.request import (
    RESULT_IMAGES,
    Wire,
    argument_object,
    data_url,
    function_of,
    text_of,
    to_json,
)

_GROWING_FIELDS = ("text", "summary", "thinking")


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None
    """Where Google's compatible endpoint puts a signature."""


class ChatReader(Reader):
    outcomes = {  # noqa: RUF012 (declared as a ClassVar in Reader)
        **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), "length"),
        **dict.fromkeys(("content_filter", "sensitive", "refusal"), "refused"),
        **dict.fromkeys(("error", "network_error", "insufficient_system_resource", "abort"), "failed"),
    }
    other_outcome = "done"

    def __init__(self, name: str, listener: Listener, prefix: str) -> None:
        super().__init__(name, listener, prefix)
        self._calls: list[_Call] = []
        self._call_at: dict[Any, _Call] = {}
        self._reasoning_field = ""
        self._signed: dict[str, list[Json]] = {}

    def take(self, event: Json) -> None:
        if choices := event.get("choices"):
            self.has_begun = True
            choice = choices[0]
            if delta := choice.get("delta"):
                content = delta.get("content")
                if len(delta) > 1 or not isinstance(content, str):
                    self._take_more_than_text(delta)
                if content and isinstance(content, str):
                    self.add_text(content)
            if finish := choice.get("finish_reason"):
                self.stop = str(finish)
                if choice.get("error"):
                    raise Complaint(choice)
            if "usage" in choice:
                self._take_usage(choice["usage"])
        elif event.get("object") == "error":
            raise Complaint(event)
        if "x_groq" in event:
            self._take_usage(event["x_groq"].get("usage"))
        if usage := event.get("usage"):
            self._take_usage(usage)

    def calls(self) -> list[ToolCall]:
        return with_distinct_ids(
            [ToolCall(call.id, call.name, parse_arguments("".join(call.arguments))) for call in self._calls]
        )

    def native(self) -> Json:
        form: Json = dict(self._signed)
        if self._reasoning_field and "reasoning_details" not in form:
            form["reasoning_field"] = self._reasoning_field
        if any(call.extra_content for call in self._calls):
            form["extra_content"] = [call.extra_content for call in self._calls]
        return form

    def _take_more_than_text(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):
            if delta.get(name):
                self._reasoning_field = name
                self.add_reasoning(delta[name])
                break
        for name in ("reasoning_details", "thinking_blocks"):
            for fragment in delta.get(name) or ():
                _merge(self._signed.setdefault(name, []), fragment)
                self.listener.alive()
        if isinstance(delta.get("content"), list):
            self._take_parts(delta["content"])
        if delta.get("refusal"):
            self.is_refusal = True
            self.add_text(delta["refusal"])
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)

    def _take_parts(self, parts: list[Json]) -> None:
        for part in parts:
            if part.get("type") == "thinking":
                self._reasoning_field = "content"
                self.add_reasoning("".join(piece.get("text", "") for piece in part["thinking"]))
            elif part.get("text"):
                self.add_text(part["text"])

    def _take_call(self, fragment: Json) -> None:
        function, call_id = fragment.get("function") or {}, str(fragment.get("id") or "")
        index, name = fragment.get("index"), str(function.get("name") or "")
        call = self._call_at.get(index)
        # Some servers number every call 0, or none at all. Then a name with a new id starts the next.
        if call is None or (name and call.name and (call_id != call.id if call_id else index is None)):
            call = self._call_at[index] = _Call()
            self._calls.append(call)
        call.id, call.name = call.id or call_id, call.name or name
        call.extra_content = call.extra_content or fragment.get("extra_content")
        if arguments := function.get("arguments"):
            call.arguments.append(arguments if isinstance(arguments, str) else to_json(arguments))
        self.listener.alive()

    def _take_usage(self, usage: Json | None) -> None:
        if not usage:
            return
        prompt, details = count(usage, "prompt_tokens"), usage.get("prompt_tokens_details")
        # xAI leaves reasoning out of `completion_tokens`, but not out of the total.
        output = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - prompt)
        cached = (
            count(details, "cached_tokens") or count(usage, "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
        )
        written = count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens")
        self.set_usage(Usage(prompt, output, cached, written))
        self.reported_cost = reported_cost(usage)


def _merge(blocks: list[Json], fragment: Json) -> None:
    """Join a piece of OpenRouter's or LiteLLM's reasoning to its block, which a signature or data closes."""
    last = blocks[-1] if blocks else None
    if (
        last is None
        or any(last.get(name) != fragment.get(name) for name in ("type", "index"))
        or last.get("data")
        or (last.get("signature") and "index" not in last)
    ):
        blocks.append(dict(fragment))
        return
    for name, value in fragment.items():
        if value:
            last[name] = (last.get(name) or "") + value if name in _GROWING_FIELDS else value


class ChatWire(Wire):
    reader_class = ChatReader

    @property
    def path(self) -> str:
        return "/chat/completions"

    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        return {"tools": [{"type": "function", "function": function_of(t)} for t in tools]} if tools else {}

    def options(self, request: Request, limit: int) -> Json:
        options = {"model": self.model, "stream": True, self.provider.limit_field: limit}
        if self.provider.asks_for_usage:
            options["stream_options"] = {"include_usage": True}
        if schema := self.schema_for(request):
            named = {"name": "answer", "schema": schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": named}
        return options

    def opening(self, system: str) -> list[Json]:
        return [{"role": "system", "content": system}] if system else []

    def assistant_turn(self, message: Message, native: Any) -> list[Json]:
        form = native or {}
        turn: Json = {
            "role": "assistant",
            "content": message.text if message.tool_calls else text_of(message),
        }
        if message.tool_calls:
            turn["tool_calls"] = [_call(call) for call in message.tool_calls]
            for call, extra in zip(turn["tool_calls"], form.get("extra_content", ()), strict=False):
                if extra:
                    call["extra_content"] = extra
            if self.provider.calls_need_reasoning:
                own = message.reasoning if message.model == self.name else ""
                turn["reasoning_content"] = own or " "
        if form.get("reasoning_field") == "content":
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}
            text = [{"type": "text", "text": turn["content"]}] if turn["content"] else []
            turn["content"] = [thinking, *text]
        elif "reasoning_field" in form:
            turn[form["reasoning_field"]] = message.reasoning
        return [turn | {name: form[name] for name in ("reasoning_details", "thinking_blocks") if name in form}]

    def user_turn(self, results: list[tuple[ToolCall, Message]], said: list[Message]) -> list[Json]:
        answers = [{"role": "tool", "tool_call_id": call.id, "content": text_of(m)} for call, m in results]
        images = [image for _, message in results for image in message.images]
        turns = [_user(RESULT_IMAGES, images)] if images else []
        turns += [_user(text_of(message), message.images) for message in said]
        if answers and turns and self.provider.assistant_after_results:
            answers.append({"role": "assistant", "content": "I have the results."})
        return [*answers, *turns]


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": to_json(argument_object(call))}
    return {"id": call.id, "type": "function", "function": function}


def _user(text: str, images: Sequence[Image]) -> Json:
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if images else text}


WIRE = ChatWire
