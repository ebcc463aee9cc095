"""A table of named commands with checked arguments, for the sockets and for MCP."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from hive_nb.engine.calling import called
from hive_nb.engine.tools import Tool, parameters

if TYPE_CHECKING:
    import pandas as pd

Handler = TypeVar("Handler", bound=Callable[..., Any])
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}
COUNT = {"type": "integer", "minimum": 0, "maximum": 10**9}
TEXTS = {"type": "array", "items": TEXT}
OBJECT = {"type": "object"}


class Commands(dict[str, Tool]):
    def add(
        self, name: str, required: dict[str, Any] | None = None, /, *, read_only: bool = False, **optional: Any
    ) -> Callable[[Handler], Handler]:
        """The handler's docstring describes the command. A plain handler runs on a thread."""

        def register(handler: Handler) -> Handler:
            schema = parameters(required or {}, optional)
            self[name] = Tool(name, handler.__doc__ or "", schema, handler, read_only=read_only)
            return handler

        return register


async def carry_out(command: Tool, context: Any, given: dict[str, Any]) -> Any:
    """The handler gets `context` first, then the arguments in snake case."""
    arguments = {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in command.checked(given).items()}
    return await called(partial(command.handler, context, **arguments))


def rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    return list(json.loads(frame.to_json(orient="records", date_format="iso")))
