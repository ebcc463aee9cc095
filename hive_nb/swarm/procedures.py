"""The eight procedures and the two roles' rules. Each is written once, in `texts/`, for every kind of agent."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Literal, NamedTuple

from hive_nb.errors import HiveError
from hive_nb.swarm.shipped import edited_copy
from hive_nb.text import did_you_mean

_FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


class Procedure(NamedTuple):
    name: str
    summary: str
    queen_only: bool

    @property
    def file(self) -> str:
        """Where Claude Code finds it as a slash command."""
        return f".claude/commands/{self.name}.md"


PROCEDURES = {
    procedure.name: procedure
    for procedure in (
        Procedure("buzz", "Check in, and hand in the task if it is done", False),
        Procedure("report", "File a finding that is outside your task", False),
        Procedure("bedtime", "Leave a checkpoint that a fresh agent can resume from", False),
        Procedure("board", "Show progress, the critical path and who has what", True),
        Procedure("health", "Audit the board and repair what is wrong", True),
        Procedure("session-report", "Record the session for the next one", True),
        Procedure("deep-plan", "Explore, weigh approaches, then plan an epic", True),
        Procedure("review", "Look for stale work, growing scope, drift and hidden dependencies", True),
    )
}


def procedure_text(root: Path, name: str) -> str:
    name = name.strip().lstrip("/").lower().replace("_", "-")
    if name not in PROCEDURES:
        raise HiveError(
            f"There is no procedure {name!r}.{did_you_mean(name, PROCEDURES)} They are {', '.join(PROCEDURES)}."
        )
    return _FRONT_MATTER.sub("", edited_copy(root, PROCEDURES[name].file) or packaged(name)).strip()


def rules(root: Path, role: Literal["queen", "bee"]) -> str:
    return (edited_copy(root, _rules_file(role)) or packaged(role)).strip()


def editable_files() -> dict[str, str]:
    """The copies that `init` makes, by their path in a project."""
    return {_rules_file(role): packaged(role) for role in ("queen", "bee")} | {
        procedure.file: f"---\ndescription: {procedure.summary}\n---\n{packaged(name)}"
        for name, procedure in PROCEDURES.items()
    }


def packaged(name: str) -> str:
    return (Path(__file__).parent / "texts" / f"{name}.md").read_text(encoding="utf-8")


def _rules_file(role: str) -> str:
    return f".skills/{role}.md"
