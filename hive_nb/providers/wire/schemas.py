"""A JSON Schema in the subset that providers can enforce. The whole schema is in the prompt, and is checked later."""

from __future__ import annotations

from typing import Any

_KEPT = frozenset({"type", "enum", "const", "description", "$ref"})


class _Unenforceable(Exception):
    pass


def strict(schema: dict[str, Any]) -> dict[str, Any] | None:
    """Closed objects with every field required, and no limits on values. None for maps, tuples and `Any`."""
    try:
        return _strict(schema)
    except _Unenforceable:
        return None


def _strict(schema: Any) -> dict[str, Any]:
    if not isinstance(schema, dict) or not schema.keys() & {"type", "enum", "const", "$ref", "anyOf", "oneOf"}:
        raise _Unenforceable
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    subset = {key: value for key, value in schema.items() if key in _KEPT}
    if "$defs" in schema:
        subset["$defs"] = {name: _strict(inner) for name, inner in schema["$defs"].items()}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        subset["anyOf"] = [_strict(choice) for choice in choices]
    if schema.get("type") == "array":
        subset["items"] = _strict(schema.get("items"))
    if schema.get("type") == "object":
        if "properties" not in schema:
            raise _Unenforceable
        fields = {name: _strict(inner) for name, inner in schema["properties"].items()}
        subset |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    return subset
