"""The board in words, for people and for agents. No model is needed, and no clock time appears."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from hive_nb.board import graph
from hive_nb.board.beads import BLOCKING, FINISHED, PARENT, WAITS
from hive_nb.board.reading import FreePick, Reading, is_bee
from hive_nb.board.rows import QUEUE_ORDER, READY, UNDER, UNFINISHED, Rows
from hive_nb.board.task import Task
from hive_nb.text import clip, counted, one_line

SHOWN = 12
SILENT_HOURS, STALE_DAYS, MANY_ATTEMPTS = 24, 7, 3
STAGES = {
    "waiting": "Waiting",
    "ready": "Ready",
    "working": "In progress",
    "submitted": "To verify",
    "blocked": "Blocked",
    "finished": "Finished",
}
_STAGE = f"""CASE WHEN NOT {UNFINISHED} THEN 'finished' WHEN t.is_submitted THEN 'submitted'
    WHEN t.status IN ('in_progress', 'hooked') THEN 'working' WHEN t.status = 'blocked' THEN 'blocked'
    WHEN {READY} THEN 'ready' ELSE 'waiting' END"""
_PROGRESS = f"""(SELECT l.target, sum(c.status IN {FINISHED}) AS done, count(*) AS total
    FROM links l CROSS JOIN tasks c ON c.project = l.project AND c.id = l.task
    WHERE l.project = :project AND l.type = '{PARENT}' GROUP BY l.target)"""


@dataclass(frozen=True)
class Summary:
    """A board at one moment, cut to a size that can be read. Epics are counted apart from tasks."""

    counts: Counter[str]
    stages: dict[str, list[Task]]
    holders: dict[str, list[str]]
    epics: list[tuple[Task, int, int]]
    """The first unfinished ones, each with how many children it has finished, and has."""
    epic_count: int
    critical_path: list[str]
    free_pick: FreePick | None

    @property
    def progress(self) -> str:
        return f"{self.counts['finished']:,} of {counted(self.counts.total(), 'task')} finished"

    def as_json(self) -> dict[str, object]:
        return {
            "counts": dict(self.counts),
            "epics": [{"id": epic.id, "finished": done, "children": total} for epic, done, total in self.epics],
            "critical_path": self.critical_path,
            "free_pick": self.free_pick and self.free_pick._asdict(),
        }


def summarise(board: Reading, under: str | None = None) -> Summary:
    with board.rows() as rows:
        under = rows.resolve(under)
        ids: dict[str, list[str]] = {stage: [] for stage in STAGES}
        for id, stage in rows.query(
            f"SELECT id, {_STAGE} FROM tasks t WHERE project = :project AND type != 'epic' AND {UNDER} "
            f"ORDER BY CASE WHEN {UNFINISHED} THEN assignee IS NULL ELSE -updated_at END, {QUEUE_ORDER}",
            under=under,
        ):
            ids[stage].append(id)
        epics = rows.query(
            f"SELECT id, coalesce(done, 0), coalesce(total, 0) FROM tasks t LEFT JOIN {_PROGRESS} ON target = id "
            f"WHERE project = :project AND type = 'epic' AND {UNFINISHED} AND (id = :under OR {UNDER}) "
            "ORDER BY priority, number",
            under=under,
        ).fetchall()
        scope = rows.option("free_pick")
        return Summary(
            Counter({stage: len(found) for stage, found in ids.items()}),
            {stage: rows.several(found[:SHOWN]) for stage, found in ids.items()},
            {id: rows.holders(id) for id in ids["waiting"][:SHOWN]},
            [(rows.get(id), done, total) for id, done, total in epics[:SHOWN]],
            len(epics),
            graph.outlook(rows, under).critical_path,
            None if scope is None else FreePick(scope or None),
        )


def overview(board: Reading, under: str | None = None) -> str:
    """Progress, the critical path, and who has what."""
    return in_words(summarise(board, under))


def in_words(summary: Summary) -> str:
    if not summary.counts.total() and not summary.epics:
        return "The board has no tasks."
    lines = [f"{summary.progress}."]
    if pick := summary.free_pick:
        lines.append(f"A free pick is open{f' under {pick.under}' if pick.under else ''}.")
    if path := summary.critical_path:
        lines.append(f"Critical path ({counted(len(path), 'task')}): {graph.chain(path)}")
    epics = [f"{headline(epic)}: {done} of {total} finished" for epic, done, total in summary.epics]
    lines += _section("Epics", epics, summary.epic_count)
    for stage in ("submitted", "working", "blocked", "ready", "waiting"):
        tasks = [
            headline(task) + (f", waits for {some(holders)}" if (holders := summary.holders.get(task.id)) else "")
            for task in summary.stages[stage]
        ]
        lines += _section(STAGES[stage], tasks, summary.counts[stage])
    return "\n".join(lines)


def headline(task: Task) -> str:
    return f"{task.id} [P{task.priority}] {one_line(task.title, 120)}{f' ({task.assignee})' if task.assignee else ''}"


def listing(tasks: Sequence[Task]) -> str:
    return "\n".join(f"{headline(task)}: {task.type}, {task.stage}" for task in tasks)


def details(board: Reading, id: str) -> str:
    """One task, with its links and comments."""
    with board.rows() as rows:
        task = rows.get(id)
        facts = {
            "Labels": ", ".join(task.labels),
            "Waits for": some(rows.holders(task.id)) if task.is_held_back else "",
            "Links": ", ".join(f"{link.on} ({link.type})" for link in task.dependencies),
            "Blocks": some(rows.dependents(task.id, *BLOCKING), 30),
            "Children": some(rows.dependents(task.id, PARENT), 30),
            "Estimate": counted(task.estimated_minutes, "minute") if task.estimated_minutes else "",
            "Due": task.issue.get("due_at"),
            "Deferred until": task.issue.get("defer_until"),
            "Description": task.description,
            "Design": task.design,
            "Acceptance criteria": task.acceptance_criteria,
            "Notes": task.notes,
            "Closed because": task.close_reason,
        }
    comments = [f"{comment.author}: {clip(comment.text, 4000)}" for comment in task.comments]
    lines = [listing([task]), *(f"{name}: {value}" for name, value in facts.items() if value)]
    return "\n".join(lines + _section("Comments", comments, len(comments)))


def health(board: Reading) -> list[str]:
    """What needs a manager's attention, a sentence each. Empty when all is well."""
    with board.rows() as rows:
        return list(_findings(rows))


