"""Turns the calls behind the kept variables into one ordinary cell.

Agents work on copies and may use the same names, so the cell copies what a call edits in place, and sets a
value aside wherever another would take its name while it is still needed.
"""

from __future__ import annotations

import ast
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from hive_nb.workspace.names import Usage, usage

_GIVEN = {"np": "numpy", "pd": "pandas"}


@dataclass(eq=False)
class Step:
    """One call, or one handing over of a variable."""

    order: tuple[int, str]
    inputs: dict[str, Step | None]
    """Who made each value that it uses. None is the user."""
    outputs: set[str]
    code: str = ""
    is_copy: bool = False
    used: Usage = field(default_factory=Usage)
    after: list[Step] = field(default_factory=list)
    """The steps that left the random generators as this one found them."""


def seed_of(agent_id: str) -> int:
    return zlib.crc32(agent_id.encode())


class History:
    """Which of an agent's steps made each of its variables."""

    def __init__(self, agent_id: str) -> None:
        self._agent_id = agent_id
        self._clock = 0
        self._sources: dict[str, Step] = {}
        self._receipts: dict[str, Step] = {}
        self._last_draws: dict[str, Step] = {}

    def source(self, name: str) -> Step | None:
        return self._sources.get(name)

    def receive(self, name: str, maker: Step | None) -> None:
        self._receipts[name] = self._add({name: maker}, {name})

    def record(
        self,
        code: str,
        done: list[ast.stmt],
        named: set[str],
        bound: set[str],
        mutated: set[str],
        drew: Sequence[str] = (),
    ) -> set[str]:
        """Note the statements of a call that ran to their end. Returns the names that it may have changed.

        `drew` names the modules whose random generator it used.
        """
        used = usage(done)
        inputs = (named | mutated) & self._sources.keys()
        # A function defined earlier reads its variables now.
        while late := self._read_by_functions(inputs) - inputs:
            inputs |= late
        if used.may_mutate:  # Only what was handed over is watched; of the rest, assume the worst.
            own = {name for name in inputs if self._sources[name] is not self._receipts.get(name)}
            mutated |= own - self._imported(own)
        for name in mutated & self._receipts.keys():
            self._receipts[name].code, self._receipts[name].is_copy = f"{name} = deepcopy({name})", True
        outputs = bound | mutated | used.imports.keys()
        if done:
            after = [self._last_draws.get(module) or self._seeding(module) for module in drew]
            step = self._add({name: self._sources[name] for name in inputs}, outputs)
            step.code, step.used, step.after = _text_of(code, done[-1]), used, after
            self._last_draws.update(dict.fromkeys(drew, step))
        return outputs

    def _seeding(self, module: str) -> Step:
        step, package = self._add({}, set()), module.partition(".")[0]
        # Under a name of its own, as the notebook's `random` may be anything.
        step.code = f"import {module} as _{package}\n_{package}.seed({seed_of(self._agent_id)})"
        return step

    def _read_by_functions(self, names: Iterable[str]) -> set[str]:
        makers = [self._sources[name].used for name in names]
        return {read for used in makers if used.defines_functions for read in used.reads} & self._sources.keys()

    def _imported(self, names: Iterable[str]) -> set[str]:
        return {name for name in names if name in self._sources[name].used.imports}

    def _add(self, inputs: dict[str, Step | None], outputs: set[str]) -> Step:
        # A logical clock gives the same order whichever worker finishes first.
        self._clock = 1 + max([self._clock, *(step.order[0] for step in inputs.values() if step)])
        step = Step((self._clock, self._agent_id), inputs, outputs)
        self._sources.update(dict.fromkeys(outputs, step))
        return step


def recipe(kept: Mapping[str, Step | None], originals: Mapping[str, Any]) -> str:
    steps = _needed(kept)
    same_imports = {
        name
        for step in steps
        for name, source in step.used.imports.items()
        if source == _import_path(originals.get(name))
    }
    overwritten = {name for step in steps for name in step.outputs if name in originals} - same_imports
    end = Step((0, ""), dict.fromkeys(overwritten) | dict(kept), set())

    holders: dict[str, Step | None] = {}
    aside: dict[tuple[str, Step | None], str] = {}
    blocks: list[tuple[Step | None, list[str]]] = [(None, [])]
    for step in (*steps, end):
        lines = []
        for name, maker in sorted(step.inputs.items()):
            maker = _maker(name, maker)
            if holders.get(name) is not maker and name not in same_imports:
                lines.append(f"{name} = {aside.setdefault((name, maker), f'_{name}_{len(aside)}')}")
                holders[name] = maker
        holders.update(dict.fromkeys(step.outputs, step))
        blocks.append((step, [*lines, step.code]))
    for made_by, lines in blocks:
        lines += [f"{spare} = {name}" for (name, maker), spare in aside.items() if maker is made_by]

    cleanup = [f"del {', '.join(aside.values())}"] if aside else []
    start = [*_caution(steps, kept), *_imports(steps, originals)]
    paragraphs = ("\n".join(filter(None, lines)) for lines in (start, *(b for _, b in blocks), cleanup))
    return "\n\n".join(filter(None, paragraphs))


def _caution(steps: list[Step], kept: Mapping[str, Step | None]) -> list[str]:
    """Run straight after the run itself, `df = df * 2` would be applied twice."""
    taken = {name for step in steps for name, maker in step.inputs.items() if not _maker(name, maker)}
    names = ", ".join(sorted(taken & kept.keys()))
    return [f"# Starts from {names} as before the run: use it in the run's place, or undo the run first."] * bool(names)


def _imports(steps: list[Step], originals: Mapping[str, Any]) -> list[str]:
    """Of the modules that the code took for granted."""
    modules = {name: module for name, module in _GIVEN.items() if name not in originals}
    modules |= {name: value.__name__ for name, value in originals.items() if type(value) is ModuleType}
    taken = {name for step in steps for name in step.used.reads if not _maker(name, step.inputs.get(name))}
    lines = [f"import {modules[n]}" + f" as {n}" * (modules[n] != n) for n in sorted(taken & modules.keys())]
    return ["from copy import deepcopy"] * any(step.is_copy for step in steps) + lines


def _import_path(value: Any) -> str:
    """`pandas` for that module, `datetime.date` for that class."""
    if type(value) is ModuleType:
        return str(value.__name__)
    return f"{value.__module__}.{value.__name__}" if issubclass(type(value), type) else ""


def _maker(name: str, step: Step | None) -> Step | None:
    """Looks through the handings over that need no copy."""
    while step and not step.code:
        step = step.inputs[name]
    return step


def _needed(kept: Mapping[str, Step | None]) -> list[Step]:
    found: set[Step] = set()
    pending = list(kept.values())
    while pending:
        if (step := pending.pop()) and step not in found:
            found.add(step)
            pending += [*step.inputs.values(), *step.after]
    return sorted((step for step in found if step.code), key=lambda step: step.order)


def _text_of(code: str, last: ast.stmt) -> str:
    lines = code.encode().splitlines()[: last.end_lineno]
    lines[-1] = lines[-1][: last.end_col_offset]
    return b"\n".join(lines).decode().strip("\n")
