"""Memories and their links as SVG. matplotlib takes most of a second to set this much text."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape

from hive_nb.memory.notes import TYPES
from hive_nb.memory.shelf import Edge
from hive_nb.text import one_line, printable

_COLOURS = dict(zip(TYPES, ("#dbeafe", "#dcfce7", "#fef9c3", "#fee2e2", "#f3e8ff", "#ffedd5"), strict=True))
_COLUMN, _ROW, _BOX_WIDTH, _BOX_HEIGHT, _LINE = 330, 115, 200, 74, 15


def picture(nodes: Sequence[Sequence[str]], edges: Sequence[Edge], note: str) -> str:
    """A node is a memory's id, text and type, and the id of what replaced it."""
    places = _positions([id for id, *_ in nodes], edges)
    centres = {id: ((column + 0.5) * _COLUMN, (row + 0.5) * _ROW) for id, (column, row) in places.items()}
    columns, rows = (max(values) + 1 for values in zip(*places.values(), strict=True))
    width, height = max(columns, 2 * bool(note)) * _COLUMN, rows * _ROW + 2 * _LINE * bool(note)
    boxes = (part for id, *rest in nodes for part in _box(*centres[id], id, *rest))
    arrows, labels, between = [], [], Counter[frozenset[str]]()
    for source, type, target in edges:
        ink = "#dc2626" if type == "contradicts" else "#4b5563"
        arrow, (x, y) = _arrow(*centres[source], *centres[target], ink)
        y += _LINE * between[pair := frozenset((source, target))]
        between[pair] += 1
        arrows.append(arrow)
        labels.append(_text(x, y, type, f'fill="{ink}" stroke="white" stroke-width="7" paint-order="stroke"'))
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="12" text-anchor="middle" stroke-linejoin="round">',
        '<rect width="100%" height="100%" fill="white"/>',
        *arrows, *boxes, *labels, _text(width / 2, height - _LINE, note), "</svg>",
    ])  # fmt: skip


def _positions(ids: list[str], edges: Sequence[Edge]) -> dict[str, tuple[int, int]]:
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


def _box(x: float, y: float, id: str, text: str, type: str, replaced_by: str) -> Iterator[str]:
    fill, ink = ("#f3f4f6", "#6b7280") if replaced_by else (_COLOURS[type], "black")
    # A nested drawing clips what is too wide for it.
    yield (
        f'<svg x="{x - _BOX_WIDTH / 2}" y="{y - _BOX_HEIGHT / 2}" width="{_BOX_WIDTH}" height="{_BOX_HEIGHT}">'
        f'<rect x="1" y="1" width="{_BOX_WIDTH - 2}" height="{_BOX_HEIGHT - 2}" rx="7" fill="{fill}" stroke="#9ca3af"/>'
    )
    lines = [f"{id} · {type}", *textwrap.wrap(printable(one_line(text)), 28, max_lines=3, placeholder="…")]
    for number, line in enumerate(lines):
        yield _text(_BOX_WIDTH / 2, _BOX_HEIGHT / 2 + _LINE * (number - (len(lines) - 1) / 2), line, f'fill="{ink}"')
    yield "</svg>"


def _arrow(x1: float, y1: float, x2: float, y2: float, ink: str) -> tuple[str, tuple[float, float]]:
    """From side to side of two boxes, with the place for its label. Within a column it bows out to the right."""
    side = _BOX_WIDTH / 2
    if x1 == x2:
        x1 = x2 = x1 + side
        (bend_x, bend_y), label = (x1 + 50, (y1 + y2) / 2), (x1 + 25, (y1 + y2) / 2)
    else:
        step = math.copysign(side, x2 - x1)
        x1, x2 = x1 + step, x2 - step
        bend_x, bend_y = (x1 + x2) / 2, (y1 + y2) / 2
        label = bend_x, bend_y
    angle = math.degrees(math.atan2(y2 - bend_y, x2 - bend_x))
    return (
        f'<path d="M{x1} {y1}Q{bend_x} {bend_y} {x2} {y2}" fill="none" stroke="{ink}"/>'
        f'<path d="M0 0l-9 4v-8z" fill="{ink}" transform="translate({x2} {y2}) rotate({angle:.0f})"/>'
    ), label


def _text(x: float, y: float, text: str, style: str = "") -> str:
    legal = text.replace("\ufffe", "").replace("\uffff", "")  # XML has no spelling for these.
    return f'<text x="{x}" y="{y + 4}" {style}>{escape(legal)}</text>'
