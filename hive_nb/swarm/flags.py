"""The words after `hive-nb swarm` or `%hive_swarm`. Beehive's spellings all work."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NoReturn

from hive_nb.errors import HiveError
from hive_nb.redaction import Secret
from hive_nb.text import as_typed, did_you_mean, one_line
from hive_nb.views.flags import amount

COMMANDS = {
    "init": "Add the rules, procedures and plans folder that the project lacks.",
    "upgrade": "Bring those files up to date, keeping your edits.",
    "status": "Show unfinished tasks, who has what, and what is ready.",
    "validate": "Check the settings, the files and the board.",
    "board": "Show progress and the critical path.",
    "health": "Audit the board.",
    "session-report": "Record the session, with an optional summary.",
}
_ALSO_FLAGS = ("init", "upgrade", "status", "validate")
OPTIONS = {
    "--budget": ("USD", "The most that the run may spend."),
    "--epic": ("ID", "Work only on this epic."),
    "--bees": ("2-5", "How many bees. Default: 3."),
    "--no-queen": ("", "Start only the bees, for a Queen that runs elsewhere."),
    "--queen-only": ("", "Start only the Queen, in this terminal."),
    "--cli": ("NAME", "What the agents are: hive, claude, codex or cursor."),
    "--bee-cli": ("NAME", "The same, for the bees."),
    "--queen-cli": ("NAME", "The same, for the Queen."),
    "--cli-cmd": ("COMMAND", "Run this in place of the CLI's own program."),
    "--model": ("MODEL", "The agents' model."),
    "--bee-model": ("MODEL", "The same, for the bees."),
    "--queen-model": ("MODEL", "The same, for the Queen."),
    "--approval-mode": ("auto|manual", "Let confined edits through, or ask. Default: auto."),
    "--base-url": ("URL", "A proxy for Anthropic's API. URL/health must answer."),
    "--api-key": ("KEY", "Its key. Safer in ANTHROPIC_API_KEY or .beehive.conf."),
    "--profile": ("NAME", "The AWS profile, for Claude Code on Bedrock."),
    "--region": ("REGION", "The AWS region, for Bedrock."),
    "--tmux": ("", "Give each agent a tmux pane."),
    "--tmux-socket": ("NAME|PATH", "The same, on a tmux server of its own."),
    "--session": ("NAME", "The tmux session's name. Default: the folder's."),
    "--cwd": ("FOLDER", "The project or workspace. Default: the working folder."),
    "--dry-run": ("", "Say what would be done, and do nothing."),
    "--json": ("", "Print JSON."),
    "--quiet": ("", "Show no progress."),
    "--yes": ("", "Launch without asking. Also -y."),
    "--version": ("", "Show the version."),
    "--help": ("", "Show this."),
}
HELP = "\n".join(
    (
        "A Queen and her bees work towards a goal. With no goal, they go on from the board.\n",
        "  hive-nb swarm [OPTIONS] [GOAL]\n  hive-nb swarm COMMAND [OPTIONS] [FOLDER]\n",
        *(f"  {name + f', --{name}' * (name in _ALSO_FLAGS):29}{text}" for name, text in COMMANDS.items()),
        "",
        *(f"  {f'{name} {value}':29}{text}" for name, (value, text) in OPTIONS.items()),
    )
)


@dataclass(frozen=True)
class Request:
    command: str
    """One of `COMMANDS`, or `launch`, `help` or `version`."""
    text: str
    """The goal, or a session report's summary."""
    folder: Path
    budget: float | None
    epic: str
    bees: str
    no_queen: bool
    queen_only: bool
    cli: str
    bee_cli: str
    queen_cli: str
    cli_cmd: str
    model: str
    bee_model: str
    queen_model: str
    approval_mode: str
    base_url: Secret
    api_key: Secret
    profile: str
    region: str
    tmux: bool
    tmux_socket: str
    session: str
    dry_run: bool
    json: bool
    quiet: bool
    yes: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise HiveError(f"{message[0].upper()}{message[1:]}. See hive-nb swarm --help.")


def parse(words: Sequence[str], goal: str = "") -> Request:
    """What follows `--`, and `goal`, are the goal whatever they look like."""
    words = [as_typed(word) for word in words]
    end = words.index("--") if "--" in words else len(words)
    found, rest = _parser().parse_known_args(words[:end])
    values: dict[str, Any] = vars(found)
    for name in (word.partition("=")[0] for word in rest if word.startswith("-")):
        if " " not in name:
            raise HiveError(f"There is no option {name}.{did_you_mean(name, OPTIONS)} See hive-nb swarm --help.")

    named = set(values["commands"])
    if rest and rest[0] in COMMANDS:
        named.add(rest.pop(0))
    if len(named) > 1:
        raise HiveError(f"{' and '.join(sorted(named))} are separate commands. Give one at a time.")
    command = "help" if values["help"] else "version" if values["version"] else next(iter(named), "launch")
    if len(rest) == 1 and not values["cwd"] and _means_a_folder(command, rest[0]):
        values["cwd"] = rest.pop()
    text = "\n".join(filter(None, (" ".join([*rest, *words[end + 1 :]]).strip(), goal.strip())))
    if text and command in COMMANDS and command != "session-report":
        raise HiveError(f"{command} takes a folder, not {one_line(text, 60)!r}. If that is a goal, quote all of it.")

    values |= {"command": command, "text": text, "folder": Path(values["cwd"])}
    values |= {"api_key": Secret(values["api_key"].strip()), "base_url": Secret(values["base_url"].strip())}
    values |= {"budget": _budget(values["budget"]), "tmux": values["tmux"] or bool(values["tmux_socket"])}
    if values["queen_only"] and (values["no_queen"] or values["tmux"]):
        raise HiveError(f"--queen-only conflicts with {'--no-queen' if values['no_queen'] else '--tmux'}. Drop one.")
    return Request(**{field.name: values[field.name] for field in fields(Request)})


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(add_help=False, allow_abbrev=False)
    for name in _ALSO_FLAGS:
        parser.add_argument(f"--{name}", action="append_const", const=name, dest="commands", default=[])
    for name, (value, _) in OPTIONS.items():
        short = [name[1:3]] if name in ("--yes", "--help") else []
        parser.add_argument(name, *short, action="store" if value else "store_true", default="" if value else False)
    return parser


def _means_a_folder(command: str, word: str) -> bool:
    """Beehive takes a path where a goal goes, and a mistyped path must not become one."""
    if command in ("launch", "session-report"):
        looks_like_one = word.startswith(("/", "./", "../", "~")) and not any(map(str.isspace, word))
        return looks_like_one or os.path.isdir(word)  # noqa: PTH112 (Path.is_dir raises on a long goal)
    return True


def _budget(text: str) -> float | None:
    try:
        if not text or 0 <= amount(text) < math.inf:
            return amount(text) if text else None
    except ValueError:
        pass
    raise HiveError(f"--budget needs an amount in USD, such as 5, not {text!r}.")
