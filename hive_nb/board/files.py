"""Beads JSONL, in and out. A line that nobody has changed goes out exactly as it came in."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from hive_nb.board import beads, graph
from hive_nb.board.beads import BLOCKING, PARENT, Issue
from hive_nb.board.planning import Planning
from hive_nb.board.reading import Reading
from hive_nb.board.rows import Rows
from hive_nb.board.task import Task
from hive_nb.errors import HiveError, file_errors
from hive_nb.text import counted

MAX_FILE_BYTES = 1_000_000_000
_SURROGATE = re.compile(r"\\ud[89a-f]", re.IGNORECASE)


class Imported(NamedTuple):
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    kept: int = 0
    """Changed on the board since the file was written, so the board's version stays."""
    other_lines: int = 0
    tombstones: int = 0

    def __str__(self) -> str:
        notes = {
            f"{self.updated:,} updated": self.updated,
            f"{self.unchanged:,} unchanged": self.unchanged,
            f"{self.kept:,} newer on the board and left so": self.kept,
            f"{counted(self.other_lines, 'other line')} kept for export": self.other_lines,
            f"{counted(self.tombstones, 'tombstone')} skipped": self.tombstones,
        }
        return ", ".join([f"{counted(self.added, 'task')} added", *filter(notes.get, notes)]) + "."


def import_file(board: Planning, path: str | PathLike[str]) -> Imported:
    file = Path(path).expanduser()
    if file.is_dir():
        file = file / "issues.jsonl" if file.name == ".beads" else file / ".beads" / "issues.jsonl"
    outcomes: Counter[str] = Counter()
    tasks, others = _read(file, outcomes)
    with board.managing("import tasks") as rows:
        for line in tasks.values():
            outcomes[_take(rows, json.loads(line), line, file.name)] += 1
        for key, line in others.items():
            rows.query(
                "INSERT INTO other_lines VALUES (:project, :key, :line) "
                "ON CONFLICT (project, key) DO UPDATE SET line = :line",
                key=key,
                line=line,
            )
        if cycle := graph.cycle_among(rows, *BLOCKING) or graph.cycle_among(rows, PARENT):
            raise HiveError(f"{file} would make a cycle: {cycle}. Remove one of those links. Nothing was imported.")
    return Imported(**outcomes, other_lines=len(others))


def lines(board: Reading) -> tuple[list[str], list[str]]:
    """The tasks, and the lines that are not tasks."""
    with board.rows() as rows:
        others = rows.query("SELECT line FROM other_lines WHERE project = :project ORDER BY rowid")
        return [task.line for task in rows.select()], [line for (line,) in others]


def export(board: Reading, path: str | PathLike[str]) -> int:
    file = Path(path).expanduser().resolve()
    tasks, others = lines(board)
    if file.exists() and (not file.is_file() or file.stat().st_size):
        _refuse_to_lose(board, file)
    draft = file.with_name(f".{uuid4().hex}.tmp")
    with file_errors("write", file):
        try:
            with draft.open("x", encoding="utf-8", newline="\n") as out:
                if file.exists():
                    draft.chmod(file.stat().st_mode)
                out.writelines(f"{line}\n" for line in tasks + others)
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    return len(tasks)


def as_beads_lists(board: Reading, tasks: list[Task]) -> list[Issue]:
    """In the shape of `bd ready --json` and `bd list --json`."""
    with board.rows() as rows:
        return [_listed(rows, task) for task in tasks]


def _listed(rows: Rows, task: Task) -> Issue:
    issue = {name: value for name, value in task.issue.items() if name not in ("_type", "comments", beads.OURS)}
    issue |= {"status": task.status, "priority": task.priority, "issue_type": task.type}
    issue |= {"labels": sorted(task.labels)} if task.labels else {}
    issue["dependency_count"] = sum(link.type == "blocks" for link in task.dependencies)
    issue["dependent_count"] = len(rows.dependents(task.id, "blocks"))
    issue["comment_count"] = len(task.issue.get("comments") or ())
    return {**issue, "parent": task.parent} if task.parent else issue


