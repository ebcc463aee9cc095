"""`hive-nb board`. It mounts no addon and imports no pandas, since agents and scripts call it in loops."""

from __future__ import annotations

import argparse
import json
import os
import sys
from typing import TYPE_CHECKING, Any

from hive_nb.text import as_typed, printable

if TYPE_CHECKING:
    from hive_nb.board.board import Board
    from hive_nb.board.commands import Command, Outcome
    from hive_nb.hive import Hive

NOTHING_TO_CLAIM = 3
_EVERYWHERE = "Every command takes --json, and --actor NAME, which is else BD_ACTOR, else user."


def board(hive: Hive, words: list[str]) -> int:
    """See and change the project's task board."""
    from hive_nb.board import commands
    from hive_nb.board.board import board_of, outside_actor

    line = [as_typed(word) for word in words]
    general, line = _parser().parse_known_args(line)
    name, *line = line or ["overview"]
    if name in ("help", "--help", "-h"):
        print(f"usage: hive-nb board COMMAND ...\n\n{commands.manual()}\n\n{_EVERYWHERE}")
        return 0
    command, configuration = commands.command_named(name), hive.configuration()
    acting = board_of(configuration, outside_actor(configuration, general.actor, "user"))
    outcome = command.run(acting, *_read(command, line))
    try:
        _show(acting, outcome, as_json=general.json)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return NOTHING_TO_CLAIM if outcome.failed else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hive-nb board", add_help=False, allow_abbrev=False)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--actor")
    return parser


def _read(command: Command, line: list[str]) -> tuple[list[str], dict[str, Any]]:
    """Words that were left unquoted all belong to the last one, such as a title."""
    parser = argparse.ArgumentParser(
        f"hive-nb board {command.name}",
        f"%(prog)s {command.usage}",
        command.handler.__doc__,
        _EVERYWHERE,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("words", nargs="*", default=[], help=argparse.SUPPRESS)
    for name, value in command.options.items():
        kind: Any = {"metavar": value} if value else {"action": "store_true"}
        parser.add_argument(f"--{name}", **kind)
    end = line.index("--") if "--" in line else len(line)
    options = vars(parser.parse_intermixed_args(line[:end]))
    words, last = options.pop("words") + line[end + 1 :], max(len(command.words) - 1, 0)
    return [*words[:last], " ".join(words[last:])] if words[last:] else words, options


def _show(board: Board, outcome: Outcome, *, as_json: bool) -> None:
    from hive_nb.board import reports

    if isinstance(outcome.data, str):
        sys.stdout.write(outcome.data)
    elif as_json:
        print(json.dumps(outcome.as_json(board), ensure_ascii=False, indent=2 if sys.stdout.isatty() else None))
    elif outcome.tasks is not None:
        print(printable(reports.listing(outcome.tasks)) or "No tasks.")
    elif outcome.events is not None:
        for at, *facts in outcome.events:
            print(printable(f"{at.astimezone():%Y-%m-%d %H:%M:%S} {' '.join(facts)}".strip()))
    else:
        print(printable(outcome.text))
    if outcome.tasks and outcome.text:
        print(outcome.text, file=sys.stderr)
