"""`cells`: the code that the user ran, and the last error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from hive_nb.engine.tools import Tool, parameters
from hive_nb.text import clip

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

LONGEST_CELL = 4000
LONGEST_LISTING = 16_000


class CellLog(Protocol):
    @property
    def sources(self) -> Sequence[str]:
        """The cells run so far, oldest first."""

    @property
    def last_error(self) -> str: ...


def cells_tool(log: CellLog) -> Tool:
    async def cells(agent: Agent, search: str = "") -> str:
        shown: list[str] = []
        room = LONGEST_LISTING
        for number, source in reversed(list(enumerate(log.sources, 1))):
            # Masked before it is searched, or a search could spell a password out.
            masked = agent.run.redact.code(source)
            if search.lower() not in masked.lower():
                continue
            if room <= 0:
                shown.append("[Earlier cells left out. Use search to find one.]")
                break
            shown.append(f"# Cell {number}\n{clip(masked, LONGEST_CELL)}")
            room -= len(shown[-1])
        listing = "\n\n".join(reversed(shown)) or "No cell matches."
        error = clip(agent.run.redact.code(log.last_error), LONGEST_CELL)
        return f"{listing}\n\n# Last error\n{error}" if error else listing

    return Tool(
        "cells",
        "Read the notebook cells that the user has run, and their last error.",
        parameters({}, {"search": {"type": "string", "description": "Only cells holding this text"}}),
        cells,
        read_only=True,
        repeatable=True,
    )
