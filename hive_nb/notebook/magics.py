"""The magics. Each reads its line, calls `Hive` and shows the outcome."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, line_magic, magics_class, no_var_expand

from hive_nb.errors import HiveError, describe_failure
from hive_nb.hive import current
from hive_nb.notebook.board_magics import BoardMagics
from hive_nb.notebook.cell_log import KernelCells
from hive_nb.notebook.completion import matcher_for
from hive_nb.notebook.memory_magics import MemoryMagics
from hive_nb.notebook.panel.target import Panel
from hive_nb.notebook.parsing import keep_prompts_literal, parse, refuse_lost_question
from hive_nb.notebook.schedule_magics import ScheduleMagics
from hive_nb.notebook.session_magics import SessionMagics
from hive_nb.notebook.swarm_magics import SwarmMagics
from hive_nb.text import printable
from hive_nb.views.flags import FLAGS

if TYPE_CHECKING:
    import pandas as pd

HELP = """Give a task to Hive's agents, who work on a private copy of your variables.

Usage:
  %%hive [options]
  Why did revenue fall in March? Check price and churn in @sales.

  %hive [options] How many rows has sales?

The prompt is sent as written. Mention a variable by name or as @name. %%hive_nb is the same magic.

Options:
""" + "\n".join(f"  {f'{flag.name} {flag.value}':<30}{flag.help}" for flag in FLAGS)


@magics_class
class HiveMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._hive = current()
        self._cells = KernelCells(shell, self._hive)
        self._hive.namespace, self._hive.cells = shell.user_ns, self._cells
        kernel = getattr(shell, "kernel", None)
        self._panel = Panel(kernel, self._hive) if kernel else None

    @no_var_expand
    @line_cell_magic
    def hive(self, line: str, cell: str | None = None) -> pd.DataFrame | None:
        body = (cell or "").strip("\n").rstrip()
        options, prompt = parse(line, body)
        if options.pop("help", False):
            print(HELP)
            return None
        from hive_nb.notebook.cell_run import run_in_cell

        if options.pop("fresh", False):
            options["replay"] = "off"
        for name in options.keys() & {"schema", "each", "client"}:
            options[name] = self._evaluated(f"--{name}", options[name])

        options["cell_id"] = self._cells.next_turn_id()
        if self._panel:
            self._panel.follow_cells()
        if options.pop("fix", False):
            from hive_nb.notebook.fixing import fix_last_error

            fix_last_error(self.shell, self._hive, self._cells.last_failure, prompt, **options)
            return None
        result = run_in_cell(self.shell, self._hive, prompt, **options)
        return result.value if "each" in options and "out" not in options else None

    hive.__doc__ = HELP

    def _evaluated(self, option: str, expression: str) -> Any:
        if option == "--each" and re.fullmatch(r"[^\[(]*[*/][^\])]*", expression):
            return expression  # A folder or a pattern of files.
        try:
            value = self.shell.ev(expression.removeprefix("@"))
        except Exception as error:  # noqa: BLE001 (the user's own expression)
            raise HiveError(f"{option} {expression}: {describe_failure(error)}. Define it in a cell first.") from None
        if value is None:
            raise HiveError(f"{option} {expression}: it is None. Give it a value first.")
        return value

    @no_var_expand
    @line_cell_magic
    def hive_sql(self, line: str, cell: str | None = None) -> pd.DataFrame:
        """Run one read-only query on Hive's tables, and return a DataFrame.

        %hive_sql SELECT model, sum(cost) FROM calls GROUP BY model

        SHOW TABLES lists runs, calls, memories and the rest, and DESCRIBE shows their columns.
        """
        return self._hive.sql(f"{line}\n{cell or ''}")

    @no_var_expand
    @line_magic
    def hive_status(self, line: str) -> pd.DataFrame:
        """Show the set-up and its health: model, budget, confinement, project and store."""
        _refuse_arguments("hive_status", line)
        return self._hive.status()

    @no_var_expand
    @line_magic
    def hive_undo(self, line: str) -> None:
        """Reverse the latest run's changes to variables and files. Repeat it to go further back."""
        _refuse_arguments("hive_undo", line)
        undone = self._hive.undo()
        for change in undone.reversible:
            print(printable(f"Undone: {change.name} ({change.summary})"))
        if undone.irreversible:
            print(f"Not undone: whatever {' and '.join(undone.irreversible)} did in that run.")

    @no_var_expand
    @line_magic
    def hive_code(self, line: str) -> None:
        """Insert a new cell with the code that made the last run's variables. It runs without Hive."""
        _refuse_arguments("hive_code", line)
        if not (self._hive.last and self._hive.last.code):
            raise HiveError("The last run kept no variable, so there is no code to insert.")
        self.shell.set_next_input(self._hive.last.code)

    @no_var_expand
    @line_magic
    def hive_trust(self, line: str) -> None:
        """Put this project's hive.toml, .mcp.json, .env and .beehive.conf in force as they are. Read them first."""
        _refuse_arguments("hive_trust", line.replace("--yes", ""))
        trusted = self._hive.trust()
        print(f"Trusted, until edited: {', '.join(trusted)}" if trusted else "There is nothing new to trust.")


def _refuse_arguments(magic: str, line: str) -> None:
    if line.strip() and not line.strip().startswith("#"):
        raise HiveError(f"%{magic} takes no arguments. `%{magic}?` explains it.")


def install(shell: Any) -> None:
    magics = shell.magics_manager.registry.get(HiveMagics.__name__)
    if is_first_load := magics is None:
        magics = HiveMagics(shell)
        current().update_config(shell.config)
        shell.configurables.append(current())
        shell.input_transformers_cleanup.insert(0, keep_prompts_literal)
        shell.Completer.custom_matchers.append(matcher_for(shell.user_ns))
    shell.register_magics(magics, BoardMagics, MemoryMagics, ScheduleMagics, SessionMagics, SwarmMagics)
    shell.register_magic_function(magics.hive, "line_cell", "hive_nb")
    if is_first_load:
        refuse_lost_question("".join(shell.history_manager.input_hist_raw[-1:]))
