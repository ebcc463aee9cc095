"""One search, by words or by meaning, through the extension points."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING

from hive_nb.memory import search
from hive_nb.memory.notes import Hit, Note
from hive_nb.memory.shelf import Place, Shelf

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.memory.semantic import Embed, Vectors

SPARE_CANDIDATES = 6
"""Fetched beyond the limit, for the boost to choose from."""
Rank = Callable[[str, Sequence[Hit]], Sequence[Hit]]


class Finder:
    def __init__(self, host: AddonHost) -> None:
        self._host = host
        self._vectors: dict[tuple[Place, Embed], Vectors] = {}

    def is_semantic(self, shelf: Shelf) -> bool:
        chosen = self._host.config.get("semantic")
        return bool(shelf.option("semantic") if chosen is None else chosen)

    def find(
        self, place: Place, text: str, limit: int, rank: Rank, accept: Callable[[Note], bool] = lambda _: True
    ) -> tuple[list[Hit], bool]:
        """The best hits, and whether they were found by meaning."""
        count = limit + SPARE_CANDIDATES
        with place.shelf() as shelf:
            if not (is_semantic := self.is_semantic(shelf)):
                found = list(islice(search.hits(shelf, search.by_words(shelf, text, count), accept), count))
        if is_semantic:
            from hive_nb.memory import models, semantic

            embed, rerank = (
                self._host.handler("memory:embed", models.embed),
                self._host.handler("memory:rerank", models.rerank),
            )
            vectors = self._vectors.setdefault((place, embed), semantic.Vectors(place, embed))
            found = semantic.by_meaning(place, vectors, rerank, text, count, accept)
        return list(self._host.handler("memory:rank", rank)(text, found))[:limit], is_semantic
