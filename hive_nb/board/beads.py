"""A task as beads writes it: a JSON object, of which we understand some fields and keep all."""

from __future__ import annotations

import json
from datetime import UTC, datetime
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.text import did_you_mean, one_line

Issue = dict[str, Any]

STATUSES = ("open", "in_progress", "blocked", "deferred", "closed", "pinned", "hooked")
FINISHED = ("closed", "pinned")
TYPES = ("task", "bug", "feature", "epic", "chore", "decision", "spike", "story", "milestone")
NEVER_READY_TYPES = ("gate", "molecule", "message", "merge-request", "agent", "role", "rig")
BLOCKING, PARENT, WAITS = ("blocks", "conditional-blocks"), "parent-child", "waits-for"
LINK_TYPES = (
    *BLOCKING,
    PARENT,
    WAITS,
    *("related", "relates-to", "discovered-from", "duplicates", "supersedes", "replies-to", "tracks", "until"),
    *("caused-by", "validates", "attests", "authored-by", "assigned-to", "approved-by", "delegated-from"),
)
OURS = "hive"
"""The field for what beads has no place for, and ignores: the lease, the submission and the count of claims."""
MAX_TITLE, MAX_ID, MAX_LINE_BYTES, MAX_NESTING = 500, 255, 16_000_000, 100

_TIMES = ("created_at", "updated_at", "started_at", "closed_at", "due_at", "defer_until")
_TEXTS = ("description", "design", "acceptance_criteria", "notes", "status", "issue_type", "assignee", "owner")
_ISSUE: dict[str, type] = {
    **dict.fromkeys((*_TEXTS, "created_by", "close_reason", "external_ref"), str),
    **dict.fromkeys(_TIMES, datetime),
    **dict.fromkeys(("priority", "estimated_minutes"), int),
    **dict.fromkeys(("pinned", "ephemeral"), bool),
    **dict.fromkeys(("labels", "dependencies", "comments"), list),
    OURS: dict,
}
_DEPENDENCY: dict[str, type] = {"depends_on_id": str, "type": str, "created_at": datetime, "created_by": str}
_COMMENT: dict[str, type] = {"author": str, "text": str, "created_at": datetime}
_CLAIM: dict[str, type] = {"lease_until": datetime, "submitted_at": datetime, "attempts": int}
_KIND_NAMES = {str: "text", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


def moment(text: str | None) -> datetime | None:
    """A time with no zone is UTC."""
    if not text:
        return None
    time = datetime.fromisoformat(text.upper())
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def seconds(text: str | None) -> float | None:
    time = moment(text)
    return time.timestamp() if time else None


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def one_of(value: object, known: tuple[str, ...], what: str) -> str:
    word = str(value).strip().lower()
    if word not in known:
        raise HiveError(f"There is no {what} {value!r}.{did_you_mean(word, known) or f' Use {_either(known)}.'}")
    return word


def as_line(issue: Issue) -> str:
    try:
        line = json.dumps(issue, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
        size = len(line.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise HiveError(f"A task can hold only what JSON can ({one_line(str(error))}).") from None
    if size > MAX_LINE_BYTES:
        raise HiveError(f"A task with its comments may take {MAX_LINE_BYTES // 10**6} MB. Put long text in a file.")
    return line


def check(issue: Issue) -> None:
    """Refuses what beads or this board could not read. Unknown fields, statuses and types pass."""
    for name, limit in (("id", MAX_ID), ("title", MAX_TITLE)):
        value = issue.get(name)
        if not isinstance(value, str) or not value.strip() or len(value) > limit:
            raise HiveError(f"A task's {name} must be text of 1 to {limit} characters.")
    if not issue["id"].isprintable():
        raise HiveError("A task's id cannot hold control characters.")
    _check_fields(issue, _ISSUE, "task")
    _check_spelling(issue.get("status"), STATUSES)
    _check_spelling(issue.get("issue_type"), TYPES + NEVER_READY_TYPES)
    _check_fields(issue.get(OURS) or {}, _CLAIM, "claim")
    if not 0 <= (issue.get("priority") or 0) <= 4:
        raise HiveError(f"A priority is 0 (highest) to 4, not {issue['priority']}.")
    if not 0 <= (issue.get("estimated_minutes") or 0) < 2**31:
        raise HiveError("An estimate is a number of minutes, 0 or more.")
    if not all(isinstance(label, str) for label in issue.get("labels") or ()):
        raise HiveError("A label must be text.")
    for comment in issue.get("comments") or ():
        _check_fields(comment, _COMMENT, "comment")
    for dependency in issue.get("dependencies") or ():
        _check_fields(dependency, _DEPENDENCY, "dependency")
        if not dependency.get("depends_on_id") or not dependency.get("type"):
            raise HiveError("A dependency needs a depends_on_id and a type.")
        _check_spelling(dependency["type"], LINK_TYPES)
    _check_nesting(issue)


def releases_on_any_child(dependency: Issue) -> bool:
    gate = dependency.get("metadata")
    try:
        return bool((json.loads(gate) if isinstance(gate, str) else gate)["gate"] == "any-children")  # type: ignore[index]
    except (ValueError, TypeError, KeyError, RecursionError):
        return False


def _check_fields(record: object, kinds: dict[str, type], what: str) -> None:
    if not isinstance(record, dict):
        raise HiveError(f"A {what} must be a JSON object.")
    for name, value in record.items():
        kind = kinds.get(name)
        if kind is None or value is None or type(value) is kind:
            continue
        if kind is not datetime:
            raise HiveError(f"A {what}'s {name} must be {_KIND_NAMES[kind]}, not {one_line(repr(value), 40)}.")
        try:
            moment(value)
        except (ValueError, AttributeError, OverflowError):
            example = "a time such as 2030-01-31T09:00:00Z"
            raise HiveError(f"A {what}'s {name} must be {example}, not {one_line(repr(value), 40)}.") from None


def _check_spelling(word: str | None, known: tuple[str, ...]) -> None:
    """Beads lets people add their own, but `Closed` taken as one of those would silently hold work back."""
    if word and word not in known:
        for right in known:
            if _letters(right) == _letters(word):
                raise HiveError(f"Beads spells {word!r} as {right}.")


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))


def _check_nesting(issue: Issue) -> None:
    level: list[Any] = [issue]
    for _ in range(MAX_NESTING):
        inside = (value for holder in level for value in (holder.values() if isinstance(holder, dict) else holder))
        if not (level := [value for value in inside if isinstance(value, (dict, list))]):
            return
    raise HiveError(f"A task may nest {MAX_NESTING} levels deep.")


def _either(words: tuple[str, ...]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}"
