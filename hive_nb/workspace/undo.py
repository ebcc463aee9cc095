"""The changes that runs made, kept so that they can be reversed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

from hive_nb.errors import HiveError


class Change(Protocol):
    """One variable or file that a run changed."""

    @property
    def name(self) -> str: ...

    @property
    def summary(self) -> str:
        """What happened to it, in a few words: `new, 398 rows × 9 columns`."""

    @property
    def size(self) -> int:
        """Bytes held to reverse it."""

    def changed_since(self) -> bool:
        """Whether it now differs from what the run left."""

    def revert(self) -> None: ...


@dataclass
class RunChanges:
    """What one run did."""

    run_id: str = ""
    reversible: list[Change] = field(default_factory=list)
    irreversible: list[str] = field(default_factory=list)
    """Tools that ran and whose effects cannot be undone: `bash`, `in_kernel`."""


class UndoHistory:
    def __init__(self) -> None:
        self._runs: list[RunChanges] = []

    def add(self, changes: RunChanges, limit_bytes: int) -> None:
        """Remember a run, and forget the oldest ones past the limit. The newest is always kept."""
        if changes.reversible or changes.irreversible:
            self._runs.append(changes)
        while len(self._runs) > 1 and sum(c.size for run in self._runs for c in run.reversible) > limit_bytes:
            del self._runs[0]

    def undo(self, run_id: str | None = None) -> RunChanges:
        """Reverse the latest run that changed something: all of it, or none. With an id, only if it is that run."""
        if run_id and all(run.run_id != run_id for run in self._runs):
            raise HiveError("This run is already undone, or too long ago to be held for undo.")
        if not self._runs:
            raise HiveError("There is nothing to undo: no run that is still remembered changed anything.")
        changes = self._runs[-1]
        if run_id and changes.run_id != run_id:
            later = ", ".join([change.name for change in changes.reversible] or changes.irreversible)
            raise HiveError(f"A later run made changes ({later}). Undo that one first, with %hive_undo.")
        if edited := [change.name for change in changes.reversible if change.changed_since()]:
            raise HiveError(
                f"Nothing was undone: {', '.join(edited)} changed after that run, and undoing would lose "
                "the change. Put it back as the run left it, then undo again."
            )
        undone = RunChanges(changes.run_id, list(changes.reversible), changes.irreversible)
        while changes.reversible:
            changes.reversible[-1].revert()
            changes.reversible.pop()
        self._runs.pop()
        return undone
