"""One run's account of the variables: the user's as it found them, and those that its agents kept."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError
from hive_nb.text import one_line
from hive_nb.workspace.credentials import holds_secret, teach
from hive_nb.workspace.names import is_users

if TYPE_CHECKING:
    from hive_nb.redaction import Redactor
    from hive_nb.workspace.parcel import Parcel
    from hive_nb.workspace.recipe import Step
    from hive_nb.workspace.undo import RunChanges

ABSENT: Any = object()
ParcelCache = dict[str, "Parcel"]
"""By name: each large variable, as it was last handed over."""


def _fingerprint(value: Any) -> str | None:
    if value is ABSENT:
        return None
    from hive_nb.workspace.fingerprint import fingerprint

    return fingerprint(value)


@dataclass(eq=False)
class Version:
    """One value of one name."""

    name: str
    value: Any
    author: str | None = None
    """The agent that kept it; None for the user's own."""
    step: Step | None = None
    parcel: Parcel | None = None
    obstacle: str | None = None
    """Why it cannot be handed over."""
    lock: threading.RLock = field(default_factory=threading.RLock)
    _digest: str | None = ABSENT

    def fingerprint(self) -> str | None:
        """Of the value as it was when this was first asked."""
        with self.lock:
            return self.fingerprint_now() if self._digest is ABSENT else self._digest

    def fingerprint_now(self) -> str | None:
        with self.lock:
            digest = _fingerprint(self.value)
            if self._digest is ABSENT:
                self._digest = digest
            return digest


class Ledger:
    def __init__(self, namespace: MutableMapping[str, Any], cache: ParcelCache, redact: Redactor) -> None:
        self.namespace, self._cache, self._redact = namespace, cache, redact
        self.kept: dict[str, Version] = {}
        self.made_in_kernel: dict[str, Step | None] = {}
        self._look()

    def _look(self) -> None:
        self.originals = {name: value for name, value in dict(self.namespace).items() if is_users(name, value)}
        self._versions: dict[str, Version] = {}

    def after_kernel_code(self, lent: Iterable[str], edited: Mapping[str, Version]) -> None:
        """Approved code ran on the real variables, so every copy is out of date.

        `edited` are the originals that the user had changed before, and that must still stop the commit.
        """
        before = self.originals
        self._look()
        for name, version in list(self.kept.items()):
            if name not in edited and self.originals.get(name, ABSENT) is not before.get(name, ABSENT):
                del self.kept[name]  # The code bound that name itself, and it came later.
                continue
            if name in lent:
                self.kept[name] = Version(name, version.value, version.author, version.step)
            self.original(name).fingerprint()
        self._versions.update(edited)

    def variables(self) -> dict[str, Any]:
        return self.originals | {name: version.value for name, version in list(self.kept.items())}

    def original(self, name: str) -> Version:
        version = Version(name, self.originals.get(name, ABSENT), step=self.made_in_kernel.get(name))
        return self._versions.setdefault(name, version)

    def current(self, name: str) -> Version | None:
        return self.kept.get(name) or (self.original(name) if name in self.originals else None)

    def pack(self, version: Version) -> Parcel | None:
        """Once, however many agents ask. None if the version has an obstacle."""
        with version.lock:
            if not (version.parcel or version.obstacle):
                self._pack(version)
            return version.parcel

    def _pack(self, version: Version) -> None:
        from hive_nb.workspace.parcel import SHARED_FROM, pack

        name, value = version.name, version.value
        teach(self._redact, [(name, value)], breadth=5000, steps=50_000)
        if holds_secret(name, value) or (type(value) is str and len(value) < 512 and self._is_masked(value)):
            version.obstacle = "it holds a secret"
            return
        if (cached := self._cache.pop(name, None)) and cached.fingerprint == version.fingerprint():
            version.parcel = self._cache[name] = cached
            return
        del cached  # Its memory goes before the new parcel's is taken.
        try:
            parcel = pack(value, self.namespace)
        except Exception as error:  # noqa: BLE001 (any class's own __reduce__ may raise anything)
            version.obstacle = f"it cannot be copied ({one_line(str(error) or type(error).__name__, 100)})"
            version.fingerprint()
            return
        if parcel.size < SHARED_FROM or parcel.has_code:
            parcel.detach()
            version.fingerprint()
        else:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(1) as helper:
                detached = helper.submit(parcel.detach)
                # Afresh: beside a background run, the user may have edited it since the run first looked.
                parcel.fingerprint = version.fingerprint_now()
            detached.result()
            if parcel.fingerprint:
                self._cache[name] = parcel
        version.parcel = parcel

    def _is_masked(self, text: str) -> bool:
        return "\n" not in text.strip() and self._redact(text) != text

    def changed_meanwhile(self, name: str) -> bool:
        """Whether the user has bound, removed or edited this variable since the run first looked at it."""
        original = self.original(name)
        # In this order, a value that has no fingerprint yet is read only once.
        is_edited = original.fingerprint_now() != original.fingerprint()
        return is_edited or self.namespace.get(name, ABSENT) is not original.value

    def _was_rebound(self, name: str) -> bool:
        now = self.namespace.get(name, ABSENT)
        return now is not ABSENT and is_users(name, now) and now is not self.originals.get(name, ABSENT)

    def commit(self, extra: Mapping[str, Any], changes: RunChanges) -> dict[str, Any]:
        versions = self.kept | {name: Version(name, value) for name, value in extra.items()}
        if not versions:
            return {}
        from hive_nb.workspace.describe import outline

        digests = {name: version.fingerprint() for name, version in versions.items()}
        edited = [name for name in self.kept if self.changed_meanwhile(name)]
        if edited := edited + [name for name in extra if name not in edited and self._was_rebound(name)]:
            raise HiveError(
                f"No variable was changed: {', '.join(edited)} changed while the run was working on it, and "
                "keeping the result would lose that change. Run it again."
            )
        made = []
        for name, version in versions.items():
            old = self.namespace.get(name, ABSENT)
            summary = f"{'new' if old is ABSENT else 'replaced'}, {outline(version.value)}"
            # Without a fingerprint only the object itself can show that it is still the same.
            new = digests[name] or version.value
            made.append(VariableChange(name, summary, _size(old), self.namespace, old, new))
        bound = {name: version.value for name, version in versions.items()}
        self.namespace.update(bound)
        changes.reversible += made
        return bound

    def close(self) -> None:
        for name in self._cache.keys() - self.namespace.keys():
            self._cache.pop(name, None)
        self.originals, self._versions, self.kept = {}, {}, {}


