"""Functions that hear of what happens, and may block or rewrite a tool call."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import anyio

from hive_nb.engine.calling import called
from hive_nb.errors import HiveError, describe_failure
from hive_nb.text import did_you_mean

_GROUPS = {
    "session": "start end error",
    "tool": "before after",
    "worker": "start tool-call tool-result reasoning complete",
    "provider": "beforeChange afterChange",
    "timeout": "api execution stalled",
    "agent": "spawn complete thinking",
    "config": "beforeUpdate afterUpdate",
    "capability": "init dispose",
    "cache": "hit miss",
    "health": "heartbeat",
    "workflow": "phase",
    "task": "progress",
    "skill": "match",
    "error": "recover",
    "notification": "push",
}
NAMES = tuple(f"{group}:{moment}" for group, moments in _GROUPS.items() for moment in moments.split())
GUARDS = frozenset({"tool:before", "provider:beforeChange", "config:beforeUpdate"})
PRIORITIES = {"highest": 100, "high": 75, "normal": 50, "low": 25, "lowest": 0}


class Blocked(HiveError):
    """A guard said no, or failed."""


class HookEvent(SimpleNamespace):
    """`name`, `timestamp`, and the fields that docs/addons.md lists for that name."""


@dataclass(frozen=True)
class _Hook:
    id: str
    function: Callable[[HookEvent], Any]
    priority: float
    once: bool
    timeout: float
    description: str


class Hooks:
    def __init__(self) -> None:
        self._by_name: dict[str, tuple[_Hook, ...]] = {}
        self._ids = itertools.count(1)
        self._changing = threading.Lock()

    def on(
        self,
        name: str,
        function: Callable[[HookEvent], Any],
        *,
        priority: float | str = "normal",
        once: bool = False,
        timeout: float = 30,
        description: str = "",
    ) -> str:
        """Add a hook, plain or async. Higher priorities run first. Returns an id for `off`."""
        if name not in NAMES:
            raise HiveError(f"There is no hook {name!r}.{did_you_mean(name, NAMES)} docs/addons.md lists them.")
        if not (priority in PRIORITIES if isinstance(priority, str) else isinstance(priority, int | float)):
            raise HiveError(f"A hook's priority is a number or one of {', '.join(PRIORITIES)}, not {priority!r}.")
        if not isinstance(timeout, int | float) or not timeout > 0:
            raise HiveError(f"A hook's timeout is a number of seconds above 0, not {timeout!r}.")
        if not callable(function):
            raise HiveError(f"A hook must be a function of one event, not {type(function).__name__}.")
        rank = PRIORITIES[priority] if isinstance(priority, str) else priority
        label = description or getattr(function, "__name__", "hook")
        hook = _Hook(f"{name}#{next(self._ids)}", function, rank, once, timeout, label)
        with self._changing:
            self._by_name[name] = tuple(sorted((*self._by_name.get(name, ()), hook), key=lambda each: -each.priority))
        return hook.id

    def off(self, hook_id: str) -> bool:
        """Whether there was such a hook."""
        name = hook_id.partition("#")[0]
        with self._changing:
            before = self._by_name.get(name, ())
            if remaining := tuple(hook for hook in before if hook.id != hook_id):
                self._by_name[name] = remaining
            else:
                self._by_name.pop(name, None)
        return len(remaining) < len(before)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __len__(self) -> int:
        return sum(map(len, list(self._by_name.values())))

    async def fire(self, name: str, fields: Mapping[str, Any], warn: Callable[[str], object]) -> HookEvent:
        """The event as the hooks left it. For a guard, a refusal, failure or timeout raises `Blocked`."""
        event = HookEvent(name=name, timestamp=time.time(), **fields)
        for hook in self._by_name.get(name, ()):
            if hook.once and not self.off(hook.id):
                continue
            try:
                refusal = _apply(await _call(hook, event), event)
            except (Exception, SystemExit) as error:  # noqa: BLE001 (other people's code)
                failure = f"The {name} hook {hook.description} failed: {describe_failure(error)}"
                warn(failure)
                if name in GUARDS:
                    raise Blocked(failure) from None
                continue
            if refusal is not None:
                if name in GUARDS:
                    raise Blocked(f"Blocked by the hook {hook.description}. {refusal}".strip())
                break
        return event


def _apply(verdict: Any, event: HookEvent) -> str | None:
    """Make the changes that a hook returned. If it said no, its reason, which may be empty."""
    if not isinstance(verdict, Mapping):
        # By name, since a comparison on a DataFrame gives NumPy's False.
        return "" if type(verdict).__name__ in ("bool", "bool_") and not verdict else None
    changes = verdict.get("modified_data") or verdict.get("modifiedData") or {}
    if not isinstance(changes, Mapping):
        raise HiveError("its modified_data must be a dict of the event's fields")
    vars(event).update({"arguments" if key == "input" else key: value for key, value in changes.items()})
    return None if verdict.get("proceed", True) else str(verdict.get("error") or "")


async def _call(hook: _Hook, event: HookEvent) -> Any:
    with anyio.move_on_after(hook.timeout):
        return await called(hook.function, event)
    raise HiveError(f"it took over {hook.timeout:g} s")
