"""Reads magic lines literally: options first, then prose with no quoting rules."""

from __future__ import annotations

import re
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.text import did_you_mean
from hive_nb.views.flags import FLAGS, Flag

_FLAGS = {flag.name: flag for flag in (*FLAGS, Flag("--help", "", ""))}
_OPTION = re.compile(r"\s*(--[A-Za-z][\w-]*)(?:(=)|(?=\s)|$)")
_QUOTED = re.compile(r"""\s*(["'])(.*?)\1(?=\s|$)""")
_WORD = re.compile(r"\s*(?!--[A-Za-z])()(\S+)")
_WORDS_UP_TO_AN_OPTION = re.compile(r"\s*(?!--[A-Za-z])()(\S.*?)(?=\s--[A-Za-z]|(?<=\S)\s*$)")
# Read as prose, a cap or `--approve never` would be dropped without a word. Editors turn two hyphens into a dash.
_DASHES = "(?:--|[–—]-?)"
_ANY_OPTION = rf"{_DASHES}(?:{'|'.join(name[2:] for name in _FLAGS)})(?![\w-])"
_WITH_A_VALUE = rf"{_DASHES}(?:{'|'.join(flag.name[2:] for flag in FLAGS if flag.value)})[= ]\S+(?<![?.])"
_MISPLACED_ON_A_LINE = rf"^({_ANY_OPTION})|\s({_WITH_A_VALUE})(?:\s+{_ANY_OPTION}.*)?$"
_MISPLACED_ABOVE_A_BODY = rf"(?:^|\s)({_ANY_OPTION})"
_CELL_MAGIC = re.compile(r"%%(hive(?:_nb|_sql|_swarm)?)(?:[ \t]+(.*))?")
_LINE_MAGIC = re.compile(r"(\s*(?:[\w.]+\s*=\s*)?)%(hive(?:_[a-z]+)?)[ \t]+(?!\?+\s*$)(.*[^\\\s])\s*")


def parse(line: str, body: str) -> tuple[dict[str, Any], str]:
    """The options at the start of a line, and the prompt: the rest of it, and the body. `--` ends the options."""
    options: dict[str, Any] = {}
    if line.strip() == "-h":
        return {"help": True}, ""
    while found := _OPTION.match(line):
        flag, line = _flag(found[1]), line[found.end() :]
        if not flag.value:
            if found[2]:
                raise HiveError(f"{flag.name} takes no value. Write it alone.")
            options[flag.option] = True
            continue
        # Above a body, the rest of the line cannot be the prompt, so a text needs no quotes.
        unquoted = _WORDS_UP_TO_AN_OPTION if body and flag.value in ("TEXT", "FOLDER", "TYPE", "ITEMS") else _WORD
        value = _QUOTED.match(line) or unquoted.match(line)
        if value is None:
            raise HiveError(f"{flag.name} needs a value: {flag.name} {flag.value}")
        try:
            options[flag.option], line = flag.convert(value[2]), line[value.end() :]
        except ValueError:
            raise HiveError(f"{flag.name} needs a number, not {value[2]!r}.") from None
    text = line.strip()
    if text == "--" or text.startswith("-- "):
        text = text[3:]
    elif misplaced := (
        re.search(_MISPLACED_ABOVE_A_BODY if body else _MISPLACED_ON_A_LINE, text)
        or re.match(rf"\s*({_ANY_OPTION})", body)
    ):
        raise HiveError(
            f"Put {misplaced[misplaced.lastindex or 0]} on the magic's line, before the prompt, with two hyphens. "
            "If it is part of the prompt, end the options with `--`."
        )
    return options, "\n".join(filter(None, (text, body)))


def _flag(name: str) -> Flag:
    if name not in _FLAGS:
        raise HiveError(f"There is no option {name}.{did_you_mean(name, _FLAGS)} `%hive --help` lists them.")
    return _FLAGS[name]


def keep_prompts_literal(lines: list[str]) -> list[str]:
    """An input transformer that runs before IPython's own.

    Those would strip a pasted `>>> ` from a body, refuse an empty one, and read a final `?` as a call for help.
    """
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines and (found := _CELL_MAGIC.fullmatch(lines[first].strip())):
        body = "".join(lines[first + 1 :]) or "\n"
        return [f"get_ipython().run_cell_magic({found[1]!r}, {found[2] or ''!r}, {body!r})\n"]
    if lines and lines[first].lstrip().startswith("%%"):
        return lines
    rewritten, quotes = [], 0
    for line in lines:
        if quotes % 2 == 0 and (found := _LINE_MAGIC.fullmatch(line)):
            rewritten.append(f"{found[1]}get_ipython().run_line_magic({found[2]!r}, {found[3]!r})\n")
        else:
            quotes += line.count('"""') + line.count("'''")
            rewritten.append(line)
    return rewritten


# Keeps it out of the terminal's check for a complete cell, which would else end `%%hive` at its first line.
keep_prompts_literal.has_side_effects = True  # type: ignore[attr-defined]


def refuse_lost_question(cell: str) -> None:
    """The cell that loads Hive was transformed before `keep_prompts_literal` was there."""
    below = cell.partition("load_ext hive_nb")[2].splitlines()
    if any(line.rstrip().endswith("?") and _LINE_MAGIC.fullmatch(line) for line in below):
        raise HiveError(
            "In the cell that loads Hive, IPython reads a line that ends in ? as a call for help. "
            "Put `%load_ext hive_nb` in a cell of its own, or run this one again."
        )
