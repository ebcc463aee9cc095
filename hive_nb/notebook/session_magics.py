"""`%hive_session` and `%hive_cost`, and what the kernel must tell the store for a session to be resumed."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from hive_nb.errors import HiveError
from hive_nb.hive import current
from hive_nb.notebook.commands import read_command
from hive_nb.text import counted, did_you_mean, one_line, printable

if TYPE_CHECKING:
    import pandas as pd
    from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

SESSION_USAGE = {
    "list": "[--all]",
    "show": "[SESSION]",
    "new": "[NAME]",
    "resume": "[SESSION]",
    "fork": "[SESSION] [NAME]",
    "delete": "SESSION",
    "export": "PATH [SESSION] [--memories]",
    "import": "PATH",
    "wrap": "[SESSION]",
    "catchup": "",
}
_SESSION_OPTIONS = {"--all": "", "--memories": "", "--yes": "", "--help": ""}
_COST_OPTIONS = {
    "--by": "model|role|session|cell|day|project|run|call",
    "--since": "7d|DATE",
    "--until": "7d|DATE",
    "--on": "PROVIDER:NAME",
    "--here": "",
    "--plot": "",
    "--explore": "",
    "--help": "",
}


@magics_class
class SessionMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._hive = current()
        self._last_run = self._hive.last
        earlier = shell.history_manager.input_hist_raw[1:-1]
        self._cells = {f"In {number}": source for number, source in enumerate(earlier)}
        if previous := shell.magics_manager.registry.get(type(self).__name__):
            self._cells = previous._cells
            shell.events.unregister("pre_run_cell", previous._before_cell)
            shell.events.unregister("post_run_cell", previous._after_cell)
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        self._before_cell()

    @no_var_expand
    @line_magic
    def hive_session(self, line: str) -> pd.DataFrame | None:
        """Conversations that last across restarts. SESSION is a name, an id, or the start of an id.

        %hive_session list [--all]           This project's sessions. --all adds dispatches that stood alone.
        %hive_session show [SESSION]         Its questions and answers.
        %hive_session new [NAME]             Start an empty conversation.
        %hive_session resume [SESSION]       Continue one, by default the latest, without running anything.
        %hive_session fork [SESSION] [NAME]  Continue in a copy.
        %hive_session delete SESSION         Remove its text from the disk, for good.
        %hive_session export PATH [SESSION]  A .md transcript, a plain .ipynb, or else JSON to replay from.
                                             --memories leaves your memories in.
        %hive_session import PATH            Read such a JSON file.
        %hive_session wrap [SESSION]         Save what was learned and what is open, with the cheap model.
        %hive_session catchup                Brief this conversation on earlier ones, with no model call.
        """
        words, options = read_command("hive_session", line, _SESSION_OPTIONS)
        command, *words = words or ["list"]
        sessions = self._hive.sessions
        if "help" in options or command in ("help", "-h"):
            print(self.magics["line"]["hive_session"].__doc__)
            return None
        _check_usage(command, words, options)
        if command == "list":
            return sessions.list(all="all" in options)
        if command == "show":
            return sessions.show(*words)
        print(printable(self._change_sessions(command, words, memories="memories" in options)))
        return None

    def _change_sessions(self, command: str, words: list[str], *, memories: bool) -> str:
        sessions = self._hive.sessions
        match command:
            case "new":
                moved = self._moving(*words)
                sessions.new(*words)
                return f"Started a new session. Your variables are as they were.{moved}"
            case "resume":
                sessions.resume(*words)
                return f"Resumed {self._described()}. Nothing was run, so no variable was recreated."
            case "fork":
                names_the_copy = len(words) == 1 and not sessions.exists(words[0])
                moved = self._moving(*words[1:])
                sessions.fork(None, words[0]) if names_the_copy else sessions.fork(*words)
                return f"Continuing in a copy: {self._described()}.{moved}"
            case "delete":
                sessions.delete(words[0])
                return f"Deleted {words[0]}. What it spent still counts in %hive_cost."
            case "export":
                return self._export(*words, memories=memories)
            case "import":
                return f"Imported. `%hive_session resume {sessions.import_(words[0])[:8]}` continues it."
            case "wrap":
                return str(sessions.wrap(*words))
            case _:
                briefing = sessions.catchup(cell_id=self._request().get("cellId"))
                return briefing or "There is no earlier session in this project to catch up on."

    def _moving(self, name: str | None = None) -> str:
        if not (name and self._hive.sessions.is_in_use(name)):
            return ""
        return f" The earlier turns of {name} are kept in an unnamed copy: see %hive_session list."

    def _export(self, path: str, session: str | None = None, *, memories: bool) -> str:
        target = self._hive.sessions.export(path, session, memories=memories, cells=self._cells)
        wrote = f"Wrote {target}, {'with' if memories else 'without'} your memories."
        if target.suffix.lower() in (".md", ".ipynb") or not (gaps := self._hive.sessions.unreplayable(session)):
            return wrote
        return (
            f"{wrote} It cannot replay {counted(len(gaps), 'turn')} to the end, unfinished or no longer recorded: "
            f"{'; '.join(repr(one_line(prompt, 60)) for prompt in gaps[:5])}. Run those again, and export again."
        )

    @no_var_expand
    @line_magic
    def hive_cost(self, line: str) -> pd.DataFrame | None:
        """What was spent, as a DataFrame. No model is called.

        --by model|role|session|cell|day|project|run|call   Default: model.
        --since, --until 7d|DATE   An age (30m, 12h, 7d, 4w), a local date or time, today or yesterday.
        --on PROVIDER:NAME         Also what the same tokens would have cost on that model. It needs no key.
        --here                     Only this project. Default: all of them.
        --plot                     Also show a chart.
        --explore                  Also show a widget that filters, and drills from day to run to call.
        """
        from hive_nb.history.cost_text import summary

        words, given = read_command("hive_cost", line, _COST_OPTIONS)
        if "help" in given or words == ["-h"]:
            print(self.magics["line"]["hive_cost"].__doc__)
            return None
        if words:
            raise HiveError(f"%hive_cost takes only options, such as --by {words[0]}. `%hive_cost?` explains it.")
        if "explore" in given and getattr(self.shell, "kernel", None) is None:
            raise HiveError("--explore needs a notebook. In a terminal, use --by day, --by run or --by call.")
        options: dict[str, Any] = {name: given[name] for name in ("since", "until", "on") if name in given}
        if "here" in given:
            options["project"] = str(self._hive.configuration().project)
        with self._hive.costs.reading():
            table = self._hive.costs.table(given.get("by", "model"), **options)
            if "explore" in given:
                from hive_nb.notebook.cost_explorer import show_explorer

                show_explorer(self._hive.costs, options)
        print(printable("\n".join(summary(table))))
        if "plot" in given and not table.empty:
            _show_plot(table)
        return table

    def _described(self) -> str:
        conversation = self._hive.conversation
        return f"{conversation.name or conversation.id[:8]}, with {counted(len(conversation.turns), 'turn')}"

    def _before_cell(self, info: ExecutionInfo | None = None) -> None:
        if deleted := self._request().get("deletedCells"):
            for cell_id in deleted:
                self._cells.pop(cell_id, None)
            with suppress(HiveError):  # The next run reports a store that cannot be written.
                self._hive.sessions.forget_cells(deleted)

    def _after_cell(self, result: ExecutionResult | None) -> None:
        last = self._hive.last
        new_run, self._last_run = last if last is not self._last_run else None, last
        if new_run:
            with suppress(HiveError):
                self._hive.sessions.save()
        if result and result.info and result.info.store_history and (result.success or new_run):
            key = self._request().get("cellId") or (new_run.run_id if new_run else f"In {result.execution_count}")
            self._cells[key] = result.info.raw_cell or ""

    def _request(self) -> dict[str, Any]:
        kernel = getattr(self.shell, "kernel", None)
        return (kernel and kernel.get_parent("shell").get("metadata")) or {}


def _check_usage(command: str, words: list[str], options: dict[str, str]) -> None:
    if command not in SESSION_USAGE:
        raise HiveError(
            f"%hive_session has no command {command!r}.{did_you_mean(command, SESSION_USAGE)} "
            f"Use {', '.join(SESSION_USAGE)}."
        )
    usage = SESSION_USAGE[command]
    places = [place for place in usage.split() if "--" not in place]
    enough = sum(not place.startswith("[") for place in places) <= len(words) <= len(places)
    if not enough or any(f"--{name}" not in usage for name in options.keys() - {"yes"}):
        raise HiveError(f"Write it as `{f'%hive_session {command} {usage}'.strip()}`, and quote what has spaces.")


def _show_plot(table: pd.DataFrame) -> None:
    from IPython.display import Image, display
    from matplotlib import rc_context

    from hive_nb.history.cost_plot import draw

    picture = io.BytesIO()
    with rc_context({"text.hinting": "no_hinting"}):  # It takes a sixth of the time, and at this size shows nothing.
        draw(table).savefig(picture, format="png", dpi=180, pil_kwargs={"compress_level": 3})
    display(Image(picture.getvalue(), retina=True, alt=f"Cost by {table.attrs['by']}"))
