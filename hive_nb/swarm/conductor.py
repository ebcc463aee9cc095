"""Leads a swarm's run with no model: starts each bee on its task, and calls the Queen when there is a decision."""

from __future__ import annotations

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from hive_nb.board import reports
from hive_nb.engine.budget import CapReached
from hive_nb.engine.model import ModelUnusable
from hive_nb.errors import HiveError
from hive_nb.swarm.agenda import MOST_ITEMS, Item, agenda
from hive_nb.swarm.duties import POLL_SECONDS, BeeDuties, Duties, QueenDuties
from hive_nb.swarm.plan import QUEEN
from hive_nb.text import one_line
from hive_nb.threads import in_thread

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

    from hive_nb.board.task import Task
    from hive_nb.engine.agent import Agent
    from hive_nb.swarm.colony import Colony

MOST_ATTEMPTS = 3
"""At one task, in one run. After that it is blocked, so that no task can use up the budget by going round."""
MOST_CALLS = 2
"""To the Queen, about the same undecided things."""
MOST_FALSE_STARTS = 2
_SECONDS_TO_HAND_BACK = 0.5
Recruiter = Callable[["Agent", str, Duties, str], "Agent"]
"""Makes the agent for one turn, from the lead, the turn's id, the member and what it is told."""


class Conductor:
    def __init__(self, lead: Agent, colony: Colony, members: Mapping[str, Duties], recruit: Recruiter) -> None:
        self._lead, self._colony, self._members, self._recruit = lead, colony, members, recruit
        self._at_work: dict[str, Agent | None] = {}
        self._turns: Counter[str] = Counter()
        self._earlier_attempts: Counter[str] = Counter()
        self._false_starts: Counter[str] = Counter()
        self._calls: Counter[frozenset[Item]] = Counter()
        self._told: set[Item] = set()
        self._turn_ended = anyio.Event()
        self._failure: Exception | None = None
        self.undecided: list[Item] = []
        """What the Queen was asked in vain."""

    async def conduct(self, *, waits: bool) -> None:
        """Until nobody has anything to do. With `waits`, other processes are at work too: until the epic is closed."""
        self._earlier_attempts.update(await in_thread(self._attempts))
        await self._land_verified()
        async with anyio.create_task_group() as turns:
            turns.start_soon(self._keep_leases)
            try:
                seen = None
                while not self._failure:
                    await self._stop_bees_that_lost_their_tasks()
                    state = await in_thread(self._state)
                    if state != seen or self._turn_ended.is_set():
                        seen, self._turn_ended = state, anyio.Event()
                        await self._start_turns(turns)
                        is_idle = not self._at_work and not self._turn_ended.is_set()
                        if is_idle and (not waits or await in_thread(self._colony.is_epic_finished)):
                            break
                    with anyio.move_on_after(POLL_SECONDS):
                        await self._turn_ended.wait()
            except HiveError as error:
                self._failure = error
            turns.cancel_scope.cancel()
        if self._failure:
            raise self._failure
        await self._land_verified()

    async def _land_verified(self) -> None:
        for news in await in_thread(self._colony.land_verified):
            self._lead.notice(news)

    def _state(self) -> object:
        return self._colony.board.revision(), self._colony.present_bees()

    def _is_worn_out(self, task: Task) -> bool:
        """By the board's count, so that it holds for bees in other processes too."""
        return task.attempts - self._earlier_attempts[task.id] > MOST_ATTEMPTS

    def _attempts(self) -> dict[str, int]:
        return {task.id: task.attempts for task in self._colony.board.tasks()}

    async def _start_turns(self, turns: TaskGroup) -> None:
        for name, member in self._members.items():
            if isinstance(member, BeeDuties) and name not in self._at_work and (task := await in_thread(member.claim)):
                self._at_work[name] = None
                turns.start_soon(self._turn, name, partial(self._bees_turn, member, task))
        for name, member in self._members.items():
            if isinstance(member, QueenDuties) and name not in self._at_work and (brief := await self._queens_brief()):
                self._at_work[name] = None
                turns.start_soon(self._turn, name, partial(self._queens_turn, member, brief))

    async def _turn(self, name: str, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:  # noqa: BLE001 (`conduct` raises it, once the other turns have ended)
            self._failure = self._failure or error
        finally:
            del self._at_work[name]
            self._turn_ended.set()

    async def _queens_turn(self, queen: QueenDuties, brief: str) -> None:
        await self._land_verified()
        await in_thread(queen.worktree.show, None)
        await self._run(queen, brief)

    async def _queens_brief(self) -> str | None:
        items = await in_thread(agenda, self._colony, set(self._at_work), self._is_worn_out)
        required = [item for item in items if not item.is_optional]
        news = [item for item in items if item.is_optional and item not in self._told][:MOST_ITEMS]
        matter = frozenset(required)
        self.undecided = required if self._calls[matter] >= MOST_CALLS else []
        if not news and (self.undecided or not required):
            return None
        self._calls[matter] += 1
        self._told.update(news)
        overview = await in_thread(reports.overview, self._colony.board, self._colony.epic)
        bees = f"Bees: {', '.join(self._colony.bees) or 'none in this swarm, so assign nothing'}."
        return "\n".join([*(f"- {item.text}" for item in required + news), "", bees, overview])

    async def _bees_turn(self, bee: BeeDuties, task: Task) -> None:
        if self._is_worn_out(task):
            await in_thread(bee.own_board.block, task.id, f"{MOST_ATTEMPTS} attempts did not finish it.")
            return
        try:
            agent = await self._run(bee, await in_thread(bee.begin, task))
        except BaseException:
            with anyio.move_on_after(_SECONDS_TO_HAND_BACK, shield=True), suppress(HiveError):
                await in_thread(self._hand_back, bee, task)
            raise
        await in_thread(bee.worktree.put_down)
        if not await in_thread(bee.holds_task):
            return
        if agent.unapproved:  # Another attempt would be refused in the same way.
            await in_thread(bee.own_board.block, task.id, f"Nobody could be asked to approve {agent.unapproved}.")
        else:
            cause = agent.error or f"It ended without submitting, and last said: {one_line(agent.text, 400)}"
            await in_thread(bee.own_board.release, task.id, f"{cause} Its work so far is kept.")

    def _hand_back(self, bee: BeeDuties, task: Task) -> None:
        """The task stays the bee's, for the next run. Its files stay as they are, since git may be slow."""
        bee.own_board.release(task.id)
        self._colony.board.acting_as(QUEEN).assign(task.id, bee.name)

    async def _keep_leases(self) -> None:
        while True:
            await anyio.sleep(self._colony.lease / 4)
            for name in list(self._at_work):
                if isinstance(bee := self._members[name], BeeDuties):
                    await in_thread(bee.holds_task)

    async def _stop_bees_that_lost_their_tasks(self) -> None:
        for name, agent in list(self._at_work.items()):
            if agent and isinstance(bee := self._members[name], BeeDuties) and await in_thread(bee.has_lost_task):
                agent.stop("Its task was taken from it.")

    async def _run(self, member: Duties, brief: str) -> Agent:
        name = member.name
        self._turns[name] += 1
        turn_id = name if self._turns[name] == 1 else f"{name}.{self._turns[name]}"
        self._at_work[name] = agent = self._recruit(self._lead, turn_id, member, brief)
        await agent.work()
        if agent.status == "capped":
            raise CapReached(agent.error)
        did_nothing = agent.status == "failed" and not any(message.call for message in agent.turn)
        self._false_starts[name] = self._false_starts[name] + 1 if did_nothing else 0
        if self._false_starts[name] >= MOST_FALSE_STARTS or isinstance(agent.failure, ModelUnusable):
            raise HiveError(f"{name} cannot work: {agent.error}")
        return agent
