"""The user's own typed functions as tools."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pydantic
import pydantic_core

from hive_nb.engine.tools import Tool, ToolError
from hive_nb.errors import HiveError
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

LONGEST_RESULT = 20_000


def function_tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    read_only: bool = False,
) -> Tool:
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        raise HiveError(f"{name!r} cannot be a tool's name. Pass name= with up to 64 letters, digits and underscores.")
    arguments_model, schema = _arguments_of(function, name)

    async def call(agent: Agent, /, **arguments: Any) -> str:
        try:
            checked = arguments_model.model_validate(arguments)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Wrong arguments for {name}: {'; '.join(problems)}.") from None
        given = {str(info.alias): getattr(checked, key) for key, info in arguments_model.model_fields.items()}
        if not read_only:
            agent.run.host.note_irreversible(name)
        if inspect.iscoroutinefunction(function):
            value = await function(**given)
        else:
            # The user's connections and globals belong to the user's thread, one call at a time.
            value = await agent.run.in_caller(partial(function, **given))
        return clip(agent.run.redact(_as_text(value)), LONGEST_RESULT)

    return Tool(name, description or inspect.getdoc(function) or name, schema, call, read_only=read_only, added=True)


def _arguments_of(function: Callable[..., Any], name: str) -> tuple[type[pydantic.BaseModel], dict[str, Any]]:
    fields: dict[str, Any] = {}
    try:
        for index, parameter in enumerate(inspect.signature(function, eval_str=True).parameters.values()):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} cannot be passed by name")
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliases, since names such as `schema` and `copy` are pydantic's own.
            fields[f"argument_{index}"] = (kind, pydantic.Field(default, alias=parameter.name))
        model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        return model, model.model_json_schema()
    except (TypeError, NameError, pydantic.PydanticUserError) as error:
        raise HiveError(
            f"{name} cannot be a tool: {one_line(str(error), 120)} Give it arguments that JSON can hold, such as "
            "str, int, list[str] or a pydantic model."
        ) from None


def _as_text(value: Any) -> str:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        note = f"[first 200 of {len(value):,} rows]" if len(value) > 200 else ""
        return f"{value.head(200).to_csv()}{note}"
    return (
        value if isinstance(value, str) else pydantic_core.to_json(value, fallback=repr, bytes_mode="base64").decode()
    )
