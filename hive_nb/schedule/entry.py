"""One schedule, and the checks that a new one must pass."""

from __future__ import annotations

import os
import re
import uuid
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from hive_nb.configuration import assign
from hive_nb.engine.usage import dollars
from hive_nb.errors import HiveError
from hive_nb.schedule import timing
from hive_nb.settings import Settings

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration

LONGEST_PROMPT = 20_000
_APPROVALS = {
    "ask": "it fails if it needs an approval",
    "auto": "it may change files in the project without asking",
    "never": "it is read-only",
}


@dataclass
class Entry:
    """Two are equal when they ask for the same thing. docs/schedules.md explains each field."""

    id: str = field(compare=False)
    name: str
    project: str
    folder: str
    kind: str
    rule: str
    timezone: str
    prompt: str | None
    notebook: str | None
    model: str | None
    budget: float
    approve: str
    deliver: str | None
    source: str = field(compare=False)
    created_at: datetime = field(compare=False)
    status: str = field(default="active", compare=False)
    next_run_at: datetime | None = field(default=None, compare=False)
    running_since: datetime | None = field(default=None, compare=False)
    last_run_at: datetime | None = field(default=None, compare=False)
    runs: int = field(default=0, compare=False)
    failures: int = field(default=0, compare=False)
    error: str | None = field(default=None, compare=False)
    revision: int = field(default=0, compare=False)

    def next_time(self, after: datetime) -> datetime | None:
        return timing.next_time(self.kind, self.rule, self.timezone, after, self.created_at)

    def is_due(self) -> bool:
        return self.status == "active" and self.next_run_at is not None and self.next_run_at <= timing.now()

    def local(self, moment: datetime | None) -> str:
        return f"{moment.astimezone(timing.zone_named(self.timezone)):%a %Y-%m-%d %H:%M %Z}" if moment else "never"

    def described(self) -> str:
        lines = [
            f"When: {timing.in_words(self.kind, self.rule, self.timezone)}. Next: {self.local(self.next_run_at)}",
            f"Budget: {dollars(self.budget)} each time",
            f"Approvals: {self.approve}, so {_APPROVALS[self.approve]}"
            if self.prompt
            else f"Approvals: {self.approve}",
            self.model and f"Model: {self.model}",
            self.deliver and f"Delivers to: {self.deliver}",
            f"Prompt: {self.prompt}" if self.prompt else f"Runs all the code of {self.notebook}, with your rights",
        ]
        return "\n".join(filter(None, lines))


def new_entry(
    configuration: Configuration,
    prompt: str = "",
    *,
    notebook: str | os.PathLike[str] = "",
    cron: str = "",
    every: str | timedelta = "",
    at: str | datetime = "",
    timezone: str = "",
    name: str = "",
    budget: float | None = None,
    approve: str = "ask",
    deliver: str = "",
    model: str = "",
    source: str = "user",
) -> Entry:
    if bool(prompt.strip()) == bool(notebook):
        raise HiveError("A schedule runs either a prompt or a notebook. Give one of them.")
    if len(prompt) > LONGEST_PROMPT:
        raise HiveError(f"A scheduled prompt is at most {LONGEST_PROMPT:,} characters. Put the rest in a file.")
    every = f"{every.total_seconds():.0f}s" if isinstance(every, timedelta) else every
    rules: dict[str, Any] = {kind: rule for kind, rule in {"cron": cron, "every": every, "at": at}.items() if rule}
    if len(rules) != 1:
        raise HiveError('Say when, with one of cron ("0 9 * * MON"), every (30m) and at ("2030-01-31 09:00").')
    [(kind, rule)] = rules.items()
    path = (configuration.cwd / os.path.expanduser(notebook)).resolve() if notebook else None  # noqa: PTH111 (never raises)
    if path and not (path.suffix == ".ipynb" and path.is_file()):
        raise HiveError(f"There is no notebook {path}. Give the path of a saved .ipynb file.")
    name = name or "-".join(re.findall(r"\w+", path.stem if path else prompt.lower())[:5])[:64]
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .:-]{0,63}", name):
        raise HiveError("A schedule's name is 1 to 64 letters, digits, spaces and . : _ -. Give such a name.")
    limits = Settings()
    assign(limits, "budget", configuration.settings.budget if budget is None else budget)
    assign(limits, "approve", approve)
    assign(limits, "model", model)
    entry = Entry(
        id=uuid.uuid4().hex[:12],
        name=name,
        project=str(configuration.project),
        folder=str(path.parent if path else configuration.cwd),
        kind=kind,
        rule=" ".join(str(rule).split()),
        timezone=str(timing.zone_named(timezone)),
        prompt=prompt.strip() or None,
        notebook=str(path) if path else None,
        model=model or None,
        budget=limits.budget,
        approve=str(limits.approve),
        deliver=deliver or None,
        source=source,
        created_at=timing.now(),
    )
    entry.next_run_at = entry.next_time(entry.created_at)
    return entry
