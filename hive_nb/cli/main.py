"""`hive-nb run`, `doctor`, `trust`, `serve` and `mcp`."""

from __future__ import annotations

import argparse
import io
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

from hive_nb import __version__
from hive_nb.cli import serving
from hive_nb.cli.board import board
from hive_nb.cli.running import show_run
from hive_nb.cli.swarm import swarm
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.project import SWARM_KEY
from hive_nb.redaction import MASK, Redactor
from hive_nb.text import as_typed, printable
from hive_nb.views.flags import FLAGS

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    arguments = vars(_parser().parse_args(argv))
    try:
        with Hive() as hive:
            return int(arguments.pop("command")(hive, **arguments))
    except HiveError as error:
        print(printable(f"hive-nb: {error}"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nhive-nb: Stopped.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hive-nb", description="A team of AI agents for data work.")
    parser.add_argument("--version", action="version", version=f"hive-nb {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, **details: Any) -> argparse.ArgumentParser:
        added: argparse.ArgumentParser = commands.add_parser(
            function.__name__, help=function.__doc__, description=function.__doc__, **details
        )
        added.set_defaults(command=function)
        return added

    running = command(run)
    running.add_argument("prompt", nargs="*", help="The task. With none, it is read from standard input.")
    running.add_argument("--json", action="store_true", dest="as_json", help="Print the result as JSON.")
    for flag in FLAGS:
        if not flag.in_notebook_only:
            kind: Any = {"metavar": flag.value, "type": flag.convert} if flag.value else {"action": "store_true"}
            running.add_argument(flag.name, help=flag.help, **kind)
    command(doctor)
    command(trust).add_argument("--yes", action="store_true", help="Do not ask.")
    serving.add_options(command(serving.serve), command(serving.mcp))
    # Each has a parser of its own, so to this one none of its words is an option.
    for function in (board, swarm):
        command(function, add_help=False, prefix_chars="\0").add_argument("words", nargs=argparse.REMAINDER)
    return parser


def run(hive: Hive, prompt: list[str], as_json: bool, quiet: bool, **options: Any) -> int:
    """Run a task. The answer goes to standard output, and progress to standard error."""
    text = " ".join(prompt) if prompt or sys.stdin.isatty() else sys.stdin.read()
    text = as_typed(text)
    return show_run(partial(hive.dispatch, text, **options), as_json, quiet)


def doctor(hive: Hive) -> int:
    """Check the set-up. No model is called."""
    from hive_nb.runner.status import as_text

    checks = hive.checks()
    print(printable(as_text(checks)))
    return 0 if all(check.ok for check in checks) else 1


def trust(hive: Hive, yes: bool) -> int:
    """Put this project's hive.toml, .mcp.json, .env and .beehive.conf in force, as they are now."""
    files = hive.untrusted_files()
    if not files:
        print("There is nothing new to trust.")
        return 0
    if not yes:
        if not sys.stdin.isatty():
            raise HiveError(f"Nobody can be asked. Read {', '.join(files)}, then run hive-nb trust --yes.")
        for name, content in files.items():
            text = re.sub(SWARM_KEY, rf"\1{MASK}", content.decode(errors="replace"))
            print(printable(f"--- {name}\n{Redactor().code(text)}"))
        if input("These can redirect your keys and start programs. Trust them? [y/N] ").lower() not in (
            "y",
            "yes",
        ):
            raise HiveError("Nothing was trusted.")
    print(f"Trusted, until edited: {', '.join(hive.trust(files))}")
    return 0
