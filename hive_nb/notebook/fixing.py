"""Asks for a cell to be explained or corrected. The model never sees its secrets, and a correction gets them back."""

from __future__ import annotations

import difflib
import re
from dataclasses import dataclass
from typing import Any

from IPython.display import display

from hive_nb.engine.roles import Role
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.redaction import MASK
from hive_nb.text import clip, printable
from hive_nb.views import html, markup

LONGEST_CELL = 50_000
LONGEST_TRACEBACK = 8000

EXPLAINER = Role(
    "explainer",
    "Explains a notebook cell.",
    "Explain the user's cell briefly: what it is for, then each step that is not obvious, then anything that looks "
    "wrong. Look at a variable or an earlier cell only if you need to.",
    tools=("python", "cells"),
)
FIXER = Role(
    "fixer",
    "Corrects a notebook cell that failed.",
    "Find why the user's cell failed, looking at their variables and earlier cells if you need to. Say why in a "
    "sentence or two, and end with the whole corrected cell in one fenced block. Change as little as you can, and "
    "copy placeholders such as [secret 1] as they are. If the fault is not in this cell, say what to do instead, with "
    "no fenced block.",
    tools=("python", "cells"),
)
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")


@dataclass(frozen=True)
class Fix:
    source: str
    """The corrected cell, with its secrets."""
    difference: str
    """With placeholders for them, so it may be shown and saved."""


class MaskedCell:
    def __init__(self, hive: Hive, source: str) -> None:
        if not source.strip():
            raise HiveError("That cell is empty. Select one with code in it.")
        if len(source) > LONGEST_CELL:
            raise HiveError(f"That cell is over {LONGEST_CELL:,} characters. Split it, and ask about one part.")
        self._redact, source = hive.redactor(), source.strip("\n").rstrip()
        # A value that is known by its name in one place is then masked everywhere, in the traceback too.
        for secret in _between(self._redact.code(source).split(MASK), source):
            self._redact.add(secret)
        visible = self._redact.code(source).split(MASK)
        self._secrets = {f"[secret {n}]": secret for n, secret in enumerate(_between(visible, source), 1)}
        self.text = "".join(part + name for part, name in zip(visible, [*self._secrets, ""], strict=True))

    def asking_to_explain(self) -> str:
        return f"Explain this cell.\n\n{_fenced(self.text, 'python')}"

    def asking_to_fix(self, traceback: str, hint: str = "") -> str:
        error = clip(self._redact.code(_TERMINAL_COLOUR.sub("", traceback)).strip(), LONGEST_TRACEBACK)
        return "\n\n".join(filter(None, ("Fix this error.", hint, _fenced(self.text, "python"), _fenced(error))))

    def fix_in(self, answer: str) -> Fix | None:
        """The answer's last block of Python, if it differs from the cell."""
        from markdown_it import MarkdownIt

        blocks = [
            token.content
            for token in MarkdownIt().parse(answer)
            if token.type == "fence" and token.info.strip().lower() in ("", "py", "python", "python3", "ipython")
        ]
        corrected = printable(blocks[-1]).strip("\n").rstrip() if blocks else ""
        if corrected in ("", self.text):
            return None
        lines = list(difflib.unified_diff(self.text.split("\n"), corrected.split("\n"), lineterm=""))[3:]
        source = re.sub(r"\[secret \d+\]", lambda found: self._secrets.get(found[0], found[0]), corrected)
        return Fix(source, "\n".join("…" if line.startswith("@@") else line for line in lines))


def fix_last_error(shell: Any, hive: Hive, failure: tuple[str, str] | None, hint: str, **options: Any) -> None:
    """`%hive --fix`. The correction goes in a new cell, which the user runs to accept it."""
    from hive_nb.notebook.cell_run import run_in_cell

    if clashing := sorted(options.keys() & {"each", "schema", "background", "role", "system"}):
        raise HiveError(f"--fix cannot be used with --{clashing[0]}. Leave one of them out.")
    if failure is None:
        raise HiveError("No cell has failed in this kernel, so there is nothing to fix. Run the cell first.")
    cell = MaskedCell(hive, failure[0])
    result = run_in_cell(shell, hive, cell.asking_to_fix(failure[1], hint), role=FIXER, **options)
    fix = cell.fix_in(result.text)
    if fix is None:
        print("No change to the cell was proposed.")
        return
    advice = "The corrected code is in the next cell. It has not run: run it to accept it."
    page = f'<div class="{html.NO_MATHS}">{markup.block(fix.difference, "diff")}{advice}</div>'
    display({"text/html": page, "text/plain": f"{printable(fix.difference)}\n{advice}"}, raw=True)
    shell.set_next_input(fix.source)


def _between(parts: list[str], whole: str) -> list[str]:
    """What lies between these consecutive parts of a text."""
    gaps, start = [], len(parts[0])
    for number, part in enumerate(parts[1:], 2):
        end = len(whole) - len(part) if number == len(parts) else whole.find(part, start + 1)
        gaps.append(whole[start:end])
        start = end + len(part)
    return gaps


def _fenced(text: str, language: str = "") -> str:
    fence = "`" + max(["``", *re.findall("`+", text)], key=len)
    return f"{fence}{language}\n{text}\n{fence}"
