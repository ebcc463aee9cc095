"""An MCP server's names, schemas and results, in the forms that every provider accepts."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hive_nb.engine.messages import Image
from hive_nb.engine.tools import ToolResult
from hive_nb.text import clip

if TYPE_CHECKING:
    from mcp.types import CallToolResult

LONGEST_NAME = 64
LONGEST_RESULT = 40_000
LARGEST_IMAGE = 3_750_000  # Five megabytes in base64.
MOST_IMAGES = 8
_IMAGE_STARTS = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)", re.DOTALL)
_COMBINERS = ("anyOf", "oneOf", "allOf")


def valid_name(name: str) -> str:
    """A name that had to change ends in a hash, so that two names stay two."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= LONGEST_NAME:
        return name
    return f"{plain[: LONGEST_NAME - 9]}_{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Providers want a plain object at the top. The server still checks the arguments against its own schema."""
    branches = [branch for key in _COMBINERS if isinstance(schema.get(key), list) for branch in schema[key]]
    properties: dict[str, Any] = {}
    for part in (*branches, schema):
        if isinstance(part, dict) and isinstance(part.get("properties"), dict):
            properties |= part["properties"]
    required = schema["required"] if isinstance(schema.get("required"), list) else []
    kept = {key: value for key, value in schema.items() if key not in (*_COMBINERS, "$schema", "not", "enum")}
    names = [name for name in required if isinstance(name, str) and name in properties]
    return kept | {"type": "object", "properties": properties, "required": names}


def tool_result(result: CallToolResult, redact: Callable[[str], str]) -> ToolResult:
    parts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        item: Any = getattr(block, "resource", block)
        encoded = getattr(item, "data", None) or getattr(item, "blob", None)
        if hasattr(item, "text"):
            parts.append(item.text)
        elif not encoded:
            parts.append(f"[A link: {item.uri}]" if hasattr(item, "uri") else "[Empty content.]")
        elif len(images) < MOST_IMAGES and (image := _image(encoded)):
            images.append(image)
            parts.append("[An image.]")
        else:
            parts.append(f"[Left out: {item.mime_type or 'binary'} content that a model cannot be sent.]")
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return ToolResult(clip(redact("\n".join(parts)), LONGEST_RESULT), bool(result.is_error), tuple(images))


def _image(encoded: str) -> Image | None:
    """By its bytes, since a provider refuses the whole request over a mislabelled image."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return None
    kind = _IMAGE_STARTS.match(data)
    return Image(data, f"image/{kind.lastgroup}") if kind and len(data) <= LARGEST_IMAGE else None
