"""Recognises the ways in which a command line turns off a CLI's permission checks or its sandbox."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hive_nb.errors import HiveError

# Searched for in the whole line, so that `sh -c "..."`, inline JSON and `-c key=value` are covered.
_BYPASS = re.compile(
    r"""
    --(?:allow-)?dangerously[\w-]* | bypass[_-]?(?:permissions|hook[_-]trust) | (?:danger|agent)[_-]?full[_-]?access
    | (?<![\w-])(?:
        --(?:yolo|force|trust|approve-mcps|approve-for-me|auto-approve|allow-all[\w-]*) | -p?fp?
        | --sandbox[\s=]+disabled
    )(?![\w-])
    """,
    re.IGNORECASE | re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U0000([0-9a-fA-F]{4})|x([0-9a-fA-F]{2}))")


def refuse_bypass(argv: Sequence[str]) -> None:
    """`argv` is a program and its flags. A mode that a CLI reports is checked in the same way."""
    unescaped = _ESCAPE.sub(lambda found: chr(int("".join(found.groups("")), 16)), " ".join(argv))
    if found := _BYPASS.search(re.sub(r"""["'\\]""", "", unescaped)):
        raise HiveError(
            f"{found[0]} would bypass the CLI's permission checks, and Hive has no bypass mode. Take it out of the "
            "command or the CLI's settings; approval auto lets routine edits through."
        )
