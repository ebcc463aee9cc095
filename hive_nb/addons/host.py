"""What an addon's `initialize` is given. All that it adds through this goes when it is unmounted."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hive_nb.addons.registry import Registry, refuse_built_in
from hive_nb.engine.roles import BUILT_IN_ROLES, new_role
from hive_nb.errors import HiveError
from hive_nb.providers.table import Provider
from hive_nb.tools.functions import function_tool
from hive_nb.tools.people import Channel, Channels

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent
    from hive_nb.hive import Hive
    from hive_nb.redaction import Redactor


class AddonHost:
    def __init__(self, addon_id: str, config: Mapping[str, Any], hive: Hive, registry: Registry) -> None:
        self.id, self.config, self.hive = addon_id, config, hive
        self._registry = registry
        self._added: ExitStack | None = ExitStack()

    @property
    def redact(self) -> Redactor:
        """The Hive's own. `redact.add(secret)` keeps a value out of all that its runs show, store and send."""
        return self.hive._parts.redact

    @property
    def channels(self) -> Channels:
        return self._registry.channels

    def add_tool(self, function: Callable[..., Any], *, named_only: bool = False, **details: Any) -> None:
        """The details are those of `function_tool`. With `named_only`, a role must list the tool to get it."""
        tool = replace(function_tool(function, **details), added=not named_only)
        refuse_built_in(tool)
        self._put("tool", self._registry.tools, tool.name, tool, taken=tool.name in self._registry.reserved_tools)

    def reserve_tool(self, name: str) -> None:
        """Keep other addons from a name that this one gives to a tool run by run."""
        self._put("tool", self._registry.reserved_tools, name, self.id)

    def add_role(
        self,
        name: str,
        prompt: str,
        *,
        description: str = "",
        tools: Sequence[str] | None = None,
        read_only: bool | None = None,
        max_turns: int | None = None,
        model: str = "",
        driver: Callable[[Agent], Awaitable[None]] | None = None,
    ) -> None:
        """A `driver` does the agent's work in place of a model."""
        role = replace(new_role(name, prompt, description, tools, read_only, max_turns, model), driver=driver)
        self._put("role", self._registry.roles, name, role, taken=name in BUILT_IN_ROLES)

    def add_provider(self, id: str, *, key_variable: str = "", **fields: Any) -> None:
        """The fields are those of the provider table: `base_url`, `protocol`, `strong`, `cheap`, ..."""
        keys: dict[str, Any] = {
            "key_variables": [key_variable] if key_variable else [],
            "needs_key": bool(key_variable),
        }
        provider = Provider(id.lower(), fields.pop("name", id), **keys | fields)
        self._put("provider", self._registry.providers.table, provider.id, provider, taken=provider.id == "local")

    def add_channel(
        self, name: str, send: Callable[[str], Any], send_file: Callable[[str, bytes], Any] | None = None
    ) -> None:
        if not name or not callable(send) or not callable(send_file or send):
            raise HiveError("A channel needs a name and a function that sends one text.")
        self._put("channel", self._registry.channels, name, Channel(send, send_file))

    def expose(self, name: str, value: Any) -> None:
        """Make `hive.NAME` give this value."""
        taken = hasattr(type(self.hive), name) or name in vars(self.hive)
        self._put("attribute", self._registry.attributes, name, value, taken=taken)

    def on(self, name: str, function: Callable[..., Any], **options: Any) -> str:
        added = self._while_mounted()
        hook_id = self._registry.hooks.on(name, function, **options)
        added.callback(self._registry.hooks.off, hook_id)
        return hook_id

    def extend(self, point: str, handler: Callable[..., Any]) -> None:
        if not callable(handler):
            raise HiveError(f"A handler of {point!r} must be a function, not {type(handler).__name__}.")
        handlers, entry = self._registry.handlers[point], (self.id, handler)
        self._while_mounted().callback(handlers.remove, entry)
        handlers.append(entry)

    def handler(self, point: str, default: Callable[..., Any]) -> Callable[..., Any]:
        """For an addon with extension points of its own: the latest handler added, else the default."""
        handlers = self._registry.handlers.get(point)
        return handlers[-1][1] if handlers else default

    def withdraw(self) -> None:
        if self._added:
            self._added.close()
            self._added = None

    def _put(self, kind: str, table: MutableMapping[str, Any], name: str, value: Any, *, taken: bool = False) -> None:
        if taken or name in table:
            raise HiveError(f"The {kind} name {name!r} is taken. The addon {self.id} must use another.")
        # The user may have put their own in its place since.
        self._while_mounted().callback(lambda: name in table and table[name] is value and table.pop(name))
        table[name] = value

    def _while_mounted(self) -> ExitStack:
        if self._added is None:
            raise HiveError(f"The addon {self.id} is not mounted, so it can add nothing.")
        return self._added
