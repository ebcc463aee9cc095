"""Runs a piece of code as a notebook cell would, in an agent's process or in the kernel."""

from __future__ import annotations

import ast
import io
import linecache
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hive_nb.text import one_line

_FILE = "<python call {}>"
_MOST_FRAMES = 4
_HELD = 1 << 16


@dataclass(frozen=True, slots=True)
class Outcome:
    completed: int
    """How many of the top-level statements ran to their end."""
    error: BaseException | None = None


class Output(io.TextIOBase):
    """Holds the start and the end of any amount of text."""

    def __init__(self) -> None:
        self._start = self._end = ""
        self.dropped = 0

    def write(self, text: str) -> int:
        room = _HELD - len(self._start)
        self._start += text[:room]
        self._end += text[room:]
        if len(self._end) > 2 * _HELD:
            self.dropped += len(self._end) - _HELD
            self._end = self._end[-_HELD:]
        return len(text)

    @property
    def text(self) -> str:
        return self._start + self._end


def without_magics(code: str) -> str:
    """Models add `%matplotlib inline` by habit."""
    return re.sub(r"(?m)^%matplotlib\b.*$", "", code)


def execute(code: str, namespace: Any, number: int, show: Callable[[Any], None]) -> Outcome:
    """Passes the last expression's value to `show`, unless it is None or a semicolon follows."""
    filename = _FILE.format(number)
    linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
    completed = 0
    try:
        statements = ast.parse(code, filename).body
        steps = [compile(ast.Module([part], []), filename, "exec", dont_inherit=True) for part in statements]
        if statements and isinstance(last := statements[-1], ast.Expr) and not code.rstrip().endswith(";"):
            steps[-1] = compile(ast.Expression(last.value), filename, "eval", dont_inherit=True)
        for step in steps:
            if (value := eval(step, namespace)) is not None:
                show(value)
            completed += 1
    except BaseException as error:  # noqa: BLE001 (sys.exit() too is only this code's failure)
        return Outcome(completed, error)
    return Outcome(completed)


def explain(error: BaseException) -> str:
    """A traceback of only the model's own lines."""
    if isinstance(error, SyntaxError) and error.lineno:
        source = one_line(error.text or linecache.getline(error.filename or "", error.lineno))
        return f"line {error.lineno}: {source}\n{type(error).__name__}: {error.msg}"
    own = [f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(_FILE[:-3])]
    shown = own[:1] + own[1:][-_MOST_FRAMES:]
    lines = [f"line {frame.lineno}: {one_line(frame.line or '')}" for frame in shown]
    # What was caught on the way is the library's business, and a class's module is noise.
    message = "".join(traceback.format_exception_only(error)).strip()
    return "\n".join([*lines, message.removeprefix(f"{type(error).__module__}.")])
