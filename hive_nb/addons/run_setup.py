"""What handlers of the extension point `run` are given, to add things to one run only."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from hive_nb.addons.registry import refuse_built_in
from hive_nb.errors import HiveError
from hive_nb.tools.functions import function_tool

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent
    from hive_nb.engine.events import Event, Level
    from hive_nb.engine.tools import Tool


@dataclass(frozen=True)
class Briefing:
    """Text to put before an agent's task, made of items that replay compares one by one."""

    text: str
    items: Mapping[str, str] = field(default_factory=dict)
    """For a hash of each item, the id of the session that made it, or ""."""

    @classmethod
    def of(cls, text: str) -> Briefing:
        return cls(text, {hashlib.sha256(text.encode(errors="replace")).hexdigest(): ""})


@dataclass
class RunSetup:
    run_id: str
    session_id: str
    prompt: str
    configuration: Configuration
    tools: dict[str, Tool]
    notice: Callable[[str, Level], None]
    listen: Callable[[Callable[[Event], None]], None]
    """Adds a listener for the run's events. It runs on the engine's thread, and must be quick and never raise."""
    instructions: list[str] = field(default_factory=list)
    briefers: list[Callable[[Agent], Any]] = field(default_factory=list)

    def add_tool(self, function: Callable[..., Any], **details: Any) -> None:
        tool = function_tool(function, **details)
        refuse_built_in(tool)
        if self.tools.setdefault(tool.name, tool) is not tool:
            raise HiveError(f"The tool name {tool.name!r} is taken. Give yours another.")

    def instruct(self, text: str) -> None:
        """Add to every agent's system prompt. Keep it the same between runs, or prompt caches are lost."""
        self.instructions.append(text)

    def brief(self, briefer: Callable[[Agent], Any]) -> None:
        """`briefer(agent)`, plain or async, returns a string or `Briefing` to put before that agent's task."""
        self.briefers.append(briefer)
