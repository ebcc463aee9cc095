"""A task as it was at one moment. Only the board's verbs change the task itself."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple

from hive_nb.board.beads import FINISHED, OURS, Issue, moment


class Comment(NamedTuple):
    author: str
    text: str
    created_at: datetime | None


class Dependency(NamedTuple):
    on: str
    type: str


class Event(NamedTuple):
    at: datetime
    task: str
    actor: str
    event: str
    detail: str


def _text(name: str) -> Any:
    return property(lambda task: task.issue.get(name) or "")


def _time(name: str) -> Any:
    return property(lambda task: moment(task.issue.get(name)))


@dataclass(unsafe_hash=True)  # A frozen one takes three times as long to make.
class Task:
    id: str
    title: str
    status: str
    priority: int
    type: str
    assignee: str | None
    parent: str | None
    _submitted: int = field(repr=False)
    _held: int = field(repr=False)
    _ready: int = field(repr=False)
    _created: float = field(repr=False)
    _updated: float = field(repr=False)
    _blockers: str | None = field(repr=False)
    _labels: str | None = field(repr=False)
    line: str = field(repr=False)
    """All of it, as beads JSON. Lists of thousands seldom need more than the fields above, so it is read late."""

    description = _text("description")
    design = _text("design")
    acceptance_criteria = _text("acceptance_criteria")
    notes = _text("notes")
    created_by = _text("created_by")
    close_reason = _text("close_reason")
    started_at = _time("started_at")
    closed_at = _time("closed_at")
    due_at = _time("due_at")
    defer_until = _time("defer_until")

    @cached_property
    def issue(self) -> Issue:
        issue: Issue = json.loads(self.line)
        return issue

    @property
    def is_submitted(self) -> bool:
        """Its holder says that it is done, and it awaits verification."""
        return bool(self._submitted)

    @property
    def is_held_back(self) -> bool:
        """By a dependency of its own or of a task above it."""
        return bool(self._held)

    @property
    def is_ready(self) -> bool:
        return bool(self._ready)

    @property
    def is_finished(self) -> bool:
        return self.status in FINISHED

    @property
    def stage(self) -> str:
        """The status, with `open` told apart as ready or waiting, and `in_progress` as submitted."""
        if self.status == "open":
            return "ready" if self._ready else "waiting"
        return "submitted" if self._submitted else self.status

    @property
    def created_at(self) -> datetime:
        return datetime.fromtimestamp(self._created, UTC)

    @property
    def updated_at(self) -> datetime:
        return datetime.fromtimestamp(self._updated, UTC)

    @property
    def lease_until(self) -> datetime | None:
        return moment((self.issue.get(OURS) or {}).get("lease_until"))

    @property
    def attempts(self) -> int:
        """How many times it was claimed."""
        return (self.issue.get(OURS) or {}).get("attempts") or 0

    @property
    def estimated_minutes(self) -> int | None:
        return self.issue.get("estimated_minutes")

    @property
    def labels(self) -> list[str]:
        return json.loads(self._labels) if self._labels else []

    @property
    def metadata(self) -> dict[str, Any]:
        found = self.issue.get("metadata")
        return found if isinstance(found, dict) else {}

    @property
    def comments(self) -> list[Comment]:
        return [
            Comment(each.get("author") or "", each.get("text") or "", moment(each.get("created_at")))
            for each in self.issue.get("comments") or ()
        ]

    @property
    def dependencies(self) -> list[Dependency]:
        return [Dependency(each["depends_on_id"], each["type"]) for each in self.issue.get("dependencies") or ()]

    @property
    def after(self) -> list[str]:
        """The tasks that must be finished first, whether they are or not."""
        return json.loads(self._blockers) if self._blockers else []