@dataclass(frozen=True, eq=False)
class VariableChange:
    name: str
    summary: str
    size: int
    _namespace: MutableMapping[str, Any] = field(repr=False)
    _old: Any = field(repr=False)
    _new: Any = field(repr=False)

    def changed_since(self) -> bool:
        now = self._namespace.get(self.name, ABSENT)
        if now is ABSENT or now is self._old:  # Being back as it was loses nothing.
            return now is not self._old
        return _fingerprint(now) != self._new if type(self._new) is str else now is not self._new

    def revert(self) -> None:
        if self._old is ABSENT:
            self._namespace.pop(self.name, None)
        else:
            self._namespace[self.name] = self._old


def _size(value: Any, depth: int = 0) -> int:
    """About how many bytes a value holds, from a sample of its parts."""
    kind = type(value)
    library = kind.__module__.partition(".")[0]
    if library == "pandas" and hasattr(kind, "iloc"):
        from hive_nb.workspace.table_codec import bytes_in

        sample = value.iloc[:: max(1, len(value) // 200)]
        return bytes_in(sample if value.ndim == 2 else sample.to_frame()) * len(value) // max(1, len(sample))
    if library == "polars" and hasattr(kind, "estimated_size"):
        return int(value.estimated_size())
    if library in ("numpy", "pyarrow", "pandas") and hasattr(kind, "nbytes"):
        return int(value.nbytes)
    if issubclass(kind, dict | list | tuple | set) and depth < 3 and value:
        parts = [_size(part, depth + 1) for part in islice(value.values() if kind is dict else value, 20)]
        return sys.getsizeof(value) + sum(parts) * len(value) // len(parts)
    return sys.getsizeof(value)
