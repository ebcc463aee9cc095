"""Everything that users and addons have added to one Hive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hive_nb.engine.hooks import Hooks
from hive_nb.engine.roles import BUILT_IN_TOOLS, Role
from hive_nb.engine.tools import Tool
from hive_nb.errors import HiveError
from hive_nb.providers.models import Providers
from hive_nb.tools.people import Channel


@dataclass
class Registry:
    providers: Providers = field(default_factory=Providers)
    hooks: Hooks = field(default_factory=Hooks)
    tools: dict[str, Tool] = field(default_factory=dict)
    reserved_tools: dict[str, str] = field(default_factory=dict)
    """The names of tools that are added run by run, each with its addon's id."""
    roles: dict[str, Role] = field(default_factory=dict)
    channels: dict[str, Channel] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    handlers: dict[str, list[tuple[str, Callable[..., Any]]]] = field(default_factory=lambda: defaultdict(list))
    """For each extension point, its (addon id, handler) pairs in the order added."""


def refuse_built_in(tool: Tool) -> None:
    if tool.name in BUILT_IN_TOOLS:
        raise HiveError(f"{tool.name} is the name of a built-in tool. Give yours another.")
