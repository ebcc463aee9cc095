"""Typed edges between memories: walking them, and their picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hive_nb.errors import HiveError
from hive_nb.memory.shelf import REPLACING, Edge, Shelf
from hive_nb.text import did_you_mean, one_line, printable

if TYPE_CHECKING:
    import pandas as pd

RELATIONS = (
    *REPLACING, "contradicts", "refines", "implements", "depends-on", "derived-from", "applies-to", "relates",
)  # fmt: skip
MOST_DRAWN = 40


def checked_relation(name: str) -> str:
    spelled = str(name).lower().replace("_", "-").replace("summarize", "summarise").replace("relates-to", "relates")
    if spelled not in RELATIONS:
        raise HiveError(f"There is no relation {name!r}.{did_you_mean(spelled, RELATIONS)} Use {', '.join(RELATIONS)}.")
    return spelled


@dataclass(repr=False)
class Graph:
    nodes: pd.DataFrame
    """As `list(all=True)`, nearest first."""
    edges: pd.DataFrame
    """`source`, `type`, `target`, `source_text` and `target_text`."""

    def __repr__(self) -> str:
        lines = (
            f"{one_line(source_text, 50)} ({source}) --{type}--> {one_line(target_text, 50)} ({target})"
            for source, type, target, source_text, target_text in self.edges.head(2 * MOST_DRAWN).to_numpy()
        )
        return printable("\n".join(lines)) or "No links yet. Add one: %hive_memory link ID RELATION ID"

    def _repr_svg_(self) -> str | None:
        from hive_nb.memory.picture import picture

        if self.edges.empty:
            return None
        nodes = self.nodes.head(MOST_DRAWN)
        edges = self.edges[self.edges["source"].isin(nodes["id"]) & self.edges["target"].isin(nodes["id"])]
        note = f"The first {MOST_DRAWN} of {len(self.nodes):,} memories. Name an id to see its neighbours."
        return picture(
            nodes[["id", "text", "type", "replaced_by"]].to_numpy().tolist(),
            [Edge(*row[:3]) for row in edges.to_numpy()],
            note * (len(self.nodes) > MOST_DRAWN),
        )


def traverse(shelf: Shelf, id: str | None, depth: int, type: str | None) -> Graph:
    import pandas as pd

    from hive_nb.memory import frames

    def of_the_type(edges: list[Edge]) -> list[Edge]:
        return [edge for edge in edges if not relation or edge.type == relation]

    def ends(edges: list[Edge]) -> dict[str, None]:
        return dict.fromkeys(end for edge in of_the_type(edges) for end in edge[::2])

    relation, start = type and checked_relation(type), {shelf.get(id).id: None} if id else None
    touching = shelf.edges(start)
    reached = start or ends(touching)
    for _ in range(depth if id else 0):
        if (wider := reached | ends(touching)) == reached:
            break
        reached, touching = wider, shelf.edges(wider)
    notes = shelf.named(reached)
    inside = [edge for edge in of_the_type(touching) if edge.source in notes and edge.target in notes]
    rows = [(*edge, notes[edge.source].text, notes[edge.target].text) for edge in inside]
    replaced_by = {edge.target: edge.source for edge in touching if edge.type in REPLACING}
    return Graph(
        frames.listed(list(notes.values()), replaced_by),
        pd.DataFrame(rows, columns=[*Edge._fields, "source_text", "target_text"]),
    )
