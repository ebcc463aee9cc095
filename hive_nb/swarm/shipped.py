"""What `init` and `upgrade` last put in a project, which tells the user's edits from our older text."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from hive_nb.errors import HiveError
from hive_nb.swarm import project_files

RECORD = "plans/_meta/shipped.json"


def digest(text: str) -> str:
    """The same however an editor or git ends the lines."""
    return hashlib.sha256("\n".join(text.strip().splitlines()).encode()).hexdigest()[:16]


def read_record(root: Path) -> dict[str, dict[str, str]]:
    """By file: the digest of the text last `shipped` for it, and of the text `found` there if that was not ours."""
    try:
        record = json.loads(project_files.read(root, RECORD) or "{}")
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not all(isinstance(entry, dict) for entry in record.values()):
        raise HiveError(f"{RECORD} is damaged. Restore it from git, or delete it and run hive-nb swarm upgrade.")
    return record


def edited_copy(root: Path, name: str) -> str | None:
    """The user's version of one of our files. Beehive's text for `bd`, or an unrelated file of that name, is none."""
    entry = read_record(root).get(name)
    text = project_files.read(root, name) if entry else None
    return text if entry and text and text.strip() and digest(text) not in entry.values() else None
