"""`plans/_meta/sessions.jsonl`: a line for each session, in Beehive's shape."""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive_nb.errors import file_errors
from hive_nb.store import appending
from hive_nb.swarm import project_files
from hive_nb.text import counted

if TYPE_CHECKING:
    from hive_nb.board.board import Board
    from hive_nb.board.task import Task

FILE = "plans/_meta/sessions.jsonl"


def compose(root: Path, board: Board, summary: str = "", resume: str = "") -> dict[str, Any]:
    """The report as of now. `changes` are those since the last one."""
    now, since = datetime.now(UTC), _last_time(root)
    tasks = board.tasks()
    unfinished, ready = [task for task in tasks if not task.is_finished], [task for task in tasks if task.is_ready]
    changed = [task for task in tasks if task.updated_at.timestamp() > since]
    # Of an agent's tasks, the one in hand comes last and so wins.
    held = sorted((task for task in unfinished if task.assignee), key=lambda task: task.status == "in_progress")
    progress = f"{len(tasks) - len(unfinished):,} of {counted(len(tasks), 'task')} finished, {len(ready):,} ready."
    return {
        "date": now.astimezone().date().isoformat(),
        "summary": summary.strip() or progress,
        "agents": {task.assignee: {"item": task.id, "status": _state(task)} for task in held},
        "changes": [f"{task.id} {_state(task)}: {task.title}" for task in changed],
        "blockers": [f"{task.id}: {task.title}" for task in unfinished if task.status == "blocked"],
        "ready_count": len(ready),
        "resume": resume.strip() or ("Run hive-nb swarm to go on from the board." if unfinished else ""),
        "ts": now.isoformat().replace("+00:00", "Z"),
    }


def append(root: Path, board: Board, summary: str = "", resume: str = "") -> dict[str, Any]:
    report = compose(root, board, summary, resume)
    earlier = project_files.read(root, FILE)
    opening = "\n" if earlier and not earlier.endswith("\n") else ""
    with file_errors("write", FILE):
        appending.append(project_files.inside(root, FILE), opening + json.dumps(report, ensure_ascii=False) + "\n")
    return report


def lines(root: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each line that is not blank: its number, and its report or None if it holds none."""
    for number, line in enumerate((project_files.read(root, FILE) or "").split("\n"), 1):
        if line.strip():
            try:
                report = json.loads(line)
            except (ValueError, RecursionError):
                report = None
            yield number, report if isinstance(report, dict) else None


def _last_time(root: Path) -> float:
    return max((_time(report.get("ts")) for _, report in lines(root) if report), default=0.0)


def _time(stamp: object) -> float:
    try:
        return datetime.fromisoformat(str(stamp)).timestamp()
    except (ValueError, OverflowError):
        return 0.0


def _state(task: Task) -> str:
    return "submitted" if task.is_submitted else task.status
