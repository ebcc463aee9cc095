"""Typed edges between memories: walking them, and their picture."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hive_nb.errors import HiveError
from hive_nb.memory.notes import TYPES
from hive_nb.memory.shelf import REPLACING, Edge, Shelf
from hive_nb.text import did_you_mean, one_line, printable

if TYPE_CHECKING:
    import pandas as pd

RELATIONS = (
    *REPLACING, "contradicts", "refines", "implements", "depends-on", "derived-from", "applies-to", "relates",
)  # fmt: skip
MOST_DRAWN = 40
_COLOURS = dict(zip(TYPES, ("#dbeafe", "#dcfce7", "#fef9c3", "#fee2e2", "#f3e8ff", "#ffedd5"), strict=True))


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

    def _repr_png_(self) -> bytes | None:
        return _draw(self) if len(self.edges) else None


def traverse(shelf: Shelf, id: str | None, depth: int, type: str | None) -> Graph:
    import pandas as pd

    from hive_nb.memory import frames

    relation, everything = type and checked_relation(type), shelf.edges()
    edges = [edge for edge in everything if not relation or edge.type == relation]
    reached = dict.fromkeys([shelf.get(id).id] if id else (end for edge in edges for end in edge[::2]))
    for _ in range(depth if id else 0):
        near = (end for edge in edges if edge.source in reached or edge.target in reached for end in edge[::2])
        if (wider := reached | dict.fromkeys(near)) == reached:
            break
        reached = wider
    notes = {id: shelf.get(id) for id in reached}
    inside = [edge for edge in edges if edge.source in notes and edge.target in notes]
    rows = [(*edge, notes[edge.source].text, notes[edge.target].text) for edge in inside]
    replaced_by = {edge.target: edge.source for edge in everything if edge.type in REPLACING}
    return Graph(
        frames.listed(list(notes.values()), replaced_by),
        pd.DataFrame(rows, columns=[*Edge._fields, "source_text", "target_text"]),
    )


def _positions(ids: list[str], edges: list[Edge]) -> dict[str, tuple[int, int]]:
    """A column for each step from a group's first memory, and the groups below one another."""
    places: dict[str, tuple[int, int]] = {}
    targets = {edge.target for edge in edges}
    for start in sorted(ids, key=targets.__contains__):
        top = max((row + 1 for _, row in places.values()), default=0)
        column, step = 0, [] if start in places else [start]
        while step:
            places |= {id: (column, top + row) for row, id in enumerate(step)}
            near = (end for edge in edges if edge.source in step or edge.target in step for end in edge[::2])
            column, step = column + 1, [id for id in dict.fromkeys(near) if id not in places]
    return places


def _draw(graph: Graph) -> bytes:
    from matplotlib.figure import Figure

    nodes = graph.nodes.head(MOST_DRAWN)
    ids = list(nodes["id"])
    edges = [Edge(*row[:3]) for row in graph.edges.to_numpy() if row[0] in ids and row[2] in ids]
    places = _positions(ids, edges)
    width, height = (max(values) + 1 for values in zip(*places.values(), strict=True))
    figure = Figure(figsize=(3.3 * width, 1.15 * height), dpi=100, facecolor="white")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5))
    axes.axis("off")
    if len(graph.nodes) > MOST_DRAWN:
        axes.set_title(f"The first {MOST_DRAWN} of {len(graph.nodes):,} memories. Name an id to see its neighbours.")
    boxes = {}
    for id, text, type, replaced_by in nodes[["id", "text", "type", "replaced_by"]].to_numpy():
        label = "\n".join(
            [f"{id} · {type}", *textwrap.wrap(printable(one_line(text)), 28, max_lines=3, placeholder="…")]
        )
        box = {"boxstyle": "round,pad=0.5", "fc": "#f3f4f6" if replaced_by else _COLOURS[type], "ec": "#9ca3af"}
        ink = "#6b7280" if replaced_by else "black"
        boxes[id] = axes.text(*places[id], label, ha="center", va="center", size=8.5, c=ink, bbox=box, parse_math=False)
    labelled: Counter[frozenset[str]] = Counter()
    for source, type, target in edges:
        (x1, y1), (x2, y2) = places[source], places[target]
        ink, bend = "#dc2626" if type == "contradicts" else "#4b5563", 0.0 if x1 != x2 else 0.9
        ends = {"patchA": boxes[source].get_bbox_patch(), "patchB": boxes[target].get_bbox_patch()}
        arrow = {"arrowstyle": "-|>", "color": ink, "connectionstyle": f"arc3,rad={bend}", **ends}
        axes.annotate("", (x2, y2), (x1, y1), arrowprops=arrow)
        middle = (
            (x1 + x2) / 2 - 0.16 * bend * (y2 - y1),
            (y1 + y2) / 2 + 0.15 * labelled[pair := frozenset((source, target))],
        )
        labelled[pair] += 1
        axes.text(*middle, type, ha="center", va="center", size=8, c=ink, bbox={"fc": "white", "ec": "none", "pad": 1})
    picture = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # Of glyphs that the font lacks.
        figure.savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue()
