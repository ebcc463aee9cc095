"""Search by meaning: words and embeddings choose the candidates, and a reranker orders them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from hive_nb.memory import search
from hive_nb.memory.models import Floats
from hive_nb.memory.notes import Hit, Note
from hive_nb.memory.shelf import Place

CANDIDATES = 30
WORDS_WEIGHT = 0.5
LEAST_SIMILARITY = 0.2
"""Below this cosine, a memory that shares no word with the query is no match."""
_EMBEDDED_AT_ONCE = 256
Embed = Callable[[Sequence[str]], Any]


class Vectors:
    """One project's embeddings. Each is made once, at the first search after its memory was added, and stored."""

    def __init__(self, place: Place, embed: Embed) -> None:
        self._place, self._embed = place, embed
        self._model = f"{embed.__module__}.{getattr(embed, '__qualname__', type(embed).__name__)}"
        self._guard = threading.Lock()
        self._numbers: list[int] = []
        self._matrix: Floats = np.empty((0, 0), np.float32)
        self._newest: tuple[int, str] = (0, "")

    def similarities(self, text: str) -> tuple[list[int], Floats]:
        with self._guard:
            self._catch_up()
            numbers, matrix = self._numbers, self._matrix
        return numbers, matrix @ self._embedded([text])[0] if numbers else np.empty(0, np.float32)

    def _catch_up(self) -> None:
        with self._place.shelf() as shelf:
            # If the newest one known is gone, the file may be another, with other numbers.
            if [note.id for note in shelf.numbered(self._newest[:1]).values()] != [self._newest[1]]:
                self._numbers, self._newest = [], (0, "")
            rows = shelf.connection.execute(
                "SELECT m.number, id, text, vector FROM memories m LEFT JOIN vectors v ON v.number = m.number "
                "AND model = ? WHERE m.number > ? AND project IN (?, ?) ORDER BY m.number",
                [self._model, self._newest[0], *shelf.visible],
            ).fetchall()
        if not rows:
            return
        stored = {number: vector for number, _, _, vector in rows}
        missing = (row for row in rows if row[3] is None)
        while batch := list(islice(missing, _EMBEDDED_AT_ONCE)):
            vectors = self._embedded([row[2] for row in batch]).astype("<f2")
            stored |= {row[0]: vector.tobytes() for row, vector in zip(batch, vectors, strict=True)}
            with self._place.shelf(write=True) as shelf:
                shelf.connection.executemany(
                    "INSERT OR REPLACE INTO vectors SELECT number, ?, ? FROM memories WHERE number = ?",
                    [(self._model, stored[row[0]], row[0]) for row in batch],
                )
        added = np.frombuffer(b"".join(stored.values()), "<f2").reshape(len(stored), -1).astype(np.float32)
        self._matrix = np.concatenate([self._matrix, added]) if self._numbers else added
        self._numbers, self._newest = [*self._numbers, *stored], rows[-1][:2]

    def _embedded(self, texts: Sequence[str]) -> Floats:
        vectors = np.asarray(self._embed(texts), np.float32)
        return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def by_meaning(
    place: Place,
    vectors: Vectors,
    rerank: Callable[[str, Sequence[str]], Any],
    text: str,
    count: int,
    accept: Callable[[Note], bool],
) -> list[Hit]:
    """A score is the reranker's odds that the memory answers the text, so 1 is even."""
    count, text = max(count, CANDIDATES), text[: search.LONGEST_QUERY].encode(errors="replace").decode()
    if not any(map(str.isalnum, text)):
        return []
    numbers, similarities = vectors.similarities(text)
    with place.shelf() as shelf:
        worded = next(search.by_words(shelf, text, 4 * count), {})
        blend = similarities.copy()
        for number, position in zip(worded, np.searchsorted(numbers, list(worded)), strict=True):
            if numbers[position : position + 1] == [number]:
                share = worded[number] / next(iter(worded.values()))
                blend[position] = max(LEAST_SIMILARITY, blend[position] + WORDS_WEIGHT * share)
        close = np.flatnonzero(blend >= LEAST_SIMILARITY)
        order = close[np.argsort(-blend[close], kind="stable")]
        batches = ({numbers[at]: 0.0 for at in order[start : start + count]} for start in range(0, len(order), count))
        found = list(islice(search.hits(shelf, batches, accept), count))
    if not found:
        return []
    odds = np.exp(np.clip(np.asarray(rerank(text, [hit.memory.text for hit in found]), float), -50, 50))
    return [hit._replace(score=float(score)) for hit, score in zip(found, odds, strict=True)]
