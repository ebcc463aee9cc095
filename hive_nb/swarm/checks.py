"""`status` and `validate`. They change nothing in the project, and call no model."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hive_nb.board import reports
from hive_nb.board.board import Board
from hive_nb.board.files import as_beads_lists
from hive_nb.errors import HiveError
from hive_nb.swarm import session_reports
from hive_nb.swarm.procedures import editable_files
from hive_nb.swarm.repositories import find_repositories
from hive_nb.swarm.shipped import edited_copy
from hive_nb.text import counted

if TYPE_CHECKING:
    from hive_nb.swarm.launching import Launch

MOST_LISTED = 100


class Finding(NamedTuple):
    level: str
    """`ok`, `warning` or `error`."""
    text: str


def status(root: Path, board: Board) -> dict[str, Any]:
    """Beehive's JSON, in which finished issues count too."""
    tasks, agents = board.tasks(), defaultdict(list)
    for task in tasks:
        if task.assignee:
            item = {"agent": task.assignee, "status": task.status, "item_id": task.id, "title": task.title}
            agents[task.assignee].append(item)
    return {
        "project": root.name,
        "issues": as_beads_lists(board, tasks),
        "ready": as_beads_lists(board, board.ready_tasks()),
        "agents": [{"agent": agent, "items": agents[agent]} for agent in sorted(agents)],
    }


def status_in_words(root: Path, board: Board) -> str:
    unfinished = board.tasks(unfinished=True)
    assigned = sorted((task for task in unfinished if task.assignee), key=lambda task: task.assignee or "")
    lines = [root.name]
    for title, tasks in (("Unfinished", unfinished), ("Assigned", assigned), ("Ready", board.ready_tasks())):
        lines += ["", f"{title} ({len(tasks):,})"]
        lines += [f"  {line}" for line in reports.listing(tasks[:MOST_LISTED]).splitlines()]
        lines += [f"  and {len(tasks) - MOST_LISTED:,} more"] if len(tasks) > MOST_LISTED else []
    return "\n".join(lines)


def beads_advice(root: Path) -> str:
    """How to bring along the issues of a project that used beads."""
    folder = root / ".beads"
    if not folder.is_dir():
        return ""
    export = next(filter(Path.is_file, (folder / "issues.jsonl", folder / "beads.jsonl")), None)
    file = export or folder / "issues.jsonl"
    path = shlex.quote(str(file.relative_to(root) if root == Path.cwd() else file))
    first = "" if export else f"bd export -o {path}, then "
    return f"To put the issues in .beads/ on the board, run {first}hive-nb board import {path}"


def validate(root: Path, board: Board, launch: Callable[[], Launch]) -> list[Finding]:
    """An error is something damaged or invalid. A warning is for what only this machine lacks, or work that waits."""
    findings: list[Finding] = []
    for check in (_settings(launch), _repositories(root), _texts(root), _sessions(root), _board(board)):
        try:
            findings += check
        except HiveError as error:
            findings.append(Finding("error", str(error)))
    return findings


def _settings(launch: Callable[[], Launch]) -> Iterator[Finding]:
    description = launch().describe()
    yield Finding("ok", f"settings: {counted(len(description['agents']), 'agent')}")
    yield from (Finding("warning", obstacle) for obstacle in description["obstacles"])


def _repositories(root: Path) -> Iterator[Finding]:
    if found := find_repositories(root):
        yield Finding("ok", f"git: {', '.join(path.name for path in found)}")
    else:
        yield Finding("warning", f"{root} is no git repository, and bees work in worktrees. Run git init, and commit.")


def _texts(root: Path) -> Iterator[Finding]:
    edited = [name for name in editable_files() if edited_copy(root, name)]
    yield Finding("ok", f"rules and procedures: {'yours in ' + ', '.join(edited) if edited else 'as shipped'}")


def _sessions(root: Path) -> Iterator[Finding]:
    lines = list(session_reports.lines(root))
    bad = [number for number, report in lines if report is None]
    for number in bad[:MOST_LISTED]:
        yield Finding("error", f"{session_reports.FILE}:{number} is not a JSON object. Correct or delete the line.")
    if not bad:
        yield Finding("ok", f"{session_reports.FILE}: {counted(len(lines), 'report')}")


def _board(board: Board) -> Iterator[Finding]:
    counts = Counter(task.status for task in board.tasks())
    parts = [counted(counts.total(), "task"), *(f"{count:,} {status}" for status, count in counts.most_common())]
    yield Finding("ok", f"board: {', '.join(parts)}")
    yield from (Finding("warning", finding) for finding in reports.health(board))
