"""A session as a notebook that runs without Hive: the user's own cells, and the agents' code between them."""

from __future__ import annotations

import ast
import builtins
import json
import re
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from hive_nb.engine.conversation import cell_of
from hive_nb.history import documents
from hive_nb.store.sessions import StoredTurn
from hive_nb.workspace.execution import without_magics
from hive_nb.workspace.names import WORD, usage

_PREAMBLE = "import numpy as np\nimport pandas as pd"
_GIVEN = {"np", "pd", *vars(builtins)}
_HIVE_CELL = re.compile(r"\s*%%hive")
_HIVE_LINE = re.compile(
    r"(?m)^[ \t]*(?:[\w.]+\s*=\s*)?%(?:hive|(?:re)?load_ext\s+hive_nb|config\s+Hive|pip .*hive.nb).*$"
)
_HIVE_API = re.compile(r"(?m)^\s*(?:from|import)\s+hive_nb\b|\b(?:hive|current\(\))\.\w|\bHive\(")
_SET_ASIDE = """\
# Hive ran this on a private copy, so the variables that it did not keep are put back afterwards.
{saved} = {{name: globals()[name] for name in {names} if name in globals()}}"""
_COPY = """
from contextlib import suppress as _suppress
from copy import deepcopy as _deepcopy
for _name in {saved}.keys() & {names}:
    with _suppress(TypeError):  # Modules and connections cannot be copied.
        globals()[_name] = _deepcopy({saved}[_name])"""


def plain_notebook(name: str | None, turns: Sequence[StoredTurn], own_cells: Mapping[str, str]) -> str:
    """A turn that ran in none of the user's own cells goes before the next that did."""
    notebook, waiting = _Notebook(name), list(enumerate(turns, 1))
    for key, source in own_cells.items():
        notebook.add_own(source)
        here = [number for number, turn in waiting if key in (cell_of(turn.run["cell_id"]), turn.recorded_as)]
        while here and waiting and waiting[0][0] <= here[-1]:
            notebook.add_turn(*waiting.pop(0))
    for number, turn in waiting:
        notebook.add_turn(number, turn)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    content = {"cells": notebook.cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(content, ensure_ascii=False, indent=1) + "\n"


class _Notebook:
    def __init__(self, name: str | None) -> None:
        self.cells: list[dict[str, Any]] = []
        self._users_names: set[str] = set()
        """Words that may be variables of the user's by now."""
        self._add("markdown", documents.title(name))
        self._add_code(_PREAMBLE)

    def add_own(self, source: str) -> None:
        code = "" if _HIVE_CELL.match(source) else _HIVE_LINE.sub("", source).strip("\n")
        if _HIVE_API.search(code):
            self._add("markdown", f"This cell needs Hive:\n\n{documents.fenced(code, 'python')}")
        elif code.strip():
            self._add_code(code)
            self._users_names.update(WORD.findall(code))

    def add_turn(self, number: int, turn: StoredTurn) -> None:
        self._add("markdown", documents.question(number, turn))
        # A run that did not succeed changed no variable.
        if turn.run["status"] == "done":
            self._add_steps([a for a in documents.actions(turn) if a.code and not a.result.is_error])
        self._add("markdown", documents.answer(turn))

    def _add_steps(self, steps: Sequence[documents.Action]) -> None:
        codes = [_as_run(step.code) for step in steps]
        for index, step in enumerate(steps):
            own = [place for place, other in enumerate(steps) if other.agent == step.agent]
            saved = "_before_" + "".join(WORD.findall(step.agent))
            at_risk, to_copy = self._at_risk([(steps[place], codes[place]) for place in own])
            if at_risk and index == own[0]:
                copying = _COPY.format(saved=saved, names=to_copy) if to_copy else ""
                self._add_code(_SET_ASIDE.format(saved=saved, names=at_risk) + copying)
            self._add_code(codes[index], step.result.text)
            if at_risk and index == own[-1]:
                self._add_code(f"globals().update({saved})\ndel {saved}")
        self._users_names.update(name for step in steps for name in _kept(step))

    def _at_risk(self, steps: Sequence[tuple[documents.Action, str]]) -> tuple[list[str], list[str]]:
        """The user's variables that one agent's code may change without keeping them, and those it edits in place."""
        parsed = [(step, _statements(code)) for step, code in steps]
        for_real = {name for step, _ in steps for name in _kept(step)}
        for step, statements in parsed:
            if isinstance(step.call.arguments, dict) and step.call.arguments.get("in_kernel"):
                for_real |= _assigned(statements) | _edited(statements)
        everything = [statement for _, statements in parsed for statement in statements]
        given = usage(everything).reads - _GIVEN - for_real
        edited = given & _edited(everything)
        return sorted(edited | (_assigned(everything) & (given | self._users_names) - for_real)), sorted(edited)

    def _add_code(self, code: str, printed: str = "") -> None:
        stream = {"output_type": "stream", "name": "stdout", "text": printed.splitlines(keepends=True)}
        self._add("code", code, execution_count=None, outputs=[stream] if printed not in ("", "(no output)") else [])

    def _add(self, kind: str, source: str, **fields: Any) -> None:
        cell = {"cell_type": kind, "id": f"cell-{len(self.cells) + 1}", "metadata": {}}
        self.cells.append(cell | fields | {"source": source.splitlines(keepends=True)})


def _as_run(code: str) -> str:
    return textwrap.dedent(without_magics(code)).strip("\n")


def _statements(code: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError):  # Only an imported session can hold such code.
        return []


def _kept(step: documents.Action) -> list[str]:
    names = step.call.arguments.get("keep") if isinstance(step.call.arguments, dict) else None
    return [str(name) for name in names] if isinstance(names, list) else []


def _assigned(statements: Sequence[ast.stmt]) -> set[str]:
    nodes = [node for statement in statements for node in ast.walk(statement)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}


def _edited(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that the code may change in place: all that it reads, as one may be an alias of another."""
    used = usage(statements)
    return used.reads if used.may_mutate else set()
