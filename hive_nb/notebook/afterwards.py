"""The buttons under a finished run: Undo, Insert code and Ask afresh. Each acts on that run, or says why not."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from hive_nb.engine.conversation import cell_of
from hive_nb.engine.result import Result
from hive_nb.errors import HiveError
from hive_nb.hive import Hive

_MOST_RUNS_WITH_BUTTONS = 50


class Cells:
    """What the buttons need to know of the cells that run after theirs."""

    def __init__(self, shell: Any) -> None:
        self.is_busy = True
        self.to_ask_afresh: set[str] = set()
        self._releases: dict[Callable[[], None], str] = {}
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

    def hold(self, turn_id: str | None, release: Callable[[], None]) -> None:
        """Call `release` when that cell runs again, or when too many newer runs are held."""
        self._releases[release] = cell_of(turn_id)
        if len(self._releases) > _MOST_RUNS_WITH_BUTTONS:
            next(iter(self._releases))()

    def forget(self, release: Callable[[], None]) -> None:
        self._releases.pop(release, None)

    def _before(self, info: Any) -> None:
        self.is_busy = True
        for release, cell_id in list(self._releases.items()):
            if cell_id and cell_id == info.cell_id:
                release()

    def _after(self, _: Any) -> None:
        self.is_busy = False


cells_of = cache(Cells)


class Buttons:
    """Holds none of the run's data, so that what the user deletes is freed."""

    def __init__(
        self, hive: Hive, cells: Cells, result: Result, turn_id: str | None, on_undone: Callable[[], Any]
    ) -> None:
        self._hive, self._cells, self._turn_id, self._on_undone = hive, cells, turn_id, on_undone
        self._code, self._run_id = result.code, result.run_id
        offers = {
            "undo": result.changes,
            "insert": result.changes and result.code,
            "afresh": result.replayed_calls and turn_id,
        }
        self.offered = [name for name, is_offered in offers.items() if is_offered]

    def press(self, name: str) -> dict[str, Any]:
        """What the page is to do, or to say."""
        if name not in self.offered:
            return {}
        if name == "insert":
            return {"code": self._code}
        if name == "afresh":
            self._cells.to_ask_afresh.add(self._turn_id or "")
            return {"rerun": True}
        if self._cells.is_busy:
            return {"refusal": "A cell is running. Undo when it has ended."}
        try:
            self._hive.undo(self._run_id)
        except HiveError as refusal:
            return {"refusal": str(refusal)}
        self.offered.remove("undo")
        return {"undone": self._on_undone()}
