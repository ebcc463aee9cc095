"""One agent's private copy of the variables: what it was handed, what it made of that, and how."""

from __future__ import annotations

import ast
import re
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

from hive_nb.engine.messages import Image
from hive_nb.engine.tools import TablePreview
from hive_nb.text import counted
from hive_nb.workspace.execution import Output
from hive_nb.workspace.ledger import Ledger, Version
from hive_nb.workspace.names import Usage, usage, visible_names
from hive_nb.workspace.process import AgentProcess, ProcessLost
from hive_nb.workspace.recipe import History

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.workspace.channel import Received
    from hive_nb.workspace.launch import Launcher
    from hive_nb.workspace.parcel import Parcel

_MOST_IMAGES = 8
_PNG = b"\x89PNG\r\n\x1a\n"
_BROWSER_CHARTS = {"altair", "bokeh", "plotly"}
_HINTS = (
    (
        r"\[Errno (13|30)\]",
        "This code reads only the project, less its key files, and writes only under tempfile.gettempdir(), "
        "which does not last. To save a file, use write_file, bash or in_kernel.",
    ),
    (r"\[Errno 1\] Operation not permitted|name resolution", "This code has no network."),
)


@dataclass
class CallResult:
    output: Output
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    images: tuple[Image, ...] = ()
    tables: list[TablePreview] = field(default_factory=list)
    to_keep: dict[str, Any] = field(default_factory=dict)
    scratch: str = ""
    lost: bool = False
    """The process is gone, so this copy is of no more use."""


