"""The turns that a follow-up question sees: one a cell."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from hive_nb.engine.messages import Message


def cell_of(turn_id: str | None) -> str:
    """The notebook cell that a turn's `cell_id` names, or ""."""
    return (turn_id or "").partition("#")[0]


@dataclass(frozen=True, slots=True)
class Turn:
    cell_id: str | None
    """With `#2`, `#3`, ... for a cell's further runs."""
    messages: tuple[Message, ...]
    compacted: bool = False
    """Its messages hold a summary of all the turns before it."""
    uncompacted: tuple[Message, ...] = ()
    """If so: what was said in this turn alone."""

    @property
    def was_answered(self) -> bool:
        return self.compacted or any(message.role == "assistant" for message in self.messages)


@dataclass
class Conversation:
    id: str
    name: str | None = None
    is_stored: bool = False
    turns: list[Turn] = field(default_factory=list)
    is_listed: bool = False
    """The store knows that it is a conversation to come back to, and not a run that stands alone."""
    cells: set[str] = field(default_factory=set)
    """Every cell that has run in it, deleted or not."""
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    def history(self, cell_id: str | None) -> list[Message]:
        """What a cell sees: the turns before its own, if it has run before."""
        messages: list[Message] = []
        for turn in self.turns[: self._place(cell_id)]:
            if turn.compacted:
                messages.clear()
            messages += turn.messages
        return messages

    def transcript(self, cell_id: str | None) -> list[Message]:
        """`history` as it was said, whether or not a model's context was ever too small for it."""
        return [message for turn in self.turns[: self._place(cell_id)] for message in turn.uncompacted or turn.messages]

    def record(self, turn: Turn) -> None:
        self.cells.add(cell_of(turn.cell_id))
        place = self._place(turn.cell_id)
        # A question that no model ever replied to is not part of the conversation.
        self.turns[place:] = [turn] * turn.was_answered + [_uncounted(later) for later in self.turns[place + 1 :]]

    def forget(self, cell_ids: Collection[str]) -> None:
        self.turns = [turn for turn in self.turns if cell_of(turn.cell_id) not in cell_ids]

    def _place(self, cell_id: str | None) -> int:
        own = (index for index, turn in enumerate(self.turns) if cell_id and turn.cell_id == cell_id)
        return next(own, len(self.turns))


def _uncounted(turn: Turn) -> Turn:
    """Its counts of tokens included the turn that was replaced, so the budget can no longer rely on them."""
    return replace(turn, messages=tuple(replace(message, tokens_so_far=0) for message in turn.messages))
