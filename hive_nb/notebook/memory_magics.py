"""`%hive_memory` and `%hive_compress`. Text is literal, and options may come before or after it."""

from __future__ import annotations

import re
from typing import Any

from IPython.core.magic import Magics, line_magic, magics_class, no_var_expand

from hive_nb.errors import HiveError
from hive_nb.hive import current
from hive_nb.text import did_you_mean, one_line, printable

USAGE = {
    "list": "[TYPE] [--limit N] [--all]",
    "search": "TEXT [--limit N] [--type TYPE]",
    "add": "TEXT [--type TYPE] [--importance N] [--tags A,B] [--expires 30d] [--supersedes ID] [--global]",
    "delete": "ID ...",
    "link": "ID RELATION ID",
    "unlink": "ID ID",
    "graph": "[ID] [--depth N] [--type RELATION]",
    "compress": "[--dry-run] [--global] [--undo]",
    "import": "PATH [--encoding NAME]",
    "export": "PATH [--all-projects]",
    "semantic": "on|off",
}
HELP = "See and change what Hive remembers. Text is taken as written; `--` before it ends the options.\n\n" + "\n".join(
    f"  %hive_memory {command} {usage}" for command, usage in USAGE.items()
)


@magics_class
class MemoryMagics(Magics):
    @no_var_expand
    @line_magic
    def hive_memory(self, line: str) -> Any:
        command, rest = [*line.split(maxsplit=1), "", ""][:2] if line.strip() else ("list", "")
        if command in ("help", "--help", "-h"):
            return print(HELP)
        if command not in USAGE:
            raise HiveError(f"There is no command {command!r}.{did_you_mean(command, USAGE)} Use {', '.join(USAGE)}.")
        options, text = _parse(command, rest)
        memory, words = current().memory, text.split()
        match command, words:
            case "list", [] | [_]:
                return memory.list(*words, **options)
            case "search", [_, *_]:
                return memory.search(text, **options)
            case "add", [_, *_]:
                id = memory.add(_unquoted(text), **options)
                instead = "".join(f' It replaces "{one_line(old, 100)}".' for old in memory.replaced_by(id))
                print(printable(f"Remembered.{instead} To forget it: %hive_memory delete {id}"))
                return id
            case "delete", [_, *_]:
                restored = memory.delete(*text.replace(",", " ").split())
                print(
                    f"Deleted {' '.join(words)}." + (f" In force again: {' '.join(restored.id)}." * bool(len(restored)))
                )
            case "link", [source, relation, target]:
                memory.link(source, relation, target)
                print(f"Linked: {source} {relation} {target}")
            case "unlink", [source, target]:
                print("Unlinked." if memory.unlink(source, target) else "They were not linked.")
            case "graph", [] | [_]:
                from IPython.display import display

                display(graph := memory.graph(*words, **options))
                return graph.edges
            case "compress", []:
                return _compress(memory, **options)
            case "import", [_, *_]:
                print(printable(repr(memory.import_(_unquoted(text), **options))))
            case "export", [_, *_]:
                print(f"Exported {memory.export(_unquoted(text), **options):,} to {text}.")
            case "semantic", ["on" | "off" as state]:
                memory.use_semantic(state == "on")
                print(f"Search by meaning is {state}.")
            case _:
                raise HiveError(f"Write it as: %hive_memory {command} {USAGE[command]}")
        return None

    hive_memory.__doc__ = HELP

    @no_var_expand
    @line_magic
    def hive_compress(self, line: str) -> Any:
        """Have the cheap model summarise this project's old, unimportant, unused memories.

        --dry-run lists them and changes nothing. --global takes the global ones. --undo brings the last lot back.
        """
        options, text = _parse("compress", line)
        if text:
            raise HiveError(f"Write it as: %hive_compress {USAGE['compress']}")
        return _compress(current().memory, **options)


def _compress(memory: Any, undo: bool = False, **options: bool) -> Any:
    if undo and options:
        raise HiveError("--undo takes no other option.")
    rows = memory.undo_compress() if undo else memory.compress(**options)
    if undo:
        print("The summary is gone, and what it replaced is back.")
    elif rows.empty:
        print("No memory is old, unimportant and unused enough to compress.")
    elif options.get("dry_run"):
        print(f"These {len(rows)} would be summarised. Nothing was changed.")
    else:
        print(f"Summarised as {rows.replaced_by[0]}. To bring back what it replaced: %hive_compress --undo")
    return rows


def _parse(command: str, line: str) -> tuple[dict[str, Any], str]:
    """The command's own options, at either end of the line, and the text between."""
    known = dict(re.findall(r"\[(--[\w-]+) ?([^]]*)]", USAGE[command]))
    value = r"""(?:=|\s+)("[^"]*"|'[^']*'|(?!--)\S+)"""
    option = "|".join(f"({name}){value if takes else '()'}" for name, takes in known.items()) or "(?!)"
    options: dict[str, Any] = {}
    line = line.strip()
    while not line.startswith("-- ") and (found := re.search(rf"^(?:{option})(?:\s+|$)|\s(?:{option})$", line)):
        name, given = (group for group in found.groups() if group is not None)
        if known[name] == "N" and not given.isdecimal():
            raise HiveError(f"{name} needs a whole number, not {given!r}.")
        setting = int(given) if known[name] == "N" else _unquoted(given) if known[name] else True
        if (key := name[2:].replace("-", "_").replace("global", "global_")) in options:
            raise HiveError(f"{name} is given twice. Give it once, or write `-- ` before text that holds it.")
        options[key] = setting
        line = (line[: found.start()] + line[found.end() :]).strip()
    if line.startswith("-- "):
        return options, line[3:]
    # A mistyped option must not be saved as text. Others, as in `run pytest --lf`, are text.
    for stray in re.findall(r"(?:^|\s)(--[\w-]+)(?=(?:[= ]\S+)?$)|^(--[\w-]+)", line):
        name = "".join(stray)
        if (hint := did_you_mean(name, known)) or (line.startswith(name) and command != "search"):
            problem = f"{name} needs a value." if name in known else f"There is no option {name}.{hint}"
            raise HiveError(f"{problem} Write `-- ` before text that holds it. Usage: {command} {USAGE[command]}")
    return options, line


def _unquoted(text: str) -> str:
    """Without one pair of quotes around all of it."""
    return found[2] if (found := re.fullmatch(r"""(["'])((?:(?!\1).)*)\1""", text)) else text
