"""Runs a task from a cell, in the view that suits the front end."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from hive_nb.engine.result import Result
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.runner import keyboard
from hive_nb.runner.job import Job
from hive_nb.views.state import RunState
from hive_nb.views.terminal import TerminalView

observers: list[Callable[[Job, RunState], None]] = []
"""Each is called when a cell's run starts. The cell's thread goes on updating the state, so copy before iterating."""


def run_in_cell(
    shell: Any, hive: Hive, prompt: str, *, quiet: bool = False, background: bool = False, **options: Any
) -> Result:
    """A run that does not succeed fails the cell, so that Run All halts."""
    show_answer = not (quiet and "out" in options)
    options.setdefault("follow_up", True)
    kernel = getattr(shell, "kernel", None)
    if kernel is None and background:
        raise HiveError("--background needs a notebook. In a terminal, leave it out.")
    if kernel is None:
        result = _in_terminal(hive, prompt, TerminalView(sys.stdout, show_answer=show_answer, quiet=quiet), options)
    else:
        from hive_nb.notebook.afterwards import cells_of
        from hive_nb.notebook.cell_output import CellOutput

        turn_id, to_ask_afresh = options.get("cell_id"), cells_of(shell).to_ask_afresh
        if turn_id in to_ask_afresh:
            to_ask_afresh.remove(turn_id)
            options["replay"] = "off"
        interactive = keyboard.someone_is_there()
        # With no person, later cells would race the run, and the notebook would be saved without its answer.
        background = background and interactive
        try:
            with keyboard.on_interrupt(signal.default_int_handler):  # A cell that awaits has another.
                job = hive.start(prompt, **options)
        except KeyboardInterrupt:
            raise HiveError("Stopped.") from None
        if job.was_refused:
            raise HiveError(job.result.error)
        try:
            with job.stopped_by_interrupts():
                state = RunState()
                for observe in observers:
                    observe(job, state)
                output = CellOutput(job, state, shell, quiet=quiet, show_answer=show_answer, background=background)
                output.open(hive, turn_id, live=interactive and (background or not quiet))
                if background:
                    threading.Thread(target=output.follow, name="hive-background", daemon=True).start()
                    return job.result
                output.follow()
        except BaseException as error:
            _stop(job)
            if not isinstance(error, KeyboardInterrupt):
                raise
        result = job.result
    if not result.success:
        raise HiveError(result.error)
    return result


def _in_terminal(hive: Hive, prompt: str, view: TerminalView, options: dict[str, Any]) -> Result:
    try:
        return hive.dispatch(prompt, on_event=view, **options)
    except KeyboardInterrupt:
        raise HiveError("Stopped.") from None


def _stop(job: Job) -> None:
    job.stop()
    job.finished.wait()
