"""Google's Gemini API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from hive_nb.engine.messages import Image, Message, ToolCall
from hive_nb.engine.model import Listener, Request, ToolSpec
from hive_nb.engine.usage import Usage
from hive_nb.providers.table import Provider
from hive_nb.providers.wire.reply import Json, Reader, count, with_distinct_ids
from hive_nb.providers.wire.request import Wire, argument_object, base64_of, text_of

_UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in on calls that Gemini did not make.
_REFUSALS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")


class GeminiReader(Reader):
    outcomes = {"STOP": "done", "MAX_TOKENS": "length", **dict.fromkeys(_REFUSALS, "refused")}  # noqa: RUF012 (declared as a ClassVar in Reader)

    def __init__(self, name: str, listener: Listener, prefix: str) -> None:
        super().__init__(name, listener, prefix)
        self._parts: list[Json | list[str]] = []
        """Parts to send back as they came, and between them runs of plain text."""
        self._counts: Json | None = None

    def take(self, event: Json) -> None:
        self.has_begun = True
        if candidates := event.get("candidates"):
            for part in (candidates[0].get("content") or {}).get("parts") or ():
                self._take_part(part)
            self.stop = str(candidates[0].get("finishReason") or self.stop)
        elif reason := (event.get("promptFeedback") or {}).get("blockReason"):
            self.stop, self.is_refusal = str(reason), True
        self._counts = event.get("usageMetadata") or self._counts
        if self.stop:
            prompt, output, thoughts, cached = (
                count(self._counts, f"{kind}TokenCount")
                for kind in ("prompt", "candidates", "thoughts", "cachedContent")
            )
            self.set_usage(Usage(prompt, output + thoughts, cached))

    def calls(self) -> list[ToolCall]:
        calls = [p["functionCall"] for p in self._parts if isinstance(p, dict) and "functionCall" in p]
        return with_distinct_ids(
            [ToolCall(call.get("id", ""), call["name"], dict(call.get("args") or {})) for call in calls]
        )

    def native(self) -> list[Json] | None:
        if all(isinstance(part, list) for part in self._parts):
            return None
        return [{"text": "".join(part)} if isinstance(part, list) else part for part in self._parts]

    def _take_part(self, part: Json) -> None:
        text = part.get("text")
        if not text:
            self.listener.alive()
        elif part.get("thought"):
            self.add_reasoning(text)
        else:
            self.add_text(text)

        if text is None or "thoughtSignature" in part:
            self._parts.append(part)
        elif text and not part.get("thought"):
            if self._parts and isinstance(self._parts[-1], list):
                self._parts[-1].append(text)
            else:
                self._parts.append([text])


class GeminiWire(Wire):
    history_field = "contents"
    key_header = "x-goog-api-key"
    reader_class = GeminiReader

    def __init__(self, provider: Provider, model: str) -> None:
        super().__init__(provider, model)
        self._ids_from_gemini: set[str] = set()

    @property
    def path(self) -> str:
        model = quote(self.model.removeprefix("models/"), safe="", errors="replace")
        return f"/v1beta/models/{model}:streamGenerateContent?alt=sse"

    def head(self, system: str, tools: Sequence[ToolSpec]) -> Json:
        head: Json = {"systemInstruction": {"role": "user", "parts": [{"text": system}]}} if system else {}
        if tools:
            functions = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in tools
            ]
            head["tools"] = [{"functionDeclarations": functions}]
        return head

    def options(self, request: Request, limit: int) -> Json:
        config: Json = {"maxOutputTokens": limit}
        if self.provider.thinks:
            config["thinkingConfig"] = {"includeThoughts": True}
        if (schema := self.schema_for(request)) and (self.provider.schema_with_tools or not request.tools):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        return {"generationConfig": config}

    def assistant_turn(self, message: Message, native: Any) -> list[Json]:
        parts: list[Json] = native or [
            {"functionCall": {"name": call.name, "args": argument_object(call)}} for call in message.tool_calls
        ]
        if not native:
            if parts and self.provider.thinks:
                parts[0]["thoughtSignature"] = _UNSIGNED
            if message.text or not parts:
                parts.insert(0, {"text": text_of(message)})
        self._ids_from_gemini = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
        return [{"role": "model", "parts": parts}]

    def user_turn(self, results: list[tuple[ToolCall, Message]], said: list[Message]) -> list[Json]:
        answers, rest = [], []
        for call, message in results:
            key = "error" if message.is_error else "output"
            answer: Json = {"name": call.name, "response": {key: message.content}}
            if call.id in self._ids_from_gemini:
                answer["id"] = call.id
            if not self.provider.images_in_results:
                rest += _inline(message.images)
            elif message.images:
                answer["parts"] = _inline(message.images)
            answers.append({"functionResponse": answer})
        for message in said:
            rest += [{"text": text_of(message)}, *_inline(message.images)]
        # A turn that answers calls holds the answers and nothing else.
        return [{"role": "user", "parts": parts} for parts in (answers, rest) if parts]


def _inline(images: Sequence[Image]) -> list[Json]:
    return [{"inlineData": {"mimeType": image.media_type, "data": base64_of(image)}} for image in images]


WIRE = GeminiWire
