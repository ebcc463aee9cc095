"""The swarm's tools, the same for Hive's agents and for coding CLIs. An agent has those of its role and no others."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar

import anyio
from pydantic import Field

from hive_nb.board import reports
from hive_nb.board.task import Task
from hive_nb.errors import HiveError
from hive_nb.swarm import procedures, session_reports
from hive_nb.swarm.agenda import Item, agenda
from hive_nb.swarm.branches import BRANCH
from hive_nb.swarm.colony import Colony
from hive_nb.swarm.plan import QUEEN
from hive_nb.text import clip
from hive_nb.threads import in_thread

POLL_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 600
LONGEST_DIFFERENCE = 16_000
Priority = Annotated[int, Field(ge=0, le=4, description="0 is the most urgent")]
Duty = Callable[..., Awaitable[str]]
P = ParamSpec("P")
D = TypeVar("D", bound="Duties")


def _blocking(method: Callable[Concatenate[D, P], str]) -> Callable[Concatenate[D, P], Awaitable[str]]:
    @wraps(method)
    async def off_the_loop(self: D, /, *arguments: P.args, **named: P.kwargs) -> str:
        return await in_thread(partial(method, self, *arguments, **named))

    return off_the_loop


class Duties:
    def __init__(self, colony: Colony, name: str) -> None:
        self.colony, self.name = colony, name
        self.own_board, self.worktree = colony.board.acting_as(name), colony.worktree(name)

    def tools(self, *, conducted: bool) -> list[Duty]:
        """A conducted agent is called when it has work. One in a pane waits for it by itself."""
        return [self.board, self.show_task, self.comment, self.procedure]

    @_blocking
    def board(self) -> str:
        """Progress, the critical path, and who has what."""
        return reports.overview(self.own_board, self.colony.epic)

    @_blocking
    def show_task(self, task: str) -> str:
        """A task's text, criteria, links and comments."""
        return reports.details(self.own_board, task)

    @_blocking
    def comment(self, task: str, text: str) -> str:
        """Add a note to a task."""
        self.own_board.comment(task, text)
        return "Noted."

    @_blocking
    def procedure(self, name: str) -> str:
        """The steps of buzz, report, bedtime, board, health, session-report, deep-plan or review."""
        return procedures.procedure_text(self.colony.root, name)


class BeeDuties(Duties):
    task_id: str | None = None
    """The one that it last took."""

    def tools(self, *, conducted: bool) -> list[Duty]:
        own: list[Duty] = [self.report, self.submit, self.block]
        return [*([] if conducted else [self.next_task]), *super().tools(conducted=conducted), *own]

    def claim(self) -> Task | None:
        task = self.own_board.claim(lease=self.colony.lease, within=self.colony.epic)
        self.task_id = task.id if task else None
        return task

    def begin(self, task: Task) -> str:
        """Lay out the worktree for a claimed task. Returns the task in words."""
        self.colony.land_verified()
        self.colony.rescue(task.id, self.name)
        conflicts = self.worktree.begin(task.id)
        warning = f"\nResolve the merge conflict in: {reports.some(conflicts, 30)}" * bool(conflicts)
        return reports.details(self.own_board, task.id) + warning

    def holds_task(self) -> bool:
        """Also renews its lease."""
        try:
            self.own_board.renew(self._in_hand(), lease=self.colony.lease)
        except HiveError:
            return False
        return True

    def has_lost_task(self) -> bool:
        """Not by its own doing: `submit` and `block` empty the worktree's hands before they tell the board."""
        task = self.colony.find(self.task_id)
        is_its_own = task and (task.assignee, task.status) == (self.name, "in_progress")
        return not is_its_own and self.worktree.task_id == self.task_id

    async def next_task(self) -> str:
        """Wait for your next task, claim it, and lay out your worktree for it."""
        with anyio.move_on_after(LONGEST_WAIT_SECONDS):
            while not (task := await in_thread(self.claim)):
                await anyio.sleep(POLL_SECONDS)
            return await in_thread(self.begin, task)
        return "There is no task for you yet."

    @_blocking
    def report(self, title: str, description: str) -> str:
        """File a finding that is outside your task, for the Queen to triage."""
        return f"Filed {self.own_board.report(title, description, self.task_id)}. Carry on with your own task."

    @_blocking
    def submit(self, evidence: str) -> str:
        """Hand in your task: commits your worktree for the Queen to verify. evidence: what you did, ran and saw."""
        if not evidence.strip():
            raise HiveError("Say what you did, and how you checked it.")
        self.own_board.renew(self._in_hand(), lease=self.colony.lease)
        task = self.own_board.get(self._in_hand())
        self.worktree.hand_in(task.id, f"{task.title}\n\n{clip(evidence, 8000)}\n\nTask: {task.id}")
        self.own_board.submit(task.id, evidence)
        return f"Submitted {task.id}. Change nothing more."

    @_blocking
    def block(self, reason: str) -> str:
        """Give up your task, keeping the work so far. reason: what you tried, and what you need."""
        self.worktree.put_down()
        self.own_board.block(self._in_hand(), reason)
        return "The Queen will see to it."

    def _in_hand(self) -> str:
        if not self.task_id:
            raise HiveError("You have no task. Call next_task.")
        return self.task_id


