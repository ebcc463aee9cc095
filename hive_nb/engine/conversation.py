"""The turns that a follow-up question sees: one a cell."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from hive_nb.engine.messages import Message


@dataclass(frozen=True, slots=True)
class Turn:
    cell_id: str | None
    """With `#2`, `#3`, ... for a cell's further runs."""
    messages: tuple[Message, ...]
    compacted: bool = False
    """Its messages hold a summary of all the turns before it."""


@dataclass
class Conversation:
    id: str
    name: str | None = None
    is_stored: bool = False
    turns: list[Turn] = field(default_factory=list)

    def history(self, cell_id: str | None) -> list[Message]:
        """What a cell sees: the turns before its own, if it has run before."""
        messages: list[Message] = []
        for turn in self.turns[: self._place(cell_id)]:
            if turn.compacted:
                messages.clear()
            messages += turn.messages
        return messages

    def record(self, turn: Turn) -> None:
        place = self._place(turn.cell_id)
        # A question that no model ever replied to is not part of the conversation.
        replied = turn.compacted or any(message.role == "assistant" for message in turn.messages)
        self.turns[place : place + 1] = [turn] if replied else []

    def forget(self, cell_ids: Collection[str]) -> None:
        self.turns = [turn for turn in self.turns if (turn.cell_id or "").partition("#")[0] not in cell_ids]

    def _place(self, cell_id: str | None) -> int:
        own = (index for index, turn in enumerate(self.turns) if cell_id and turn.cell_id == cell_id)
        return next(own, len(self.turns))
