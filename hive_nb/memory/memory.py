"""`hive.memory`. Every Hive makes one, so all but the lightest imports wait for first use."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hive_nb.errors import HiveError
from hive_nb.store.schema import refuse_sqlite

if TYPE_CHECKING:
    import pandas as pd

    from hive_nb.addons.host import AddonHost
    from hive_nb.configuration import Configuration
    from hive_nb.memory.finder import Finder
    from hive_nb.memory.graph import Graph
    from hive_nb.memory.importing import Imported
    from hive_nb.memory.notes import Time
    from hive_nb.memory.shelf import Place

_SETTINGS_LAST_SECONDS = 1
_PLACE_VARIABLES = ("HIVE_HOME", "HIVE_DB", "HIVE_PROJECT")


def place_of(configuration: Configuration) -> Place:
    from hive_nb.memory.shelf import Place

    refuse_sqlite(configuration.db)
    return Place(configuration.db, str(configuration.project).encode(errors="backslashreplace").decode())


class Memory:
    """What Hive remembers for this project, and for all of them. docs/memory.md is the manual."""

    def __init__(self, host: AddonHost) -> None:
        self._host, self._hive = host, host.hive
        self._recent: tuple[Any, float, Place] | None = None

    def add(
        self,
        text: str,
        type: str = "fact",
        importance: int = 5,
        *,
        tags: str | Iterable[str] = (),
        expires: Time = None,
        global_: bool = False,
        source: str = "user",
        supersedes: str | None = None,
        session_id: str | None = None,
    ) -> str:
        """Save a memory and return its id. A repeat merges with the one that is there."""
        from hive_nb.memory import notes, search

        place = self._place()
        details: dict[str, Any] = {"type": type, "importance": importance, "tags": tags, "expires": expires}
        note = notes.new_note(
            text, notes.GLOBAL if global_ else place.project, self._hive.redactor(), source=source, **details
        )
        with place.shelf(write=True) as shelf:
            return search.learn(shelf, note._replace(session_id=session_id), supersedes)[0]

    def replaced_by(self, id: str) -> Sequence[str]:
        """The texts of the memories that this one supersedes."""
        with self._place().shelf() as shelf:
            edges = shelf.edges([id := shelf.get(id).id])
            return [shelf.get(edge.target).text for edge in edges if edge[:2] == (id, "supersedes")]

    def search(self, text: str, limit: int = 10, *, type: str | None = None) -> pd.DataFrame:
        """The best matches for any text, best first. It reinforces nothing."""
        from hive_nb.memory import frames, notes, search

        kind = type and notes.checked_type(type)
        found, _ = self.finder.find(
            self._place(), str(text), _checked_limit(limit), search.rank, lambda note: not kind or note.type == kind
        )
        return frames.found(found)

    def list(
        self, type: str | None = None, limit: int | None = None, *, all: bool = False, tags: Sequence[str] = ()
    ) -> pd.DataFrame:
        """The strongest first, of those that have all these tags. With `all`, the expired and the replaced too."""
        from hive_nb.memory import listing, notes

        place, kind, limit = self._place(), type and notes.checked_type(type), limit and _checked_limit(limit)
        with place.shelf() as shelf:
            return listing.listing_of(place.database).table(shelf, kind, notes.split_tags(tags), limit, all)

    def count(self) -> int:
        """How many `list` gives."""
        with self._place().shelf() as shelf:
            return int(shelf.rows("count(*)")[0][0])

    def delete(self, *ids: str) -> pd.DataFrame:
        """Take memories off the disk, with their copies in recorded runs. Returns those that this brings back."""
        from hive_nb.memory import erasing, frames

        return frames.listed(erasing.erase(self._hive, self._place(), ids))

    def link(self, source: str, type: str, target: str) -> None:
        """Add an edge, such as `link(new, "supersedes", old)`."""
        from hive_nb.memory.graph import checked_relation
        from hive_nb.memory.shelf import Edge

        with self._place().shelf(write=True) as shelf:
            shelf.link(Edge(shelf.get(source).id, checked_relation(type), shelf.get(target).id))

    def unlink(self, source: str, target: str) -> int:
        """Remove the edges between two memories, and return how many there were."""
        with self._place().shelf(write=True) as shelf:
            ends = {shelf.get(source).id, shelf.get(target).id}
            edges = [edge for edge in shelf.edges(ends) if {edge.source, edge.target} == ends]
            for edge in edges:
                shelf.unlink(edge)
        return len(edges)

    def graph(self, id: str | None = None, depth: int = 2, *, type: str | None = None) -> Graph:
        """All linked memories, or those within `depth` edges of one. It shows as a picture."""
        from hive_nb.memory.graph import traverse

        with self._place().shelf() as shelf:
            return traverse(shelf, id, depth, type)

    def compress(self, *, dry_run: bool = False, global_: bool = False) -> pd.DataFrame:
        """Have the cheap model summarise old, unimportant, unused memories. Returns them, with `replaced_by`."""
        from hive_nb.memory import compression, frames

        originals, summary = compression.compress(self._host, self._place(), self._hive.redactor(), dry_run, global_)
        return frames.listed(originals, {note.id: summary for note in originals})

    def undo_compress(self) -> pd.DataFrame:
        """Drop the latest summary. Returns the memories that are back."""
        from hive_nb.memory import compression, frames

        return frames.listed(compression.undo(self._place()))

    def import_(self, source: str | os.PathLike[str] | pd.DataFrame, *, encoding: str = "utf-8") -> Imported:
        """Add the memories in a DataFrame, or in a memory skill, CSV, JSON Lines or Excel file: all or none."""
        from hive_nb.memory.importing import import_

        return import_(self._place(), source, encoding, self._hive.redactor())

    def export(self, path: str | os.PathLike[str], *, all_projects: bool = False) -> int:
        """Write this project's and the global memories to a .jsonl or .csv file. Returns how many."""
        from hive_nb.memory.exporting import export

        return export(self._place(), path, all_projects)

    def use_semantic(self, on: bool = True) -> None:
        """Search by meaning too, in every kernel from now on. Turning it on downloads two models, 115 MB in all."""
        from hive_nb.memory import models

        place = self._place()
        if on:
            for point, default in (("memory:embed", models.embed), ("memory:rerank", models.rerank)):
                if self._host.handler(point, default) is default:
                    models.download(models.EMBEDDER if default is models.embed else models.RERANKER)
        with place.shelf(write=True) as shelf:
            shelf.set_option("semantic", on)
        self.search("embed what is stored, so that no run has to", 1)

    def status(self) -> dict[str, str]:
        """The rows for `%hive_status`."""
        from hive_nb.memory.status import report

        with self._place().shelf() as shelf:
            return report(shelf, self.finder.is_semantic(shelf))

    @cached_property
    def finder(self) -> Finder:
        from hive_nb.memory.finder import Finder

        return Finder(self._host)

    def _place(self) -> Place:
        """Reading the settings takes as long as a search, so their files are read at most once a second."""
        hive, now = self._hive, time.monotonic()
        key = (os.getcwd(), hive.home, hive.db, hive.project, *map(os.environ.get, _PLACE_VARIABLES))  # noqa: PTH109
        if not self._recent or self._recent[0] != key or self._recent[1] < now:
            self._recent = key, now + _SETTINGS_LAST_SECONDS, place_of(hive.configuration())
        return self._recent[2]


def _checked_limit(limit: int) -> int:
    if not hasattr(limit, "__index__") or limit < 0:
        raise HiveError(f"A limit is a whole number of rows, not {limit!r}.")
    return min(int(limit), 10**9)
