"""What the protocols share in writing a request."""

from __future__ import annotations

import hashlib
import json
import re
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, ClassVar

from hive_nb.engine.messages import Image, Message, ToolCall
from hive_nb.engine.model import Listener, Request, ToolSpec
from hive_nb.providers.table import Provider
from hive_nb.providers.wire.reply import Json, Reader, fingerprint
from hive_nb.providers.wire.schemas import strict

EMPTY = "(empty)"
"""Stands for a turn with no text, which most providers refuse."""
RESULT_IMAGES = "The images from the tool results above:"
_UNSEEN_IMAGE = "[An image is left out here because you cannot see images. Use printed numbers instead.]"

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Wire(ABC):
    """Writes one agent's requests. A conversation mostly grows at its end, so each turn is encoded once."""

    history_field: ClassVar[str] = "messages"
    key_header: ClassVar[str] = "authorization"
    reader_class: ClassVar[type[Reader]]

    def __init__(self, provider: Provider, model: str) -> None:
        self.provider = provider
        self.model = model
        self.name = f"{provider.id}:{model}"
        self._instructions: tuple[str, list[ToolSpec]] | None = None
        self._messages: list[Message] = []

    @property
    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        """The fields that stay the same through a conversation."""

    @abstractmethod
    def options(self, request: Request, limit: int) -> Json:
        """The fields that may change with each request."""

    def schema_for(self, request: Request) -> Json | None:
        """What the provider should enforce on this reply, if anything."""
        is_harmless = self.provider.schema_with_tools or request.is_answer_due or not request.tools
        return strict(request.schema) if request.schema and self.provider.takes_schema and is_harmless else None

    def opening(self, system: str) -> list[Json]:
        """History entries that come before the first turn."""
        return []

    @abstractmethod
    def assistant_turn(self, message: Message, native: Any) -> list[Json]:
        """`native` is what this model's reader kept, or None if the turn must be written from `message`."""

    @abstractmethod
    def user_turn(self, results: list[tuple[ToolCall, Message]], said: list[Message]) -> list[Json]:
        """Everything between two assistant turns: tool results, then the user's messages."""

    def headers(self, key: str) -> dict[str, str]:
        header = self.provider.key_header or self.key_header
        return {header: f"Bearer {key}" if header == "authorization" else key} if key else {}

    def body(self, request: Request, limit: int) -> bytes:
        messages, known = list(request.messages), len(self._messages)
        instructions = (request.system, list(request.tools))
        is_continued = (
            instructions == self._instructions
            and messages[:known] == self._messages
            and (len(messages) == known or messages[known].role == "assistant")
        )
        self._instructions = None  # If encoding fails part way, the next request starts over.
        if not is_continued:
            self._start(*instructions)
            known = 0
        for is_assistant, turn in groupby(messages[known:], lambda message: message.role == "assistant"):
            if is_assistant:
                for message in turn:
                    self._add_assistant_turn(message)
            else:
                self._add_user_turn(list(turn))
        self._instructions, self._messages = instructions, messages
        options = _members({**self.options(request, limit), **self.provider.extra_body})
        fields = b",".join(filter(None, (options, self._head)))
        return b'{%b,"%b":[%b]}' % (fields, self.history_field.encode(), bytes(self._history))

    def reader(self, listener: Listener) -> Reader:
        """For the response to the latest `body`."""
        return self.reader_class(self.name, listener, self._prefix.hexdigest()[:32])

    def _start(self, system: str, tools: Sequence[ToolSpec]) -> None:
        self._head = _members(self.head(system, tools))
        self._history = bytearray()
        self._prefix = hashlib.sha256(self._head)
        self._used_ids: set[str] = set()
        self._open_calls: list[tuple[str, ToolCall]] = []
        self._add(self.opening(system))
        self.head_hash = self._prefix.hexdigest()[:32]

    def _add(self, entries: list[Json]) -> None:
        if entries:
            encoded = (b"," if self._history else b"") + _members(entries)
            self._history += encoded
            self._prefix.update(encoded)

    def _add_assistant_turn(self, message: Message) -> None:
        calls = message.tool_calls
        if message.model != self.name:
            calls = tuple(replace(call, id=self._acceptable_id(call.id)) for call in calls)
        self._used_ids.update(call.id for call in calls)
        self._open_calls = [(old.id, new) for old, new in zip(message.tool_calls, calls, strict=True)]
        sent = message if calls is message.tool_calls else replace(message, tool_calls=calls)
        self._add(self.assistant_turn(sent, self._valid_native(message)))

    def _add_user_turn(self, messages: list[Message]) -> None:
        if not self.provider.sees_images:
            messages = [_without_images(message) for message in messages]
        answers: dict[str, list[Message]] = {}
        for message in messages:
            if message.call:
                answers.setdefault(message.call.id, []).append(message)
        # In the order of the calls, which is all that Gemini has to match them by.
        results = [(call, answers[old_id].pop(0)) for old_id, call in self._open_calls if answers.get(old_id)]
        self._add(self.user_turn(results, [message for message in messages if message.role == "user"]))

    def _valid_native(self, message: Message) -> Any:
        """The provider's own form of a turn, if it is this model's and nothing that it covers changed."""
        native = message.native
        if message.model != self.name or not isinstance(native, dict):
            return None
        if native.get("of") != fingerprint(message.text, message.tool_calls):
            return None
        if self.provider.signs_prefix and native.get("after") != self._prefix.hexdigest()[:32]:
            return None
        return native.get("form")

    def _acceptable_id(self, call_id: str) -> str:
        """Another model's id if it will do, else one that is the same on every request, so caches hold."""
        while call_id in self._used_ids or not re.fullmatch(self.provider.call_id, call_id):
            call_id = hashlib.sha256(ascii((call_id, len(self._used_ids))).encode()).hexdigest()[:9]
        self._used_ids.add(call_id)
        return call_id


def argument_object(call: ToolCall) -> Json:
    """Broken arguments go back as none: servers parse the history, and would refuse every later request."""
    return call.arguments if isinstance(call.arguments, dict) else {}


def function_of(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def text_of(message: Message) -> str:
    content = message.content
    return content if content and not content.isspace() else EMPTY


def base64_of(image: Image) -> str:
    return b64encode(image.data).decode("ascii")


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def _without_images(message: Message) -> Message:
    if not message.images:
        return message
    return replace(message, text=f"{message.text}\n{_UNSEEN_IMAGE}".lstrip("\n"), images=())


def _members(container: Json | list[Json]) -> bytes:
    """JSON without its outer brackets."""
    return to_json(container)[1:-1].encode("utf-8", "replace")