class QueenDuties(Duties):
    def __init__(self, colony: Colony) -> None:
        super().__init__(colony, QUEEN)
        self._inspected: dict[str, object] = {}
        self._told: set[Item] = set()

    def tools(self, *, conducted: bool) -> list[Duty]:
        planning: list[Duty] = [self.add_task, self.update_task, self.assign, self.free_pick]
        judging: list[Duty] = [self.inspect, self.verify, self.send_back, self.health, self.session_report]
        return [*super().tools(conducted=conducted), *planning, *judging, *([] if conducted else [self.wait])]

    @_blocking
    def add_task(
        self,
        title: str,
        description: str = "",
        acceptance_criteria: str = "",
        after: Annotated[list[str] | None, Field(description="Ids of the tasks that it must wait for")] = None,
        parent: Annotated[str, Field(description="Its epic. Default: the swarm's own")] = "",
        type: Literal["task", "bug", "feature", "chore", "epic"] = "task",
        priority: Priority = 2,
        design: str = "",
    ) -> str:
        """Add a task or an epic. Returns its id."""
        texts = {"description": description, "acceptance_criteria": acceptance_criteria, "design": design}
        parent_id = parent or self.colony.epic
        return self.own_board.add(title, type=type, priority=priority, parent=parent_id, after=after, **texts)

    @_blocking
    def update_task(
        self,
        task: str,
        title: str | None = None,
        description: str | None = None,
        acceptance_criteria: str | None = None,
        design: str | None = None,
        priority: Priority | None = None,
        status: Literal["open", "blocked", "deferred"] | None = None,
        parent: Annotated[str | None, Field(description="Its epic, or empty to take it out of its epic")] = None,
        after: Annotated[list[str] | None, Field(description="All the tasks that it must wait for")] = None,
    ) -> str:
        """Change the fields that you give."""
        texts = {"title": title, "description": description, "acceptance_criteria": acceptance_criteria}
        fields: dict[str, Any] = texts | {"design": design, "priority": priority, "status": status, "parent": parent}
        self.own_board.update(task, **{name: value for name, value in fields.items() if value is not None})
        if after is not None:
            before, wanted = self.own_board.get(task).after, [self.own_board.get(other).id for other in after]
            for other in (other for other in wanted if other not in before):
                self.own_board.depend(task, other)
            for other in (other for other in before if other not in wanted):
                self.own_board.undepend(task, other)
        return "Changed."

    @_blocking
    def assign(self, task: str, bee: Annotated[str, Field(description="Such as bee-1, or empty for nobody")]) -> str:
        """Give a task to a bee that has none."""
        if bee and bee not in self.colony.bees:
            raise HiveError(f"There is no {bee}. This swarm's bees are: {', '.join(self.colony.bees) or 'none'}.")
        found, epic = self.own_board.get(task), self.colony.epic
        if bee and epic and found.id not in {each.id for each in self.colony.tasks()}:
            raise HiveError(f"{found.id} is outside {epic}. If the goal needs it, make {epic} its parent first.")
        self.own_board.assign(task, bee or None)
        return f"Assigned to {bee or 'nobody'}."

    @_blocking
    def free_pick(self, open: bool, epic: str = "") -> str:
        """While it is open, bees take the epic's ready tasks themselves."""
        if open:
            self.own_board.open_free_pick(epic or self.colony.epic)
        else:
            self.own_board.close_free_pick()
        return f"The free pick is {'open' if open else 'closed'}."

    @_blocking
    def inspect(self, task: str) -> str:
        """Put a submitted task's work, or an epic's, in your worktree to read and test. Shows what it changes."""
        found, branches = self._awaiting_verification(task), self.colony.branches
        self._inspected[found.id] = branches.submission(found.id)
        conflicts = self.worktree.show(None if found.type == "epic" else found.id)
        if found.type == "epic":
            outcome = "Your worktree holds all the verified work."
        else:
            outcome = clip(branches.difference(found.id), LONGEST_DIFFERENCE) or f"It adds nothing to {BRANCH}."
        if conflicts:
            outcome += f"\nIt conflicts in {reports.some(conflicts)}, so your worktree holds it alone. Judge it alone."
        return f"{reports.details(self.own_board, found.id)}\n\n{outcome}"

    @_blocking
    def verify(self, task: str, reason: str) -> str:
        """Accept a task that you inspected: merges its work and closes it. reason: what you checked."""
        found = self._awaiting_verification(task)
        if self._inspected.get(found.id) != self.colony.branches.submission(found.id):
            raise HiveError(f"You have not inspected this work on {found.id}. Do that first.")
        if left := [
            each.id for each in self.own_board.tasks(under=found.id, unfinished=True) if each.parent == found.id
        ]:
            raise HiveError(f"{found.id} has unfinished tasks ({reports.some(left)}). Finish those first.")
        return self.colony.accept(found, reason, self.name)

    @_blocking
    def send_back(self, task: str, reason: str) -> str:
        """Reopen a task for any bee, keeping its work so far. reason: what must change."""
        self.own_board.send_back(task, reason)
        return "It is open again, and needs a bee."

    @_blocking
    def health(self) -> str:
        """Audit the board."""
        return "\n".join(reports.health(self.own_board)) or "All is well."

    @_blocking
    def session_report(self, summary: str, resume: str = "") -> str:
        """Record the session for the next one, in the project's sessions.jsonl."""
        session_reports.append(self.colony.root, self.own_board, summary, resume)
        return "Recorded."

    async def wait(self) -> str:
        """Wait until there is something new to decide."""
        with anyio.move_on_after(LONGEST_WAIT_SECONDS):
            while True:
                items = await in_thread(agenda, self.colony)
                is_new, self._told = not self._told.issuperset(items), set(items)
                if is_new:
                    return "\n".join(item.text for item in items)
                if not await in_thread(partial(self.colony.tasks, unfinished=True)):
                    return f"No task is unfinished. Verified work is on the branch {BRANCH}."
                await anyio.sleep(4 * POLL_SECONDS)
        return "There is nothing new."

    def _awaiting_verification(self, task_id: str) -> Task:
        task = self.own_board.get(task_id)
        if task.is_finished or not (task.is_submitted or task.type == "epic"):
            raise HiveError(f"{task.id} is {task.stage}. Only a submitted task or an open epic can be verified.")
        return task
