"""What awaits the Queen's decision. It is computed, so that she is called, and paid for, only when there is some."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from hive_nb.board.reading import is_bee
from hive_nb.board.reports import headline
from hive_nb.board.task import Task
from hive_nb.swarm.colony import Colony
from hive_nb.text import one_line

MOST_ITEMS = 20


class Item(NamedTuple):
    text: str
    attempt: int = 0
    """Tells a task that has come round again from one that she left undecided."""
    is_optional: bool = False
    """She is told once, and may leave it."""


def agenda(colony: Colony, busy: Collection[str] = (), is_given_up: Callable[[Task], bool] | None = None) -> list[Item]:
    """`busy` bees may be ending a turn, with nothing in their hands on the board."""
    board = colony.board
    everything = board.tasks(unfinished=True)
    tasks = board.tasks(under=colony.epic, unfinished=True) if colony.epic else everything
    if colony.epic and not (epic := board.get(colony.epic)).is_finished:
        tasks = [*tasks, epic]
    in_play = [task for task in tasks if not (is_given_up and is_given_up(task) and task.status == "open")]
    submitted = [task for task in tasks if task.is_submitted and not task.is_held_back]
    required = [
        *(Item(f"Verify {headline(task)}", task.attempts) for task in submitted[:MOST_ITEMS]),
        *_assignments(colony, everything, {task.id for task in in_play}, busy),
        *list(_epics(colony, tasks))[:MOST_ITEMS],
    ]
    return [*required, *_news(everything, tasks)]


def _assignments(colony: Colony, everything: list[Task], in_play: set[str], busy: Collection[str]) -> Iterator[Item]:
    present = colony.present_bees()
    in_hand = {task.assignee: task for task in everything if not task.is_submitted and is_bee(task.assignee)}
    ready = [
        task
        for task in colony.board.ready_tasks(under=colony.epic)
        if task.type != "epic" and task.id in in_play
        if not task.assignee or (is_bee(task.assignee) and task.assignee not in present)
    ]
    if not ready:
        return
    idle = [bee for bee in present if bee not in in_hand and bee not in busy]
    if (pick := colony.board.free_pick) and pick.under in (None, colony.epic):
        ready = [task for task in ready if task.assignee]
    if idle:
        for task in ready[:MOST_ITEMS]:
            yield Item(f"Ready, for an idle bee ({', '.join(idle)}): {headline(task)}", task.attempts)
        return
    for bee in present:
        if (own := in_hand.get(bee)) and own.status != "in_progress" and not own.is_ready:
            yield Item(f"{bee} cannot start {own.id}, and other work is ready. Assign it to nobody to free {bee}.")


def _epics(colony: Colony, tasks: list[Task]) -> Iterator[Item]:
    with_work_left = {task.parent for task in tasks}
    for task in tasks:
        if task.type == "epic" and task.is_ready and task.id not in with_work_left:
            if done := len(colony.board.tasks(under=task.id)):
                yield Item(f"All its tasks are closed, so verify or extend the epic {headline(task)}", done)
            else:
                yield Item(f"Plan the epic {headline(task)}\n{task.description}".strip())


def _news(everything: list[Task], tasks: list[Task]) -> Iterator[Item]:
    for task in tasks:
        if task.status == "blocked":
            reason = one_line(task.comments[-1].text, 400) if task.comments else ""
            yield Item(f"Blocked: {headline(task)} {reason}".strip(), task.attempts, is_optional=True)
    for task in everything:
        if task.status == "open" and not task.parent and is_bee(task.created_by) and not task.attempts:
            yield Item(f"Discovery to triage: {task.id} {one_line(task.title, 120)}", is_optional=True)
