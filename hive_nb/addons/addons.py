"""Mounts and unmounts addons. One that fails is reported, and the rest work."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.addons import discovery
from hive_nb.addons.host import AddonHost
from hive_nb.addons.manifest import Manifest, manifest_of
from hive_nb.addons.registry import Registry
from hive_nb.errors import HiveError, describe_failure
from hive_nb.portal import announce, settled
from hive_nb.text import did_you_mean, one_line

if TYPE_CHECKING:
    from hive_nb.hive import Hive

LONGEST_WAIT = 30


@dataclass
class _Mounted:
    manifest: Manifest
    addon: Any
    host: AddonHost


@dataclass(frozen=True)
class Health:
    id: str
    status: str
    """`ok`, `degraded` or `down`."""
    details: str


class Addons:
    def __init__(self, hive: Hive, registry: Registry) -> None:
        self._hive, self.registry = hive, registry
        self._mounted: dict[str, _Mounted] = {}
        self._failures: dict[str, str] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._mounted))

    def mount(self, addon: Any, config: Mapping[str, Any] | None = None) -> str:
        """Start an addon whose dependencies are mounted. Returns its id. A class is instantiated."""
        return self._mount(addon() if inspect.isclass(addon) else addon, self._settings(), config or {})

    def _mount(self, addon: Any, settings: Mapping[str, Mapping[str, Any]], config: Mapping[str, Any]) -> str:
        manifest = manifest_of(addon)
        if manifest.id in self._mounted:
            raise HiveError(f"The addon {manifest.id} is mounted already. Unmount it first.")
        host = AddonHost(manifest.id, {**settings.get(manifest.id, {}), **config}, self._hive, self.registry)
        try:
            if missing := [needed for needed in manifest.dependencies if needed not in self._mounted]:
                raise HiveError(f"it needs {', '.join(missing)}, which is not mounted. Install or fix that first.")
            _outcome(addon.initialize(host))
        except BaseException as error:
            host.withdraw()
            if isinstance(error, KeyboardInterrupt):
                raise
            self._failures[manifest.id] = one_line(describe_failure(error), 400)
            raise HiveError(f"The addon {manifest.id} did not start: {self._failures[manifest.id]}") from error
        self._failures.pop(manifest.id, None)
        self._mounted[manifest.id] = _Mounted(manifest, addon, host)
        announce(self.registry.hooks, "capability:init", addon=manifest.id)
        return manifest.id

    def unmount(self, addon_id: str) -> None:
        """Stop an addon, after those that depend on it, and withdraw all that they added."""
        if addon_id not in self._mounted:
            if self._failures.pop(addon_id, None):
                return
            raise HiveError(f"No addon {addon_id!r} is mounted.{did_you_mean(addon_id, self._mounted)}")
        for other in reversed(list(self._mounted.values())):
            if addon_id in other.manifest.dependencies and other.manifest.id in self._mounted:
                self.unmount(other.manifest.id)
        mounted = self._mounted.pop(addon_id)
        try:
            _outcome(getattr(mounted.addon, "shutdown", lambda: None)())
        except (Exception, SystemExit) as error:  # noqa: BLE001 (other people's code)
            self._failures[addon_id] = f"its shutdown failed: {one_line(describe_failure(error), 400)}"
        finally:
            mounted.host.withdraw()
        announce(self.registry.hooks, "capability:dispose", addon=addon_id)

    def discover(self) -> None:
        """Mount what is installed, each after its dependencies."""
        waiting: dict[str, tuple[Manifest, Any]] = {}
        settings = self._settings()
        disabled = {name for name, config in settings.items() if not config.get("enabled", True)}
        for entry in discovery.installed():
            if entry.name not in disabled:
                try:
                    addon = loaded() if inspect.isclass(loaded := entry.load()) else loaded
                    manifest = manifest_of(addon)
                    if manifest.id in disabled:
                        continue
                    if waiting.setdefault(manifest.id, (manifest, addon))[1] is not addon:
                        raise HiveError(f"another installed addon has its id, {manifest.id}.")
                except (Exception, SystemExit) as error:  # noqa: BLE001 (other people's code)
                    self._failures[entry.name] = one_line(describe_failure(error), 400)
        while ready := [name for name, (manifest, _) in waiting.items() if not waiting.keys() & manifest.dependencies]:
            for name in ready:
                try:
                    self._mount(waiting.pop(name)[1], settings, {})
                except HiveError:
                    continue  # `health` reports it.
        for name in waiting:
            self._failures[name] = f"its dependencies form a cycle among {', '.join(waiting)}."

    def close(self) -> None:
        while self._mounted:
            self.unmount(next(reversed(self._mounted)))

    def manifests(self) -> list[Manifest]:
        return [mounted.manifest for mounted in list(self._mounted.values())]

    def health(self) -> list[Health]:
        """Asking one addon may mount or unmount others, as when a list of servers has changed."""
        asked: dict[str, Health] = {}
        while unasked := [mounted for name, mounted in list(self._mounted.items()) if name not in asked]:
            asked[unasked[0].manifest.id] = _health(unasked[0])
        failed = [Health(name, "down", failure) for name, failure in list(self._failures.items())]
        used = [health for name, health in asked.items() if name in self._mounted and health.status != "unused"]
        return [*used, *failed]

    def _settings(self) -> Mapping[str, Mapping[str, Any]]:
        try:
            return dict(self._hive.configuration().settings.addon_settings)
        except HiveError:
            return {}  # The run that follows reports the faulty setting.


def _outcome(value: Any) -> Any:
    """What a lifecycle method returned. An async one has a time limit, and cannot end the loop that runs share."""

    async def bounded() -> Any:
        try:
            with anyio.move_on_after(LONGEST_WAIT):
                return await value
        except SystemExit as error:
            raise HiveError(f"it raised {error!r}.") from None
        raise HiveError(f"it took over {LONGEST_WAIT} s.")

    return settled(bounded()) if inspect.isawaitable(value) else value


def _health(mounted: _Mounted) -> Health:
    manifest = mounted.manifest
    try:
        said = _outcome(getattr(mounted.addon, "health", dict)()) or {}
        status, details = str(said.get("status", "ok")), str(said.get("details", ""))
    except (Exception, SystemExit) as error:  # noqa: BLE001 (other people's code)
        status, details = "down", describe_failure(error)
    return Health(
        manifest.id, status, details or " ".join(filter(None, (manifest.type, manifest.kind, manifest.version)))
    )
