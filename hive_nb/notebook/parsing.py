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
_WORDS_UP_TO_AN_OPTION = re.compile(r"\s*(?!--[A-Za-z])()(\S.*?)(?=\s--[A-Za-z]|\s*$)")
_TRAILING_OPTION = re.compile(
    r"\s(--(?:budget[= ]\$?[\d.]+|approve[= ](?:ask|auto|never)|out[= ]\w+|model[= ]\S+:\S+))(?:\s+--.*)?\s*$"
)
_CELL_MAGIC = re.compile(r"\s*%%(hive(?:_nb|_sql)?)(?:[ \t]+(.*?))?\s*")
_LINE_MAGIC = re.compile(r"(\s*(?:[\w.]+\s*=\s*)?)%(hive(?:_[a-z]+)?)[ \t]+(?!\?+\s*$)(.*[^\\\s])\s*")


def parse(line: str, *, has_body: bool) -> tuple[dict[str, Any], str]:
    """The options at the start of a line, and the text after them. `--` ends the options."""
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
        unquoted = _WORDS_UP_TO_AN_OPTION if has_body and flag.value in ("TEXT", "FOLDER", "TYPE", "ITEMS") else _WORD
        value = _QUOTED.match(line) or unquoted.match(line)
        if value is None:
            raise HiveError(f"{flag.name} needs a value: {flag.name} {flag.value}")
        try:
            options[flag.option], line = flag.convert(value[2]), line[value.end() :]
        except ValueError:
            raise HiveError(f"{flag.name} needs a number, not {value[2]!r}.") from None
    text = line.strip()
    if text == "--" or text.startswith("-- "):
        return options, text[3:]
    # Read as prose, a cap or `--approve never` would be dropped without a word.
    if misplaced := _TRAILING_OPTION.search(text):
        raise HiveError(f"Put {misplaced[1]} before the prompt. If it is part of the prompt, start that with `-- `.")
    return options, text


def _flag(name: str) -> Flag:
    if name not in _FLAGS:
        raise HiveError(f"There is no option {name}.{did_you_mean(name, _FLAGS)} `%hive --help` lists them.")
    return _FLAGS[name]


def keep_prompts_literal(lines: list[str]) -> list[str]:
    """An input transformer that runs before IPython's own.

    Those would strip a pasted `>>> ` from a body, refuse an empty one, and read a final `?` as a call for help.
    """
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if lines and (found := _CELL_MAGIC.fullmatch(lines[first])):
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
