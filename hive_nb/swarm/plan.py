"""Who a launch starts, and with what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

QUEEN = "queen"
Cli = Literal["hive", "claude", "codex", "cursor"]
Approval = Literal["auto", "manual"]


@dataclass(frozen=True)
class AgentPlan:
    name: str
    """`queen`, `bee-1`, ..."""
    cli: Cli = "hive"
    command: tuple[str, ...] = ()
    """In place of the CLI's own program."""
    model: str = ""
    """As its CLI spells it, so `provider:name` for Hive. Empty for the default."""

    @property
    def role(self) -> Literal["queen", "bee"]:
        return "queen" if self.name == QUEEN else "bee"


@dataclass(frozen=True)
class Plan:
    root: Path
    """The project, or the folder that holds a workspace's repositories."""
    session: str
    agents: tuple[AgentPlan, ...]
    approval: Approval = "auto"
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For the coding CLIs: the proxy's address and key, and Bedrock's profile and region."""

    @property
    def queen(self) -> AgentPlan | None:
        return next((agent for agent in self.agents if agent.role == "queen"), None)

    @property
    def bees(self) -> tuple[AgentPlan, ...]:
        return tuple(agent for agent in self.agents if agent.role == "bee")