def _refuse_to_lose(board: Reading, file: Path) -> None:
    """An earlier export may be replaced. Anything else in that file would be gone for good."""
    way_on = "or export to another file. It was left alone."
    try:
        tasks, others = _read(file, Counter())
    except HiveError:
        raise HiveError(f"{file} exists, and is not beads JSONL. Delete it, {way_on}") from None
    with board.rows() as rows:
        known = {key for (key,) in rows.query("SELECT key FROM other_lines WHERE project = :project")}
        unknown = [*(id for id, line in tasks.items() if _is_news(rows, id, line)), *others.keys() - known]
    if unknown:
        raise HiveError(f"{file} has what the board has not, such as {unknown[0]}. Import it first, {way_on}")


def _is_news(rows: Rows, id: str, line: str) -> bool:
    if task := rows.find(id):
        return task.line != line and _updated(json.loads(line)) > _updated(task.issue)
    return not rows.events(id, 1)


def _read(file: Path, outcomes: Counter[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The lines of tasks by id, and the other lines by what makes each the same line again."""
    tasks: dict[str, str] = {}
    others: dict[str, str] = {}
    with file_errors("read", file):
        if not file.is_file():
            raise HiveError(f"There is no file {file}. Beads writes one with `bd export -o FILE`.")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise HiveError(f"{file} is over {MAX_FILE_BYTES // 10**9} GB. Split it, and import each part.")
        with file.open(encoding="utf-8-sig", errors="surrogateescape") as text:
            for number, raw in enumerate(text, 1):
                if not (line := raw.strip()):
                    continue
                try:
                    issue = _parsed(line)
                    if not _is_task(issue):
                        name = issue.get("key") or hashlib.sha256(line.encode()).hexdigest()[:16]
                        others[f"{issue['_type']} {name}"] = line
                    elif issue.get("status") == "tombstone":
                        outcomes["tombstones"] += 1
                    else:
                        beads.check(issue)
                        # A merge in git can leave two versions of a task.
                        twin = tasks.get(issue["id"])
                        tasks[issue["id"]] = _merged(json.loads(twin), twin, issue, line)[1] if twin else line
                except HiveError as error:
                    raise HiveError(f"{file}, line {number:,}: {error} Nothing was imported.") from None
    return tasks, others


def _is_task(record: Issue) -> bool:
    kind = record.get("_type") or "issue"
    return kind == "issue" or (kind != "memory" and "id" in record and "title" in record)


def _parsed(line: str) -> Issue:
    try:
        if len(line.encode()) > beads.MAX_LINE_BYTES:
            raise HiveError(f"It is over {beads.MAX_LINE_BYTES // 10**6} MB.")
        issue = _DECODER.decode(line)
    except UnicodeEncodeError:
        raise HiveError("It is not UTF-8. Save the file as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise HiveError(f"It is not JSON ({getattr(error, 'msg', error)}).") from None
    if not isinstance(issue, dict):
        raise HiveError("It is not a JSON object, and beads JSONL has one on each line.")
    if _SURROGATE.search(line):
        beads.as_line(issue)  # Refuses half a character.
    return issue


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is no number")


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant)


def _take(rows: Rows, issue: Issue, line: str, source: str) -> str:
    """Returns the field of `Imported` to count it under."""
    outcome = "added"
    if task := rows.find(issue["id"]):
        if task.line == line or task.issue == issue:
            return "unchanged"
        is_older = _updated(issue) < _updated(task.issue)
        issue, line = _merged(task.issue, task.line, issue, line)
        if issue == task.issue:
            return "kept" if is_older else "unchanged"
        outcome = "updated"
    rows.save(issue, line)
    rows.log(issue["id"], "imported", source)
    return outcome


def _merged(old: Issue, old_line: str, new: Issue, new_line: str) -> tuple[Issue, str]:
    """The version that was updated last, with the comments of both."""
    winner, line, loser = (old, old_line, new) if _updated(new) < _updated(old) else (new, new_line, old)
    comments = winner.get("comments") or []
    present = set(map(_comment_key, comments))
    if missing := [comment for comment in loser.get("comments") or () if _comment_key(comment) not in present]:
        winner = {**winner, "comments": comments + missing, "comment_count": len(comments + missing)}
        line = beads.as_line(winner)
    return winner, line


def _comment_key(comment: Issue) -> tuple[object, ...]:
    """Beads gives comments new ids and drops fractions of a second, so neither tells two apart."""
    return comment.get("author"), comment.get("text"), round(beads.seconds(comment.get("created_at")) or 0)


def _updated(issue: Issue) -> float:
    return beads.seconds(issue.get("updated_at") or issue.get("created_at")) or 0