def some(ids: Sequence[str], most: int = 5) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")


def _findings(rows: Rows) -> Iterator[str]:
    def found(condition: str, finding: str) -> Iterable[str]:
        sql = f"SELECT id FROM tasks t WHERE project = :project AND {condition} ORDER BY number"
        ids = [id for (id,) in rows.query(sql)]
        return [f"{finding}: {some(ids)}."] if ids else []

    if deadlock := graph.outlook(rows).deadlock:
        yield f"These wait for each other, so remove one link: {deadlock}."
    for assignee, count in rows.query(
        f"SELECT assignee, count(*) FROM tasks t WHERE project = :project AND assignee IS NOT NULL AND {UNFINISHED} "
        "AND NOT is_submitted GROUP BY 1 HAVING count(*) > 1"
    ).fetchall():
        if is_bee(assignee):
            yield f"{assignee} has {count} tasks, and a bee should have one."
    working = "status = 'in_progress' AND NOT is_submitted AND type != 'epic'"
    silent = f"updated_at < :now - {SILENT_HOURS * 3600}"
    yield from found(f"{working} AND {silent}", f"Stale, in progress with no news for {SILENT_HOURS} hours")
    yield from found(f"{working} AND assignee IS NULL", "In progress with nobody assigned")
    yield from found(f"{working} AND is_held", "In progress, yet waiting for another task")
    yield from found("is_submitted", "Submitted, and not yet verified")
    yield from found("status = 'blocked'", "Blocked, and waiting for a decision")
    yield from found(
        f"status = 'open' AND assignee IS NOT NULL AND updated_at < :now - {STALE_DAYS * 86400}",
        f"Stale, assigned and not started for {STALE_DAYS} days",
    )
    yield from found(
        f"{UNFINISHED} AND json_extract(line, '$.hive.attempts') >= {MANY_ATTEMPTS}",
        f"Claimed {MANY_ATTEMPTS} times or more without being finished",
    )
    yield from found(
        f"{UNFINISHED} AND type = 'epic' AND id IN (SELECT target FROM {_PROGRESS} WHERE done = total)",
        "Every child is finished, so verify the epic",
    )
    yield from found(
        f"status = 'closed' AND id IN (SELECT target FROM {_PROGRESS} WHERE done < total)",
        "Closed, with unfinished children",
    )
    yield from found(
        f"{UNFINISHED} AND id IN (SELECT task FROM links l WHERE project = :project AND type IN "
        f"{(*BLOCKING, PARENT, WAITS)} "
        "AND NOT EXISTS (SELECT 1 FROM tasks WHERE project = :project AND id = l.target))",
        "Linked to a task that is not on this board, which holds nothing back",
    )


def _section(title: str, items: list[str], count: int) -> list[str]:
    more = [f"and {count - len(items):,} more"] if count > len(items) else []
    return [f"{title}:", *(f"  {item}" for item in items + more)] if items else []
