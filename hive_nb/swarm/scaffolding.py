"""`init` and `upgrade`. Neither deletes or moves anything, nor changes a file that the user has edited."""

from __future__ import annotations

import json
import os
from itertools import count
from pathlib import Path
from typing import NamedTuple

from hive_nb.errors import HiveError, file_errors
from hive_nb.swarm import project_files, session_reports, shipped
from hive_nb.swarm.procedures import editable_files, packaged
from hive_nb.swarm.repositories import find_repositories
from hive_nb.swarm.shipped import digest


class Change(NamedTuple):
    action: str
    """`add`, `update`, `keep` or `refuse`."""
    path: str
    note: str = ""


def scaffold(root: Path, *, upgrade: bool, dry_run: bool) -> list[Change]:
    return _Scaffold(root, upgrade, dry_run).build()


class _Scaffold:
    def __init__(self, root: Path, upgrade: bool, dry_run: bool) -> None:
        self._root, self._upgrade, self._dry_run = root, upgrade, dry_run
        project_files.inside(root, shipped.RECORD)
        self._record = shipped.read_record(root)

    def build(self) -> list[Change]:
        before = json.dumps(self._record)
        ours = editable_files() | {"plans/TEMPLATE.md": packaged("plan")}
        changes = []
        for name, text in (self._starters() | ours).items():
            try:
                change = self._maintain(name, text) if name in ours else self._start(name, text)
            except HiveError as error:
                change = Change("refuse", name, str(error))
            changes += [change] if change else []
        if json.dumps(self._record) != before:
            self._write(shipped.RECORD, json.dumps(self._record, indent=1, sort_keys=True) + "\n")
        return changes

    def _starters(self) -> dict[str, str]:
        """Files that are the user's own from the moment that they are made."""
        members = [path.name for path in find_repositories(self._root) if path != self._root]
        rows = "".join(f"| `{name}/` | |\n" for name in members)
        table = f"\n## Repositories\n\n| Repository | What it is |\n|---|---|\n{rows}" if members else ""
        return {
            "CLAUDE.md": f"# {self._root.name}\n\n{packaged('project')}{table}",
            **{f"{name}/CLAUDE.md": f"# {name}\n\n{packaged('project')}" for name in members},
            session_reports.FILE: "",
            "plans/completed/": "",
        }

    def _start(self, name: str, text: str) -> Change | None:
        if os.path.lexists(self._root / name):
            return None
        self._write(name, text)
        return Change("add", name)

    def _maintain(self, name: str, text: str) -> Change | None:
        entry, newest = self._record.get(name), {"shipped": digest(text)}
        current = project_files.read(self._root, name)
        if current is None or digest(current) == digest(text):
            change = self._start(name, text)
            self._record[name] = newest
            return change
        is_foreign = entry is None or entry.get("found") == digest(current)
        note = "not Hive's text, so agents do not use it until you edit or replace it" if is_foreign else "edited"
        if not self._upgrade:
            return Change("keep", name, f"{note}; upgrade puts Hive's beside it") if entry is None else None
        if entry and entry.get("shipped") == digest(current):
            self._write(name, text)
            self._record[name] = newest
            return Change("update", name)
        if entry is None or entry.get("shipped") != digest(text):
            note += f"; the new text is {self._offer(name, text, (entry or {}).get('shipped'))}"
        self._record[name] = newest | ({"found": digest(current)} if is_foreign else {})
        return Change("keep", name, note)

    def _offer(self, name: str, text: str, offered_before: str | None) -> str:
        """Beside the file, and not over an earlier offer that the user has been editing."""

        def is_free(place: str) -> bool:
            there = project_files.read(self._root, place)
            return there is None or digest(there) in (offered_before, digest(text))

        place = next(filter(is_free, (f"{name}.new{number if number > 1 else ''}" for number in count(1))))
        self._write(place, text)
        return place

    def _write(self, name: str, text: str) -> None:
        path = project_files.inside(self._root, name)
        if self._dry_run:
            return
        if name.endswith("/"):
            with file_errors("make", name):
                path.mkdir(parents=True)
        else:
            project_files.write(self._root, name, text)