class PrivateCopy:
    def __init__(
        self, agent_id: str, ledger: Ledger, launcher: Launcher, configuration: Configuration, reads: set[str]
    ) -> None:
        self._reads = reads
        self.process = AgentProcess(launcher, configuration, agent_id)
        self.seen: dict[str, Version] = {}
        """The version that its copy of each name started from."""
        self._agent_id, self._ledger = agent_id, ledger
        self._timeout = configuration.settings.python_timeout
        self._own: set[str] = set()
        """Names that its code has bound or changed, and not kept."""
        self._history = History(agent_id)
        self._calls = 0

    def run(self, code: str, statements: list[ast.stmt], keep: list[str]) -> CallResult:
        """Blocks until the code has ended."""
        used = usage(statements)
        notes: list[str] = []
        named, parcels, obstacles = self._hand_over(used, notes)
        self._calls += 1
        request = {
            "code": code,
            "number": self._calls,
            "keep": keep,
            "named": sorted(named),
            "modules": self._submodules(used),
            "may_mutate": used.may_mutate,
        }
        try:
            received = self.process.call(parcels, request)
        except ProcessLost as lost:
            error = f"The process {lost}. Its variables are lost; the user's and those kept earlier are safe."
            return CallResult(self.process.output(), self._late(error), scratch=self.process.scratch, lost=True)

        reply = received.header
        result = CallResult(self.process.output(), reply["error"], notes, scratch=self.process.scratch)
        changed = {*reply["bound"], *reply["mutated"]}
        if unkept := sorted((changed & self._ledger.variables().keys()) - self._own - {*keep, *used.imports}):
            notes.append(f"Only your copy of {', '.join(unkept)} changed, not the user's variable.")
        done = statements[: reply["completed"]]
        self._own |= self._history.record(code, done, named, set(reply["bound"]), set(reply["mutated"]), reply["drew"])
        for name, reason in reply["unloaded"].items():
            self.seen.pop(name, None)
            obstacles[name] = f"its copy could not be loaded ({reason})"
        if result.error:
            result.error = self._late(result.error)
            words = set(re.findall(r"\w+", result.error))
            notes += [
                f"{name} is not in your copy: {reason}. Only in_kernel code can use it."
                for name, reason in sorted(obstacles.items())
                if name in words
            ]
            notes += [hint for sign, hint in _HINTS if re.search(sign, result.error)]
        elif used.open_lookups and obstacles:
            notes.append(f"Not in your copy, and only for in_kernel code: {', '.join(sorted(obstacles))}.")
        if not reply["images"] and (libraries := _BROWSER_CHARTS & self._packages(used)):
            notes.append(f"The user sees no {min(libraries)} chart from here. Use matplotlib, or in_kernel.")
        self._collect(received, keep, result)
        return result

    def keeps(self, name: str, value: Any) -> Version:
        return Version(name, value, self._agent_id, self._history.source(name))

    def adopt(self, version: Version) -> None:
        """Its copy of that name now equals this version."""
        self.seen[version.name] = version
        self._own.discard(version.name)
        self._history.receive(version.name, version.step)

    def _hand_over(self, used: Usage, notes: list[str]) -> tuple[set[str], dict[str, Parcel], dict[str, str]]:
        named, parcels, obstacles = set(used.named), {}, {}
        if used.open_lookups:
            named.update(visible_names(self._ledger.variables()))
        pending = sorted(named)
        while pending:
            name = pending.pop()
            version, seen = self._ledger.current(name), self.seen.get(name)
            if version is None:
                continue
            if version is not seen and not self._holds_on_to(version):
                if parcel := self._ledger.pack(version):
                    parcels[name] = parcel
                    if version.author is None:
                        self._reads.add(name)
                    if version.author and (seen or name in self._own):
                        notes.append(f"{name} is now the version that {version.author} kept.")
                    self.adopt(version)
                else:
                    obstacles[name] = str(version.obstacle)
            needs = sorted(version.parcel.needs - named) if version.parcel else []
            named.update(needs)
            pending += needs
        return named, parcels, obstacles

    def _holds_on_to(self, newer: Version) -> bool:
        """A worker is never robbed of its own work. The coordinator asked for what its workers keep."""
        if newer.name not in self._own:
            return False
        seen = self.seen.get(newer.name)
        if newer.author is None and seen is not None:  # in_kernel code ran since.
            return newer.fingerprint() == seen.fingerprint()
        return newer.author is None or self._agent_id != "coordinator"

    def _packages(self, used: Usage) -> set[str]:
        modules = [module for name in used.reads if type(module := self._ledger.originals.get(name)) is ModuleType]
        return {path.partition(".")[0] for path in (*used.imports.values(), *(m.__name__ for m in modules))}

    def _submodules(self, used: Usage) -> list[str]:
        """`import scipy.stats` binds only `scipy`, which by itself may not bring `stats` along."""
        found = set()
        for chain in used.dotted:
            root, _, rest = chain.partition(".")
            if type(module := self._ledger.originals.get(root)) is ModuleType:
                found.add(f"{module.__name__}.{rest}")
        return sorted(found & sys.modules.keys())

    def _late(self, error: str) -> str:
        if not self.process.timed_out:
            return error
        where = error.removesuffix("KeyboardInterrupt").strip()
        return f"Timed out after {self._timeout:g} s (python_timeout).\n{where}".strip()

    def _collect(self, received: Received, keep: list[str], result: CallResult) -> None:
        reply, buffers = received.header, received.buffers
        drawn = [bytes(data) for data in buffers[len(buffers) - reply["images"] :]]
        result.images = tuple(Image(png) for png in drawn[:_MOST_IMAGES] if png.startswith(_PNG))
        if drawn:
            more = f"; {len(drawn) - _MOST_IMAGES} more left out" if len(drawn) > _MOST_IMAGES else ""
            result.notes.append(f"{counted(len(result.images), 'figure')} shown to the user{more}.")
        for table in reply["tables"]:
            rows, (height, width) = [[str(cell) for cell in row] for row in table["rows"]], map(int, table["shape"])
            result.tables.append(TablePreview(str(table["text"]), rows, int(table["index_columns"]), (height, width)))
        if keep and not result.error:
            from hive_nb.workspace.codec import decode

            try:
                result.to_keep = {name: decode(reply["kept"][name], buffers) for name in keep}
            except Exception as error:  # noqa: BLE001 (the process is not trusted to send sense)
                result.error = f"Nothing was kept: it could not be rebuilt ({error}). Use plainer types."
