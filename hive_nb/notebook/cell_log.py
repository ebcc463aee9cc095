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
        # The cell that loads Hive is in the history already. The lab extension loads it with no cell.
        is_in_history = self._request().get("content", {}).get("store_history", True)
        earlier = shell.history_manager.input_hist_raw[1 : -1 if is_in_history else None]
        self.sources = [source for source in earlier if source.strip()]
        self.last_error = _formatted(getattr(sys, "last_value", None))
        self.last_failure = _failure(shell.last_execution_result)
        """The code and traceback of the latest cell that failed."""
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
        if failure := _failure(result):
            self.last_failure, self.last_error = failure, f"In cell {len(self.sources)}:\n{failure[1]}"

    def _request(self) -> dict[str, Any]:
        kernel = getattr(self._shell, "kernel", None)
        return (kernel and kernel.get_parent("shell")) or {}

    def _request_metadata(self) -> dict[str, Any]:
        return self._request().get("metadata") or {}


def _failure(result: ExecutionResult | None) -> tuple[str, str] | None:
    if result is None or result.info is None:
        return None
    error = result.error_before_exec or result.error_in_exec
    if error is None or isinstance(error, HiveError | KeyboardInterrupt):
        return None
    return result.info.raw_cell or "", _formatted(error)


def _formatted(error: BaseException | None) -> str:
    if error is None:
        return ""
    # The first frame is IPython's own.
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))
