"""A BM25 index in the memory file.

A term's postings are packed in blocks, so that a search reads a few rows and an addition appends to one. An entry
is two 32-bit numbers: the memory's, then `occurrences << 16 | the memory's length`.
"""

from __future__ import annotations

import math
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from sqlite3 import Connection
from typing import Any

from hive_nb.memory.words import terms

K1, B = 0.9, 0.4
PARTIAL_WEIGHT = 0.5
"""For a word that only starts like the one asked for, as PostgreSQL does for postgres."""
_BLOCK_BITS = 14
_SHORTEST_PREFIX = 4
_MOST_PARTIAL_ROWS = 64
_SLOWER_THAN_IMPORTING_NUMPY = 100_000


def add(connection: Connection, project: str, texts: Iterable[tuple[int, str]]) -> None:
    project_number, blocks = _tally(connection, project, texts, 1)
    connection.executemany(
        "INSERT INTO postings VALUES (?, ?, ?, ?) ON CONFLICT (project, term, block) "
        "DO UPDATE SET entries = CAST(entries || excluded.entries AS BLOB)",
        ((project_number, *key, blocks[key].tobytes()) for key in sorted(blocks)),
    )


def remove(connection: Connection, project: str, number: int, text: str) -> None:
    project_number, blocks = _tally(connection, project, [(number, text)], -1)
    where = "WHERE project = ? AND term = ? AND block = ?"
    for term, block in blocks:
        key = (project_number, term, block)
        for (packed,) in connection.execute(f"SELECT entries FROM postings {where}", key).fetchall():
            entries = array("I", packed)
            position = 2 * entries[::2].index(number)
            del entries[position : position + 2]
            connection.execute(f"UPDATE postings SET entries = ? {where}", (entries.tobytes(), *key))
            connection.execute(f"DELETE FROM postings {where} AND length(entries) = 0", key)


def _tally(
    connection: Connection, project: str, texts: Iterable[tuple[int, str]], sign: int
) -> tuple[int, dict[tuple[str, int], array[int]]]:
    """Count the texts in or out of the project's totals. Returns its number and their entries."""
    blocks: dict[tuple[str, int], array[int]] = defaultdict(lambda: array("I"))
    memories = words = 0
    for number, text in texts:
        found = terms(text)
        memories, words, block = memories + sign, words + sign * len(found), number >> _BLOCK_BITS
        for term, count in Counter(found).items():
            blocks[term, block].extend((number, min(count, 0xFFFF) << 16 | min(len(found), 0xFFFF)))
    connection.execute("INSERT OR IGNORE INTO projects VALUES (NULL, ?, 0, 0)", [project])
    connection.execute(
        "UPDATE projects SET memories = memories + ?, words = words + ? WHERE name = ?", [memories, words, project]
    )
    return connection.execute("SELECT number FROM projects WHERE name = ?", [project]).fetchone()[0], blocks


def best(
    connection: Connection, projects: Sequence[str], query: Sequence[str], first: int
) -> Iterator[dict[int, float]]:
    """The scores of the matching memories by number, best first, in batches that grow from `first`."""
    numbers, memories, words = connection.execute(
        f"SELECT group_concat(number), sum(memories), sum(words) FROM projects WHERE name IN ({marks(projects)})",
        projects,
    ).fetchone()
    if not words:
        return

    def rarity(entries: bytes) -> float:
        return math.log(1 + (max(0, memories - len(entries) // 8) + 0.5) / (len(entries) // 8 + 0.5))

    weighted = []
    for term in query:
        exact, partial = _postings(connection, numbers, term)
        weighted += [(rarity(exact), exact), (PARTIAL_WEIGHT * rarity(exact + partial), partial)]
    weighted = [pair for pair in weighted if pair[1]]
    size = sum(len(entries) for _, entries in weighted) // 8
    # A run in a new process must not wait for numpy.
    is_large = size > (100 if "numpy" in sys.modules else _SLOWER_THAN_IMPORTING_NUMPY)
    yield from (_best_of_many if is_large else _best_of_few)(weighted, words / memories, first)


def marks(values: Sequence[Any]) -> str:
    return ",".join("?" * len(values))


def _postings(connection: Connection, projects: str, term: str) -> tuple[bytes, bytes]:
    """The entries of the term itself, and of the words that start with it or that it starts with."""
    select = f"SELECT term, entries FROM postings WHERE project IN ({projects}) AND term"
    if len(term) < _SHORTEST_PREFIX or not term.isalpha():
        rows = connection.execute(f"{select} = ?", [term]).fetchall()
    else:
        whole = [term, *(term[:end] for end in range(_SHORTEST_PREFIX + 2, len(term)))]
        rows = connection.execute(f"{select} IN ({marks(whole)})", whole).fetchall()
        rows += connection.execute(f"{select} > ? AND term < ? LIMIT {_MOST_PARTIAL_ROWS}", [term, f"{term}\U0010ffff"])
    return b"".join([row[1] for row in rows if row[0] == term]), b"".join([row[1] for row in rows if row[0] != term])


def _saturation(packed: Any, usual_length: float) -> Any:
    """BM25's term weight, for one entry or an array of them."""
    count = packed >> 16
    return count * (K1 + 1) / (count + ((packed & 0xFFFF) * (K1 * B / usual_length) + K1 * (1 - B)))


def _best_of_few(weighted: list[tuple[float, bytes]], usual_length: float, count: int) -> Iterator[dict[int, float]]:
    scores: dict[int, float] = defaultdict(float)
    for weight, packed in weighted:
        entries = array("I", packed)
        for number, entry in zip(entries[::2], entries[1::2], strict=True):
            scores[number] += weight * _saturation(entry, usual_length)
    ranked = sorted(scores.items(), key=lambda item: item[::-1], reverse=True)
    while ranked:
        yield dict(ranked[:count])
        ranked, count = ranked[count:], count * 4


def _best_of_many(weighted: list[tuple[float, bytes]], usual_length: float, count: int) -> Iterator[dict[int, float]]:
    import numpy as np

    entries = np.frombuffer(b"".join(packed for _, packed in weighted), np.uint32)
    weights = np.repeat([weight for weight, _ in weighted], [len(packed) // 8 for _, packed in weighted])
    totals = np.bincount(entries[::2], weights * _saturation(entries[1::2], usual_length))
    numbers = np.flatnonzero(totals > 0)
    scores = totals[numbers]
    while len(numbers):
        cut = max(0, len(scores) - count)
        leaders = np.flatnonzero(scores >= np.partition(scores, cut)[cut])
        # Of equals the newest come first, as in `_best_of_few`.
        taken = leaders[np.argsort(scores[leaders], kind="stable")[::-1][:count]]
        yield dict(zip(numbers[taken].tolist(), scores[taken].tolist(), strict=True))
        numbers, scores, count = np.delete(numbers, taken), np.delete(scores, taken), count * 4
