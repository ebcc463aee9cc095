"""The user's variables as runs see them. Every run imports this, so what is heavy waits until first use."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, MutableMapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.threads import in_thread
from hive_nb.workspace.credentials import teach
from hive_nb.workspace.ledger import Ledger, ParcelCache
from hive_nb.workspace.names import visible_names

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.redaction import Redactor
    from hive_nb.workspace.launch import Launcher
    from hive_nb.workspace.private_copy import PrivateCopy
    from hive_nb.workspace.recipe import History
    from hive_nb.workspace.undo import RunChanges


class Workspace:
    """One a Hive: what is worth holding between runs."""

    def __init__(self) -> None:
        self._parcels: ParcelCache = {}
        self._launcher: Launcher | None = None

    @property
    def launcher(self) -> Launcher:
        if self._launcher is None:
            from hive_nb.workspace.launch import Launcher

            self._launcher = Launcher()
        return self._launcher

    def draft(
        self,
        namespace: MutableMapping[str, Any],
        configuration: Configuration,
        redact: Redactor,
        changes: RunChanges,
    ) -> Draft:
        return Draft(self, Ledger(namespace, self._parcels, redact), configuration, redact, changes)

    async def aclose(self) -> None:
        self._parcels.clear()
        if self._launcher:
            await in_thread(self._launcher.close)


class Draft:
    """One a run: its agents' copies, and what they kept, which only `commit` binds in the namespace."""

    def __init__(
        self,
        workspace: Workspace,
        ledger: Ledger,
        configuration: Configuration,
        redact: Redactor,
        changes: RunChanges,
    ) -> None:
        self.ledger, self.configuration, self.redact, self.changes = ledger, configuration, redact, changes
        self.keeping = anyio.Lock()
        """Held from the check for a conflict to the staging, so that nobody approves what is then refused."""
        self._workspace = workspace
        self._copies: dict[str, PrivateCopy] = {}
        self._reads: dict[str, set[str]] = {}
        self._has_warmed = False

    @cached_property
    def kernel_history(self) -> History:
        """Of the `in_kernel` calls."""
        from hive_nb.workspace.recipe import History

        return History("kernel")

    def describe(self, prompt: str) -> str:
        """The variables as the run has them now, for a model. Also teaches the redactor their secrets."""
        variables = self.ledger.variables()
        if not variables:
            return ""
        from hive_nb.workspace.describe import describe

        teach(self.redact, variables.items(), breadth=200, steps=20_000)
        return describe(variables, prompt, self.redact)

    async def warm(self) -> None:
        if visible_names(self.ledger.variables()):
            self._has_warmed = True
            with contextlib.suppress(OSError):  # The first call will meet the same failure, and report it.
                await in_thread(self._workspace.launcher.warm)

    def copy_for(self, agent_id: str) -> PrivateCopy:
        if agent_id not in self._copies:
            from hive_nb.workspace.private_copy import PrivateCopy

            launcher = self._workspace.launcher
            self._copies[agent_id] = PrivateCopy(
                agent_id, self.ledger, launcher, self.configuration, self._reads.setdefault(agent_id, set())
            )
        return self._copies[agent_id]

    async def release(self, agent_id: str) -> None:
        if copy := self._copies.pop(agent_id, None):
            with anyio.CancelScope(shield=True):
                await in_thread(copy.process.end)

    def commit(self, extra: Mapping[str, Any]) -> dict[str, Any]:
        """Bind everything kept and `extra`, all or nothing."""
        return self.ledger.commit(extra, self.changes)

    def code(self) -> str:
        """An ordinary cell that makes the kept variables again."""
        makers = self.ledger.made_in_kernel | {name: version.step for name, version in self.ledger.kept.items()}
        if not makers:
            return ""
        from hive_nb.workspace.recipe import recipe

        return self.redact(recipe(makers, self.ledger.originals))

    def originals_read_by(self, agent_id: str | None) -> set[str]:
        """The user's variables that have been handed to this agent so far, or with None to any."""
        return set().union(*(names for reader, names in list(self._reads.items()) if agent_id in (None, reader)))

    async def aclose(self) -> None:
        if self._copies:
            async with anyio.create_task_group() as group:
                for agent_id in list(self._copies):
                    group.start_soon(self.release, agent_id)
        if self._has_warmed and not self._reads:
            await in_thread(self._workspace.launcher.rest_if_unused)
        self.ledger.close()
