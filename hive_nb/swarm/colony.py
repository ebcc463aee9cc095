"""What the agents of a project's swarm share, in whichever processes they run: board, branches and places."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from anyio.from_thread import check_cancelled
from filelock import FileLock, Timeout

from hive_nb.board.board import Board
from hive_nb.board.reading import is_bee
from hive_nb.board.reports import some
from hive_nb.board.task import Task
from hive_nb.errors import HiveError
from hive_nb.swarm.branches import BRANCH, Branches
from hive_nb.swarm.plan import QUEEN
from hive_nb.swarm.worktrees import Worktree
from hive_nb.text import clip, one_line

LEASE_SECONDS = 60.0
"""How long a dead bee's task stays its own. A live bee renews it four times as often."""
_SECONDS_TO_HAND_OVER = 10


def folder_for(home: Path, root: Path) -> Path:
    return (home / "swarms").resolve() / f"{root.name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:8]}"


@dataclass(frozen=True)
class Colony:
    board: Board
    root: Path
    folder: Path
    bees: tuple[str, ...]
    epic: str | None = None
    """All that the swarm works on. None for the whole board."""
    lease: float = LEASE_SECONDS

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.root, self.folder)

    def worktree(self, name: str) -> Worktree:
        return Worktree(self.branches, self.folder / name)

    @contextmanager
    def place_of(self, name: str) -> Iterator[None]:
        """One process at a time is a given agent. The system frees the place when that process dies."""
        place = self._place(name)
        try:
            place.acquire(timeout=0.2)  # Others take it for an instant, to see who is present.
        except Timeout:
            raise HiveError(
                f"{name} is already at work on {self.root}, in another swarm. Stop that one first."
            ) from None
        try:
            yield
        finally:
            place.release()

    def present_bees(self) -> list[str]:
        return [name for name in self.bees if self.is_present(name)]

    def is_present(self, name: str) -> bool:
        try:
            with self._place(name).acquire(blocking=False):
                return False
        except Timeout:
            return True

    def tasks(self, *, unfinished: bool = False) -> list[Task]:
        """All that the swarm may work on, its epic included."""
        below = self.board.tasks(under=self.epic, unfinished=unfinished)
        epic = [self.board.get(self.epic)] if self.epic else []
        return below + [task for task in epic if not (unfinished and task.is_finished)]

    def is_epic_finished(self) -> bool:
        return bool(self.epic and self.board.get(self.epic).is_finished)

    def move_in(self, name: str) -> list[str]:
        """Make an agent's worktree, and free a bee of tasks outside the epic. Returns what to tell the user."""
        self.worktree(name).prepare()
        if not (self.epic and is_bee(name)) or self.is_epic_finished():
            return []
        own = self.board.tasks(assignee=name, unfinished=True)
        inside = {task.id for task in self.tasks(unfinished=True)}
        outside = [task for task in own if task.id not in inside and not task.is_submitted]
        for task in outside:
            status = "open" if task.status == "in_progress" else task.status
            self.board.acting_as(QUEEN).update(task.id, assignee=None, status=status)
        return [f"{task.id} is outside {self.epic}, so it is no longer {name}'s. Its work is kept." for task in outside]

    def rescue(self, task_id: str, successor: str) -> None:
        """Wait for the last bee on this task to save its work, or if it died, save that for it."""
        deadline = time.monotonic() + _SECONDS_TO_HAND_OVER
        for name in {folder.name for folder in self.folder.glob("bee-*/")} - {successor}:
            worktree = self.worktree(name)
            while worktree.task_id == task_id and self.is_present(name) and time.monotonic() < deadline:
                time.sleep(0.05)
                check_cancelled()
            if worktree.task_id == task_id and not self.is_present(name):
                with self.place_of(name):
                    worktree.prepare()

    def epic_for(self, goal: str) -> str:
        """The same goal is the same epic, so that running a cell again resumes its work and never repeats it."""
        with self.branches.lock:
            known = [task for task in self.board.tasks(label="goal") if task.description == goal]
            if known:
                return known[-1].id
            return self.board.add(one_line(goal, 120), type="epic", description=goal, labels=["goal"])

    def accept(self, task: Task, reason: str, actor: str) -> str:
        """Merge a task's submitted work and close it. If it conflicts, that becomes a task. Returns what happened."""
        board = self.board.acting_as(actor)
        with self.branches.lock:
            message = f"Merge {task.id}: {task.title}\n\n{clip(reason, 8000)}"
            if conflicts := self.branches.land(task.id, message, actor):
                follow_up = self._file_conflict(board, task, conflicts)
                return f"{task.id} conflicts with {BRANCH} in {some(conflicts)}. {follow_up} is to resolve that."
            closed = []
            while True:
                board.verify(task.id, reason)
                self.branches.tidy(task.id)
                closed.append(task.id)
                original = self.find(_resolves(task))
                if original is None or original.id in closed or not self._is_resolved(original):
                    return f"Closed {' and '.join(closed)}." + f" The work is on {BRANCH}." * (task.type != "epic")
                task, reason = original, f"Merged with {task.id}."

    def land_verified(self) -> list[str]:
        """Merge the work that a person verified on the board, or that a crash left half way. Returns what happened."""
        news = []
        with self.branches.lock:
            for task in filter(None, map(self.find, sorted(self.branches.submitted_tasks()))):
                if task.status != "closed":
                    continue
                closing = [event for event in self.board.events(task.id) if event.event in ("verified", "closed")]
                if closing and closing[-1].event == "verified":
                    news.append(self.accept(task, task.close_reason, closing[-1].actor))
                self.branches.withdraw(task.id)
        return news

    def find(self, task_id: object) -> Task | None:
        with self.board.rows() as rows:
            return rows.find(task_id) if isinstance(task_id, str) else None

    def _is_resolved(self, task: Task) -> bool:
        """Not if it was done again since its conflict: that work has yet to be verified."""
        return (task.is_submitted or task.is_finished) and self.branches.has_landed(task.id)

    def _file_conflict(self, board: Board, task: Task, conflicts: list[str]) -> str:
        filed = [each.id for each in board.tasks(label="conflict", unfinished=True) if _resolves(each) == task.id]
        follow_up = next(iter(filed), None) or board.add(
            f"Resolve the conflict of {task.id}: {one_line(task.title, 120)}",
            description=(
                f"The work of {task.id} was verified, but conflicts with other verified work in {some(conflicts, 30)}. "
                "Keep what each side meant, and remove the conflict markers. A file that has none is binary, or one "
                "side deleted or moved it: your worktree holds one side only, so say in your evidence what you chose."
            ),
            acceptance_criteria=f"Both sides' changes work together. {task.acceptance_criteria}".strip(),
            priority=0,
            parent=task.parent,
            labels=["conflict"],
            metadata={"resolves": task.id},
        )
        self.branches.hand_on(task.id, follow_up)
        if not task.is_finished:
            board.depend(task.id, follow_up)
        return follow_up

    def _place(self, name: str) -> FileLock:
        return FileLock(self.folder / f"{name}.lock", thread_local=False)


def _resolves(task: Task) -> object:
    return task.metadata.get("resolves")
