"""`%hive_schedule`. A prompt is literal, and comes after the options."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_cell_magic, magics_class, no_var_expand

from hive_nb.errors import HiveError
from hive_nb.hive import current
from hive_nb.notebook.commands import read_command
from hive_nb.text import did_you_mean, printable

if TYPE_CHECKING:
    import pandas as pd

USAGE = {
    "list": "[--all]",
    "add": '[--cron "0 9 * * MON"] [--every 30m] [--at "2030-01-31 09:00"] [--timezone ZONE] [--name NAME] '
    "[--budget USD] [--approve ask|auto|never] [--deliver CHANNEL] [--model MODEL] [--notebook PATH] PROMPT",
    "pause": "NAME",
    "resume": "NAME",
    "run": "NAME",
    "delete": "NAME",
    "history": "[NAME]",
}
HELP = (
    "Run a prompt or a notebook by the clock. Schedules fire while `hive-nb serve` is running.\n\n"
    + "".join(f"  %hive_schedule {command} {usage}\n" for command, usage in USAGE.items())
    + "\nWith %%hive_schedule add, the prompt is the cell's body. In plain words: %hive --role schedule ..."
)
_LEADING_OPTIONS = r"""(?:--[\w-]+(?:(?:=|\s+)(?:"[^"]*"|'[^']*'|(?!--)\S+))?\s*)*"""


@magics_class
class ScheduleMagics(Magics):
    @no_var_expand
    @line_cell_magic
    def hive_schedule(self, line: str, cell: str | None = None) -> pd.DataFrame | None:
        command, rest = [*line.split(maxsplit=1), ""][:2] if line.strip() else ("list", "")
        if command in ("help", "--help", "-h"):
            print(HELP)
            return None
        if command not in USAGE:
            raise HiveError(
                f"There is no command {command!r}.{did_you_mean(command, USAGE)} Use {', '.join(USAGE)}, or plain "
                "words after `%hive --role schedule`."
            )
        schedules, known = current().schedules, dict(re.findall(r"\[(--[\w-]+) ?([^]]*)]", USAGE[command]))
        frame = None
        if command == "add":
            _add(schedules, known, rest, cell or "")
        else:
            words, options = read_command("hive_schedule", rest, known)
            frame = _manage(schedules, command, " ".join(words), options)
        for problem in schedules.problems():
            print(printable(problem))
        return frame

    hive_schedule.__doc__ = HELP


def _add(schedules: Any, known: dict[str, str], line: str, body: str) -> None:
    leading = re.findall(_LEADING_OPTIONS, line)[0]
    text = line[len(leading) :].strip()
    details: dict[str, Any] = read_command("hive_schedule", leading, known)[1]
    # Read as prose, a budget would be dropped without a word.
    if misplaced := [word for word in re.findall(r"(?<!\S)--[\w-]+", text) if word in known]:
        raise HiveError(
            f"Put {misplaced[0]} before the prompt, and quotes around a value with spaces. If it is part of the "
            "prompt, write that in the body of %%hive_schedule add."
        )
    if re.match(r"\d\d?:\d\d\b", text) and ":" not in details.get("at", ":"):
        raise HiveError('Put quotes around the date and time: --at "2030-01-31 09:00"')
    if "budget" in details:
        try:
            details["budget"] = float(details["budget"].removeprefix("$"))
        except ValueError:
            raise HiveError(f"--budget needs a number, not {details['budget']!r}.") from None
    entry = schedules.keep(schedules.draft(f"{text}\n{body}", **details))
    print(printable(f"The schedule {entry.name} is {entry.status}.\n{entry.described()}"))


def _manage(schedules: Any, command: str, name: str, options: dict[str, str]) -> pd.DataFrame | None:
    frame: pd.DataFrame | None = None
    match command, bool(name):
        case "list", False:
            frame = schedules.list(all="all" in options)
        case "history", _:
            frame = schedules.history(name)
        case "run", True:
            frame = ran = schedules.run(name)
            if ran.status[0] != "done":
                raise HiveError(f"{name} failed: {ran.error[0]}")
        case "pause", True:
            schedules.pause(name)
            print(f"Paused {name}.")
        case "resume", True:
            schedules.restart(name)
            entry = schedules.find(name)
            print(f"Resumed {name}. Next: {entry.local(entry.next_run_at)}")
        case "delete", True:
            schedules.delete(name)
            print(f"Deleted {name}. Its history stays.")
        case _:
            raise HiveError(f"Write it as: %hive_schedule {command} {USAGE[command]}")
    return frame
