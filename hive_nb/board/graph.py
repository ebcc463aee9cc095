"""What must happen before what, for refusing cycles and finding the critical path.

A parent holds its children back when it cannot start, yet finishes only after them. So a task is three moments: its
start, the end of its children, and its finish. A cycle among those is exactly work that could never be done.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import groupby
from typing import NamedTuple

from hive_nb.board.beads import BLOCKING, PARENT, WAITS
from hive_nb.board.rows import UNDER, UNFINISHED, Rows
from hive_nb.errors import HiveError

START, CHILDREN, FINISH = range(3)
DEFAULT_MINUTES = 60
Moment = tuple[str, int]


class _Rule(NamedTuple):
    """For a link of one of these types, the `later` moment of one end needs the `earlier` moment of the other."""

    types: tuple[str, ...]
    later: int
    earlier: int
    target_is_earlier: bool = True


_RULES = (
    _Rule(BLOCKING, START, FINISH),
    _Rule((WAITS,), START, CHILDREN),
    _Rule((PARENT,), START, START),
    _Rule((PARENT,), CHILDREN, FINISH, target_is_earlier=False),
)


def refuse_cycle(rows: Rows, task: str, type: str, target: str) -> None:
    """For a link that was just saved."""
    for later, earlier in _needs_of_link(task, type, target):
        if path := _path(rows, earlier, later):
            raise HiveError(f"That would make a cycle: {described([later, *path])}. Remove one of those links.")


def described(cycle: Iterable[Moment]) -> str:
    ids = [id for id, _ in groupby(id for id, _ in cycle)]
    return chain(ids * 2 if len(ids) == 1 else ids)


def chain(ids: list[str]) -> str:
    return " → ".join(ids if len(ids) <= 9 else [*ids[:4], f"({len(ids) - 8:,} more)", *ids[-4:]])


def cycle_among(rows: Rows, *types: str) -> str:
    """A cycle that links of these types make on their own, described, or nothing."""
    order: TopologicalSorter[str] = TopologicalSorter()
    for task, type, target in rows.query("SELECT task, type, target FROM links WHERE project = :project"):
        if type in types:
            order.add(task, target)
    try:
        order.prepare()
    except CycleError as error:
        return described((id, START) for id in reversed(error.args[1]))
    return ""


class Outlook(NamedTuple):
    critical_path: list[str]
    deadlock: str
    """A cycle through parents and dependencies, described. Only an import can bring one."""


def outlook(rows: Rows, under: str | None = None) -> Outlook:
    """The longest chain of unfinished work, by estimates. For an epic, it includes what the epic waits for."""
    sql = f"SELECT id, minutes, type, {UNDER} FROM tasks t WHERE project = :project AND {UNFINISHED}"
    found = rows.query(f"{sql} ORDER BY priority, number", under=under).fetchall()
    ids = [id for id, *_ in found]
    # Moments are numbered here, as tuples make this several times slower.
    first = {id: 3 * place for place, id in enumerate(ids)}
    needs: dict[int, list[int]] = defaultdict(list)
    rules = {type: [rule for rule in _RULES if type in rule.types] for type in (*BLOCKING, WAITS, PARENT)}
    for task, type, target in rows.query("SELECT task, type, target FROM links WHERE project = :project"):
        if type in rules and task in first and target in first:
            for _, later, earlier, target_is_earlier in rules[type]:
                waiting, awaited = (task, target) if target_is_earlier else (target, task)
                needs[first[waiting] + later].append(first[awaited] + earlier)
    work: dict[int, float] = {}
    for id, minutes, type, _ in found:
        start = first[id]
        needs[start + FINISH] = [start + START]
        if start + CHILDREN in needs:
            needs[start + FINISH].append(start + CHILDREN)
        elif type != "epic":
            work[start + FINISH] = minutes or DEFAULT_MINUTES
    ends = [first[id] + FINISH for id, _, _, in_scope in found if in_scope or id == under]
    path, cycle = _longest(needs, work, ends)
    return Outlook(
        [ids[moment // 3] for moment in path if moment in work],
        described((ids[moment // 3], START) for moment in cycle),
    )


def _longest(needs: dict[int, list[int]], work: dict[int, float], ends: list[int]) -> tuple[list[int], list[int]]:
    """The longest path to one of the ends, and a cycle if there is one. A loop, as chains outgrow recursion."""
    length: dict[int, float] = {}
    previous: dict[int, int] = {}
    entered: dict[int, None] = {}
    cycle: list[int] = []
    stack = ends[::-1]
    while stack:
        moment = stack[-1]
        if moment not in length and moment not in entered:
            entered[moment] = None
            for earlier in needs.get(moment, ()):
                if earlier not in entered:
                    stack.append(earlier)
                elif not cycle:
                    trail = list(entered)
                    cycle = [*trail[trail.index(earlier) :], earlier]
            continue
        stack.pop()
        if moment not in length:
            del entered[moment]
            longest = 0.0
            for earlier in needs.get(moment, ()):
                if length.get(earlier, 0) > longest:
                    longest, previous[moment] = length[earlier], earlier
            length[moment] = longest + work.get(moment, 0)
    path = [max(ends, key=length.__getitem__)] if ends else []
    while path and path[-1] in previous:
        path.append(previous[path[-1]])
    return path[::-1], cycle


def _needs_of_link(task: str, type: str, target: str) -> Iterator[tuple[Moment, Moment]]:
    for rule in _RULES:
        if type in rule.types:
            waiting, awaited = (task, target) if rule.target_is_earlier else (target, task)
            yield (waiting, rule.later), (awaited, rule.earlier)


def _path(rows: Rows, first: Moment, last: Moment) -> list[Moment]:
    """How `first` needs `last`, if it does. From both ends in step, so adding to either end of a chain is cheap."""
    reached: list[dict[Moment, Moment | None]] = [{first: None}, {last: None}]
    waiting = deque([first]), deque([last])
    while all(waiting):
        for side in (0, 1):
            if (moment := waiting[side].popleft()) in reached[1 - side]:
                return [*reversed(_trail(moment, reached[0])), *_trail(moment, reached[1])]
            for neighbour in _neighbours(rows, moment, backwards=not side):
                if neighbour not in reached[side]:
                    reached[side][neighbour] = moment
                    waiting[side].append(neighbour)
    return []


def _trail(moment: Moment, came_from: dict[Moment, Moment | None]) -> list[Moment]:
    trail = [moment]
    while before := came_from[trail[-1]]:
        trail.append(before)
    return trail


def _neighbours(rows: Rows, moment: Moment, backwards: bool) -> Iterator[Moment]:
    id, phase = moment
    if backwards and phase == FINISH:
        yield from ((id, START), (id, CHILDREN))
    elif not backwards and phase != FINISH:
        yield id, FINISH
    for rule in _RULES:
        here, there = (rule.later, rule.earlier) if backwards else (rule.earlier, rule.later)
        if here == phase:
            others = rows.targets if backwards == rule.target_is_earlier else rows.dependents
            yield from ((other, there) for other in others(id, *rule.types))
