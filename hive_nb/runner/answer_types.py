"""Typed answers: a Python type as the JSON Schema that a model is given, and the check of what comes back."""

from __future__ import annotations

import json
import re
import types
import typing
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pydantic
import typing_extensions

from hive_nb.engine.answers import AnswerFormat, InvalidAnswer
from hive_nb.errors import HiveError
from hive_nb.text import one_line

_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL | re.IGNORECASE)


def answer_format(kind: Any) -> AnswerFormat:
    try:
        if isinstance(kind, str | dict | list) or not (isinstance(kind, type) or hasattr(kind, "__args__")):
            raise TypeError("It is a value, not a type.")
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(_for_pydantic(kind))
        schema = adapter.json_schema()
    except (TypeError, NameError, RecursionError, pydantic.PydanticUserError) as error:
        raise HiveError(
            f"{one_line(repr(kind), 60)} cannot be a schema. {one_line(str(error), 120)} Use a pydantic model, a "
            "dataclass, a TypedDict or a type such as list[str]."
        ) from None
    # Providers want an object at the top.
    is_wrapped = "properties" not in schema
    if is_wrapped:
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        schema = {"type": "object", "properties": {"value": schema}, "required": ["value"], **definitions}

    def parse(text: str) -> Any:
        problems = []
        for reading in _readings(text, is_wrapped):
            try:
                return adapter.validate_json(reading)
            except pydantic.ValidationError as error:
                problems.append(error.errors()[:10])
        raise InvalidAnswer("; ".join(f"{'.'.join(map(str, e['loc'])) or 'answer'}: {e['msg']}" for e in problems[0]))

    return AnswerFormat(schema, parse, () if is_wrapped else tuple(schema["properties"]))


def _readings(text: str, is_wrapped: bool) -> Iterator[str]:
    """The JSON that a reply may mean, likeliest first. Models add a code fence, or leave the wrapper out."""
    fenced = _FENCED.findall(text)
    text = fenced[0] if len(fenced) == 1 and not text.lstrip().startswith(("{", "[", '"')) else text
    if is_wrapped:
        with suppress(ValueError, RecursionError):
            if isinstance(whole := json.loads(text), dict) and list(whole) == ["value"]:
                yield json.dumps(whole["value"])
    yield text


def _for_pydantic(kind: Any) -> Any:
    """Before Python 3.12, pydantic takes only the TypedDict of typing_extensions."""
    if typing.is_typeddict(kind):
        hints = typing.get_type_hints(kind)
        marks: Any = {True: typing_extensions.Required, False: typing_extensions.NotRequired}
        fields = {name: marks[name in kind.__required_keys__][_for_pydantic(hint)] for name, hint in hints.items()}
        make: Any = typing_extensions.TypedDict
        return make(kind.__name__, fields)
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin in (list, dict, tuple, set, typing.Union, types.UnionType):
        generic: Any = typing.Union if origin is types.UnionType else origin
        return generic[tuple(map(_for_pydantic, inner))] if inner else kind
    return kind
