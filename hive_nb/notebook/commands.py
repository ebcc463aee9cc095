"""Reads a magic line made of words and options, such as `export "my report.md" --memories`."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hive_nb.errors import HiveError
from hive_nb.text import did_you_mean

LONGEST_LINE = 10_000
# A backslash is an ordinary character, as in a Windows path. A lone # starts a comment.
_WORD = re.compile(r"""(--[\w-]+)=|(["'])(.*?)\2(?=\s|$)|#(?:\s.*|$)|(\S+)""")


def read_command(magic: str, line: str, known: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The words, and the options by name. `known` gives what follows each option, which is "" for a switch."""
    if len(line) > LONGEST_LINE:
        raise HiveError(f"The line of %{magic} is over {LONGEST_LINE:,} characters. Shorten it.")
    tokens = [(found[1] or found[4] or found[3], not found[2]) for found in _WORD.finditer(line)]
    remaining = iter([(text, is_bare and text.startswith("--")) for text, is_bare in tokens if text is not None])
    words, options = [], {}
    for text, is_option in remaining:
        if not is_option:
            words.append(text)
        elif text not in known:
            raise HiveError(f"%{magic} has no option {text}.{did_you_mean(text, known)} `%{magic}?` explains it.")
        else:
            value, is_missing = next(remaining, ("", True)) if known[text] else ("", False)
            if is_missing:
                raise HiveError(f"{text} needs a value: {text} {known[text]}")
            options[text[2:]] = value
    return words, options
