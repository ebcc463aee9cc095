"""Follows the cells that the user runs: their code, their ids and the last error."""

from __future__ import annotations

import sys
import traceback
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError

if TYPE_CHECKING:
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

    from hive_nb.hive import Hive


class KernelCells:
    def __init__(self, shell: Any, hive: Hive) -> None:
        self._shell, self._hive = shell, hive
        self.sources = [source for source in shell.history_manager.input_hist_raw[1:-1] if source.strip()]
        self.last_error = _formatted(getattr(sys, "last_value", None))
        self._runs_in_this_cell = 0
        self._cell_id: str | None = self._request_metadata().get("cellId")
        shell.events.register("pre_run_cell", self._before)
        shell.events.register("post_run_cell", self._after)

    def next_turn_id(self) -> str | None:
        """Names a run by its cell, if the front end sends cell ids."""
        self._runs_in_this_cell += 1
        further = f"#{self._runs_in_this_cell}" if self._runs_in_this_cell > 1 else ""
        return self._cell_id and self._cell_id + further

    def _before(self, info: ExecutionInfo) -> None:
        metadata = self._request_metadata()
        self._cell_id, self._runs_in_this_cell = metadata.get("cellId"), 0
        # JupyterLab names deleted cells once, with whichever cell runs next.
        if deleted := metadata.get("deletedCells"):
            self._hive.forget_cells(deleted)

    def _after(self, result: ExecutionResult | None) -> None:
        if result is None or result.info is None:
            return
        source = result.info.raw_cell or ""
        if result.info.store_history and source.strip() and not source.lstrip().startswith(("%hive", "%%hive")):
            self.sources.append(source)
        error = result.error_before_exec or result.error_in_exec
        if error and not isinstance(error, HiveError | KeyboardInterrupt):
            self.last_error = f"In cell {len(self.sources)}:\n{_formatted(error)}"

    def _request_metadata(self) -> dict[str, Any]:
        kernel = getattr(self._shell, "kernel", None)
        return (kernel and kernel.get_parent("shell").get("metadata")) or {}


def _formatted(error: BaseException | None) -> str:
    if error is None:
        return ""
    # The first frame is IPython's own.
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
