"""What a tool is, and how its arguments are checked."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from hive_nb.engine.messages import Image
from hive_nb.engine.model import ToolSpec
from hive_nb.errors import HiveError

_JSON_TYPES: dict[str, type | tuple[type, ...]] = {
    "string": str,
    "integer": int,
    "number": (int, float),
    "boolean": bool,
    "array": list,
    "object": dict,
}


class ToolError(HiveError):
    """The call failed or was refused. The model reads the message and goes on."""


@dataclass(frozen=True, slots=True)
class TablePreview:
    text: str
    """The part of the result's text that it stands for."""
    rows: list[list[str]]
    """The header, then the first rows."""
    index_columns: int
    shape: tuple[int, int]
    """Of the whole table."""


class NobodyToAsk(ToolError):
    """The call needed an approval."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()
    worker: str | None = None
    """The worker that the call started."""
    tables: tuple[TablePreview, ...] = ()
    """For views only: no model reads them."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema object; `parameters()` builds one."""
    handler: Callable[..., Awaitable[ToolResult | str]]
    """Called as `handler(agent, **arguments)`. It must end promptly when cancelled."""
    read_only: bool = False
    """Only these run for read-only roles and under `approve="never"`."""
    write_parameters: frozenset[str] = frozenset()
    """Arguments that make a read-only tool change something: hidden from and refused to read-only callers."""
    parallel: bool = False
    """Later calls in the same reply need not wait for it."""
    self_timed: bool = False
    """It enforces its own time limit, so the stall watch leaves it alone."""
    lead_only: bool = False
    """No worker may use it, whatever its role lists."""
    added: bool = False
    """Not built in: roles that list `*` get it."""
    hidden: bool = False
    """Left out of listings, yet callable by whoever may use it."""
    repeatable: bool = False
    """Running it again is harmless, so a run that used it can be replayed."""

    def is_listed(self, hidden: Sequence[str], visible: Sequence[str]) -> bool:
        """The visibility gate, from the patterns of the two settings."""
        is_hidden, is_visible = (any(fnmatchcase(self.name, each) for each in side) for side in (hidden, visible))
        return not is_hidden and (is_visible if visible else not self.hidden)

    def spec(self, withheld: frozenset[str]) -> ToolSpec:
        schema = self.parameters
        if withheld & schema.get("properties", {}).keys():
            shown = {k: v for k, v in schema["properties"].items() if k not in withheld}
            schema = {**schema, "properties": shown}
        return ToolSpec(self.name, self.description, schema)

    def checked(self, arguments: dict[str, Any] | str) -> dict[str, Any]:
        """The arguments, if their names and outer types fit. A null stands for an omitted optional one."""
        if not isinstance(arguments, dict):
            raise ToolError(f"The arguments of {self.name} are not a JSON object. Send the call again.")
        properties, required = self.parameters.get("properties", {}), self.parameters.get("required", ())
        given = {name: value for name, value in arguments.items() if value is not None or name in required}
        problems = [f"{name} is missing" for name in required if name not in given]
        for name, value in given.items():
            if name in properties:
                problems += _mismatches(name, value, properties[name])
            elif self.parameters.get("additionalProperties") is False:
                problems.append(f"there is no argument {name}")
        if problems:
            raise ToolError(f"{self.name}({', '.join(properties)}): {'; '.join(problems)}.")
        return given


def parameters(required: dict[str, Any], optional: dict[str, Any] | None = None) -> dict[str, Any]:
    """The JSON Schema of a tool's arguments, from the schema of each."""
    return {
        "type": "object",
        "properties": required | (optional or {}),
        "required": list(required),
        "additionalProperties": False,
    }


def _mismatches(name: str, value: Any, schema: Any) -> list[str]:
    if not isinstance(schema, dict):
        return []
    kind = str(schema.get("type"))
    if kind in _JSON_TYPES and (
        not isinstance(value, _JSON_TYPES[kind]) or (isinstance(value, bool) and kind != "boolean")
    ):
        return [f"{name} must be of type {kind}"]
    if "enum" in schema and value not in schema["enum"]:
        return [f"{name} must be one of {', '.join(map(str, schema['enum']))}"]
    if kind in ("integer", "number"):
        if value < schema.get("minimum", value):
            return [f"{name} must be at least {schema['minimum']}"]
        if value > schema.get("maximum", value):
            return [f"{name} must be at most {schema['maximum']}"]
    if kind == "array":
        return [p for item in value for p in _mismatches(f"each of {name}", item, schema.get("items"))][:1]
    return []
