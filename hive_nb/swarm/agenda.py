"""What awaits the Queen's decision. It is computed, so that she is called, and paid for, only when there is some."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import islice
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


def agenda(
    colony: Colony, busy: Collection[str] = (), is_given_up: Callable[[Task], bool] = lambda _: False
) -> list[Item]:
    """`busy` bees may be ending a turn, with nothing in their hands on the board."""
    if colony.is_epic_finished():
        return []
    everything = colony.board.tasks(unfinished=True)
    tasks = colony.tasks(unfinished=True) if colony.epic else everything
    parents = {task.parent for task in tasks}
    due = [task for task in tasks if task.id not in parents and not task.is_held_back]
    submitted = [task for task in due if task.is_submitted]
    ready = [task for task in due if task.is_ready and task.type != "epic" and not is_given_up(task)]
    return [
        *(Item(f"Verify {headline(task)}", task.attempts) for task in submitted[:MOST_ITEMS]),
        *_assignments(colony, everything, ready, busy),
        *islice(_epics(colony, due), MOST_ITEMS),
        *_setbacks(colony, tasks, is_given_up),
        *_discoveries(colony, everything),
    ]


def _assignments(colony: Colony, everything: list[Task], ready: list[Task], busy: Collection[str]) -> Iterator[Item]:
    present = colony.present_bees()
    in_hand = {task.assignee: task for task in everything if not task.is_submitted and is_bee(task.assignee)}
    ready = [task for task in ready if not task.assignee or (is_bee(task.assignee) and task.assignee not in present)]
    if not ready:
        return
    idle = [bee for bee in present if bee not in in_hand and bee not in busy]
    if (pick := colony.board.free_pick) and pick.under in (None, colony.epic):
        ready = [task for task in ready if task.assignee or task.id == pick.under]
    if idle:
        for task in sorted(ready, key=lambda task: task.priority)[:MOST_ITEMS]:
            yield Item(f"Ready, for an idle bee ({', '.join(idle)}): {headline(task)}", task.attempts)
        return
    for bee in present:
        if (own := in_hand.get(bee)) and own.status != "in_progress" and not own.is_ready:
            yield Item(f"{bee} cannot start {own.id}, and other work is ready. Assign it to nobody to free {bee}.")


def _epics(colony: Colony, due: list[Task]) -> Iterator[Item]:
    for task in due:
        if task.type == "epic" and (task.is_ready or task.stage == "in_progress"):
            if done := len(colony.board.tasks(under=task.id)):
                yield Item(f"All its tasks are closed, so verify or extend the epic {headline(task)}", done)
            elif task.is_ready:
                yield Item(f"Plan the epic {headline(task)}\n{task.description}".strip())


def _setbacks(colony: Colony, tasks: list[Task], is_given_up: Callable[[Task], bool]) -> Iterator[Item]:
    for task in tasks:
        if task.status == "blocked" and is_given_up(task):
            # Always the same words, so that she hears of it once however often she reopens it.
            yield Item(f"No bee will try {task.id} again in this run. Split it, or leave it.", is_optional=True)
        elif task.status == "blocked":
            reason = one_line(task.comments[-1].text, 400) if task.comments else ""
            yield Item(f"Blocked: {headline(task)} {reason}".strip(), task.attempts, is_optional=True)
        elif task.stage == "in_progress" and is_bee(bee := task.assignee or "") and not colony.is_present(bee):
            yield Item(f"{bee} is not at work, and holds {task.id}. Assign it to another.", task.attempts, True)


def _discoveries(colony: Colony, everything: list[Task]) -> Iterator[Item]:
    found = [task for task in everything if task.status == "open" and not task.parent and is_bee(task.created_by)]
    sources = {task.id for task in colony.tasks()} if found and colony.epic else None
    for task in found:
        if not task.attempts and (sources is None or any(link.on in sources for link in task.dependencies)):
            yield Item(f"Discovery to triage: {task.id} {one_line(task.title, 120)}", is_optional=True)
