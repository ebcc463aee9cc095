"""Finds the memories that match a text, and saves one in the light of those already there."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from hive_nb.memory import index
from hive_nb.memory.notes import GLOBAL, Hit, Note, gist
from hive_nb.memory.shelf import REPLACING, Edge, Shelf
from hive_nb.memory.words import query_terms

LONGEST_QUERY = 20_000
MOST_TERMS = 200
LARGEST_BOOST = 0.1
GLOBAL_WEIGHT = 0.95
_DEFINITION = r"(.{1,80}?) (?:means|is defined as|stands for) "
_NUMBER = r"(?<![\w.,])\d+(?:[.,]\d+)*"


def by_words(shelf: Shelf, text: str, first: int) -> Iterator[dict[int, float]]:
    return index.best(shelf.connection, shelf.visible, query_terms(text[:LONGEST_QUERY])[:MOST_TERMS], first)


def hits(shelf: Shelf, batches: Iterable[dict[int, float]], accept: Callable[[Note], bool]) -> Iterator[Hit]:
    """Scored numbers as current memories: one that was replaced stands for its successor."""
    seen = set()
    for scores in batches:
        notes = shelf.numbered(scores)
        linked = {end for edge in shelf.edges({note.id for note in notes.values()}) for end in edge[::2]}
        for number, score in scores.items():
            if (note := notes.get(number)) is None:
                continue
            opposed: tuple[Note, ...] = ()
            if note.id in linked:
                note = shelf.get([note.id, *shelf.successors(note.id)][-1])
                opposed = _opposed(shelf, note)
            if note.id not in seen and not shelf.has_expired(note) and accept(note):
                seen.add(note.id)
                yield Hit(note, score, opposed)


def _opposed(shelf: Shelf, note: Note) -> tuple[Note, ...]:
    ids = (end for edge in shelf.edges([note.id]) if edge.type == "contradicts" for end in edge[::2] if end != note.id)
    others = map(shelf.get, dict.fromkeys(ids))
    return tuple(other for other in others if not shelf.has_expired(other) and not shelf.successors(other.id))


def rank(query: str, found: Sequence[Hit]) -> list[Hit]:
    """Relevance decides. Importance, recency and use tip the balance, and a project's own beats a global one."""
    now = time.time()
    return _boosted(found, lambda note: (strength := note.strength(now)) / (1 + strength))


def rank_steadily(query: str, found: Sequence[Hit]) -> list[Hit]:
    """For agents: with no regard to time or use, so that a rerun is given the same memories."""
    return _boosted(found, lambda note: note.importance / 10)


def _boosted(found: Sequence[Hit], merit: Callable[[Note], float]) -> list[Hit]:
    boosted = [
        Hit(note, score * (1 + LARGEST_BOOST * merit(note)) * (GLOBAL_WEIGHT if note.project == GLOBAL else 1), opposed)
        for note, score, opposed in found
    ]
    return sorted(boosted, key=lambda hit: -hit.score)


def learn(shelf: Shelf, note: Note, supersedes: str | None) -> tuple[str, bool, list[Note]]:
    """Its id, whether it is new, and what it replaced."""
    corrected = [shelf.get(supersedes)] if supersedes else _redefined(shelf, note)
    [(id, is_new)] = shelf.save([note])
    if not is_new:
        shelf.merge(id, note)
    corrected = [old for old in corrected if old.id != id]
    for old in corrected:
        # A correction of something already corrected goes to the end of the line.
        latest = [old.id, *shelf.successors(old.id)][-1]
        if latest != id:
            shelf.link(Edge(id, REPLACING[0], latest))
    return id, is_new, corrected


def _redefined(shelf: Shelf, note: Note) -> list[Note]:
    """Definitions of the same thing in the same words, with another number.

    Of several numbers, one may say where the definition holds, as in "in 2024" or "for tier 2".
    """
    if not (definition := re.match(_DEFINITION, gist(note.text))):
        return []
    if len(around := re.split(_NUMBER, gist(note.text)[definition.end() :])) != 2:
        return []

    def is_same(other: Note) -> bool:
        words = gist(other.text)
        return words.startswith(definition[0]) and re.split(_NUMBER, words[definition.end() :]) == around

    nearest = hits(shelf, islice(by_words(shelf, note.text, 20), 1), is_same)
    return [hit.memory for hit in nearest if note.project != GLOBAL or hit.memory.project == GLOBAL]
