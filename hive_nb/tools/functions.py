"""Users' and addons' functions as tools."""

from __future__ import annotations

import inspect
import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

from hive_nb.engine.approvals import Approval
from hive_nb.engine.tools import Tool, ToolError, ToolResult
from hive_nb.errors import HiveError
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

LONGEST_RESULT = 20_000
MOST_ITEMS = 1000
Checker = Callable[[dict[str, Any]], dict[str, Any]]


def function_tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: dict[str, Any] | None = None,
    read_only: bool = False,
    needs_approval: bool = False,
    hidden: bool = False,
    lead_only: bool = False,
    with_agent: bool = False,
    repeatable: bool = False,
    self_timed: bool = False,
) -> Tool:
    """docs/addons.md explains each detail."""
    if not callable(function):
        raise HiveError(f"A tool must be a function, not {type(function).__name__}. Give its name as name=.")
    if parameters is not None and not (isinstance(parameters, dict) and parameters.get("type") == "object"):
        raise HiveError('parameters must be a JSON Schema such as {"type": "object", "properties": {...}}.')
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
        raise HiveError(f"{name!r} cannot be a tool's name. Pass name= with up to 64 letters, digits and underscores.")
    schema, check = (parameters, dict) if parameters is not None else _from_annotations(function, name, int(with_agent))

    async def call(agent: Agent, /, **arguments: Any) -> ToolResult | str:
        bound = partial(function, *[agent] * with_agent, **check(arguments))
        if needs_approval:
            detail = json.dumps(arguments, indent=2, ensure_ascii=False)
            await agent.run.approvals.require(Approval(f"tool:{name}", f"call the tool {name}", detail))
        if not (read_only or repeatable):
            agent.run.host.note_irreversible(name)
        # The user's connections and globals belong to the user's thread, one call at a time.
        is_async = inspect.iscoroutinefunction(function)
        value = bound() if is_async else await agent.run.in_caller(lambda: _presented(bound()))
        try:
            value = _presented(await value) if inspect.isawaitable(value) else value
        except SystemExit as error:  # It would end the loop that all runs share.
            raise ToolError(f"The code raised {error!r}.") from None
        return value if isinstance(value, ToolResult) else clip(agent.run.redact(value), LONGEST_RESULT)

    return Tool(
        name,
        description or inspect.getdoc(function) or name,
        schema,
        call,
        read_only=read_only,
        lead_only=lead_only,
        added=True,
        hidden=hidden,
        repeatable=repeatable,
        self_timed=self_timed,
    )


def _from_annotations(function: Callable[..., Any], name: str, skipped: int) -> tuple[dict[str, Any], Checker]:
    import pydantic
    from pydantic.fields import FieldInfo

    fields: dict[str, Any] = {}
    try:
        for parameter in list(inspect.signature(function, eval_str=True).parameters.values())[skipped:]:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} cannot be passed by name.")
            kind = Any if parameter.annotation is parameter.empty else parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            if isinstance(default, FieldInfo):
                kind, default = Annotated[kind, default], ...
            # Aliases, since names such as `schema` and `copy` are pydantic's own.
            fields[f"argument_{len(fields)}"] = (kind, pydantic.Field(default, alias=parameter.name))
        model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        schema = model.model_json_schema()
    except (TypeError, NameError, pydantic.PydanticUserError) as error:
        raise HiveError(
            f"{name} cannot be a tool: {one_line(str(error), 120)} Give it arguments that JSON can hold, such as "
            "str, int, list[str] or a pydantic model."
        ) from None

    def check(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            checked = model.model_validate(arguments)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise ToolError(f"Wrong arguments for {name}: {'; '.join(problems)}.") from None
        return {str(info.alias): getattr(checked, key) for key, info in model.model_fields.items()}

    return schema, check


def _presented(value: Any) -> Any:
    """Text, unless it is a whole result or still to be awaited."""
    if isinstance(value, str | ToolResult) or inspect.isawaitable(value):
        return value
    if isinstance(value, Iterator):
        items = list(islice(value, MOST_ITEMS + 1))
        return _presented(items[:MOST_ITEMS]) + (f"\n[first {MOST_ITEMS:,} items]" if len(items) > MOST_ITEMS else "")
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        note = f"[first 200 of {len(value):,} rows]" if len(value) > 200 else ""
        return f"{value.head(200).to_csv()}{note}"
    from pydantic_core import to_json

    return to_json(value, fallback=_plain, bytes_mode="base64").decode()


def _plain(value: Any) -> Any:
    return value.tolist() if type(value).__module__ == "numpy" and hasattr(value, "tolist") else repr(value)
