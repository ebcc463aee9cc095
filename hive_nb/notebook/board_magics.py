"""`%hive_board`. Text is literal, and options may come before or after it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from hive_nb.errors import HiveError
from hive_nb.hive import current
from hive_nb.text import printable

if TYPE_CHECKING:
    from hive_nb.board.commands import Command

_OPTION = re.compile(r"(?<!\S)--([a-z][\w-]*|)(?:=|\s+|$)")
_QUOTED = re.compile(r"""(["'])((?:(?!\1).)*)\1(?:\s+|$)""")
_WORD = re.compile(r"()(\S*)\s*")


@magics_class
class BoardMagics(Magics):
    @no_var_expand
    @line_magic
    def hive_board(self, line: str) -> Any:
        """The project's task board. Alone, or with `watch EPIC`, it shows the board and keeps it up to date.

        %hive_board add Check the March refunds --priority 1 --after shop-a1x
        %hive_board ready
        %hive_board close shop-a1x.2 Done in refunds.ipynb

        Lists come back as DataFrames, and `add` and `claim` return the id. `%hive_board help` has every command.
        """
        from hive_nb.board import commands, frames

        name, rest = _first_word(line.strip())
        if name in ("help", "--help", "-h"):
            watching = "  watch [EPIC]\n      The live board, as with no command."
            return print("Text is taken as written; `--` ends the options.\n", watching, commands.manual(), sep="\n")
        board = current().board.acting_as("user")
        if name in ("", "watch", "#"):
            from hive_nb.notebook.board_widget import watch

            return watch(self.shell, board, _unquoted(rest) if name == "watch" else None)
        command = commands.command_named(name)
        outcome = command.run(board, *_read(command, rest))
        if outcome.text or isinstance(outcome.data, str):
            print(printable(outcome.text or outcome.data))
        if outcome.tasks is not None:
            return frames.of_tasks(outcome.tasks)
        if outcome.events is not None:
            return frames.of_events(outcome.events)
        return outcome.task.id if outcome.task and command.name in ("add", "report", "claim") else None


def _read(command: Command, line: str) -> tuple[list[str], dict[str, Any]]:
    """An option's text runs up to the next option. What only looks like one, as in `run pytest --lf`, is text."""
    known, text = command.options, list[str]()
    options: dict[str, Any] = {}
    while line:
        before, line = _up_to_an_option(command, line, len(command.words) - len(" ".join(text).split()))
        text.append(before)
        if not (found := _OPTION.match(line)):
            break
        name, line = found[1], line[found.end() :]
        if not name:
            text.append(line)
            break
        if not known[name]:
            options[name] = True
        elif not line or _OPTION.match(line):
            raise HiveError(f"--{name} needs a value: --{name} {known[name]}")
        elif known[name] == "TEXT":
            value, line = _up_to_an_option(command, line)
            options[name] = _unquoted(value)
        else:
            options[name], line = _first_word(line)
    rest, words = " ".join(filter(None, text)), list[str]()
    while rest and len(words) < len(command.words) - 1:
        word, rest = _first_word(rest)
        words.append(word)
    return [*words, _unquoted(rest)] if rest else words, options


def _up_to_an_option(command: Command, line: str, words_due: int = 0) -> tuple[str, str]:
    """`--` ends the options only before the text has begun. Later it is a dash."""
    from difflib import get_close_matches

    quoted = _QUOTED.match(line)
    for found in _OPTION.finditer(line, quoted.end() if quoted else 0):
        name = found[1]
        if name in command.options or (not name and len(line[: found.start()].split()) < words_due):
            return line[: found.start()].strip(), line[found.start() :]
        # A mistyped option must not be saved as text.
        alike = [option for option in command.options if len(name) > 2 and option.startswith(name)]
        alike += get_close_matches(name, command.options, 1, cutoff=0.75)
        if name and (alike or not found.start()):
            hint = f" Did you mean --{alike[0]}?" if alike else ""
            raise HiveError(f"{command.name} has no option --{name}.{hint} Write `-- ` before text that holds it.")
    return line.strip(), ""


def _first_word(line: str) -> tuple[str, str]:
    found = _QUOTED.match(line) or _WORD.match(line)
    return (found[2], line[found.end() :]) if found else ("", "")


def _unquoted(text: str) -> str:
    return found[2] if (found := _QUOTED.fullmatch(text)) else text
