"""The cost explorer. Python answers each query with rows of plain text, and cost_explorer.js draws them."""

from __future__ import annotations

from html import escape
from pathlib import Path
from typing import Any

import anywidget
import pandas as pd
import traitlets
from IPython.display import display

from hive_nb.errors import HiveError
from hive_nb.history.cost_text import amount, summary
from hive_nb.history.costs import Costs
from hive_nb.text import one_line, printable
from hive_nb.views.html import NO_MATHS

PAGE_ROWS = 15
_CHOICES = ("model", "role", "project")
_LABELS = {
    "day": ["day"],
    "run": ["prompt", "started_at", "status"],
    "call": ["agent", "started_at", "model", "duration", "error"],
}
_COUNTS = ["calls", "input_tokens", "cached_tokens", "output_tokens"]
_HEADINGS = {"started_at": "time", "input_tokens": "tokens in", "cached_tokens": "cached", "output_tokens": "out"}
# Once its kernel is gone, JupyterLab shows an error for a widget and ignores any other form of that output. So the
# saved table is an output of its own, and hides either itself or the dead widget before it.
_ONE_OR_THE_OTHER = """<style>
.jp-OutputArea-child:has(.hive-costs) + .jp-OutputArea-child:has(.hive-costs-saved),
.jp-OutputArea-child:has(+ .jp-OutputArea-child .hive-costs-saved):not(:has(.hive-costs)) { display: none }
</style>"""


class CostExplorer(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
    _css = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    choices = traitlets.Dict().tag(sync=True)
    query = traitlets.Dict().tag(sync=True)
    """What the page asks for: `model`, `role`, `project`, `search`, `day`, `run` and `page`."""
    view = traitlets.Dict().tag(sync=True)

    def __init__(self, costs: Costs, options: dict[str, Any]) -> None:
        self._costs, self._options = costs, options
        super().__init__(choices=costs.choices(**options), view=self._view({}))

    @traitlets.observe("query")
    def _answer(self, change: Any) -> None:
        try:
            self.view = self._view(self.query)
        except HiveError as error:
            self.view = self.view | {"summary": str(error), "rows": []}

    def _view(self, query: dict[str, Any]) -> dict[str, Any]:
        options = self._options | {name: query[name] for name in (*_CHOICES, "search", "run") if query.get(name)}
        level = "call" if query.get("run") else "run" if query.get("day") else "day"
        table = self._costs.table(level, day=query.get("day"), **options)
        pages = max(1, -(-len(table) // PAGE_ROWS))
        page = min(query.get("page", 0), pages - 1)
        shown = (table[::-1] if level == "day" else table)[page * PAGE_ROWS :][:PAGE_ROWS]
        other = ["cost_on"] if "cost_on" in table else []
        columns = [*_LABELS[level], *_COUNTS[level == "call" :], *other, "cost"]
        headings, dearest = _HEADINGS | {"cost_on": f"on {table.attrs['on']}"}, table["cost"].max()
        rows = [
            {
                "key": _text(record, level),
                "cells": [_text(record, column) for column in columns],
                "share": record["cost"] / dearest if record["cost"] > 0 else 0,
            }
            for record in shown.to_dict("records")
        ]
        return {
            "level": level,
            "summary": " ".join(summary(table)),
            "headings": [headings.get(column, column) for column in columns],
            "labels": len(_LABELS[level]),
            "rows": rows,
            "page": page,
            "pages": pages,
        }


def _text(record: dict[Any, Any], column: str) -> str:
    value = record[column]
    if column in ("cost", "cost_on"):
        return amount(record, column)
    if pd.isna(value):
        return "(deleted)" if column == "prompt" else ""
    if column in ("day", "started_at"):
        return str(value.date() if column == "day" else value.to_pydatetime().astimezone().strftime("%H:%M:%S"))
    if column == "duration":
        return f"{value:.1f} s"
    return f"{value:,}" if column in _COUNTS else one_line(printable(value), 80)


def show_explorer(costs: Costs, options: dict[str, Any]) -> None:
    """Where the widget cannot be shown, its first page is."""
    explorer = CostExplorer(costs, options)
    lines = [explorer.view["headings"], *(row["cells"] for row in explorer.view["rows"])]
    rows = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in line)}</tr>" for line in lines)
    reference = {"version_major": 2, "version_minor": 0, "model_id": explorer.model_id}
    live = {"application/vnd.jupyter.widget-view+json": reference, "text/plain": "The explorer's first page:"}
    saved = {
        "text/html": f'{_ONE_OR_THE_OTHER}<table class="hive-costs-saved {NO_MATHS}">{rows}</table>',
        "text/plain": "\n".join("".join(f" {cell:>11}" for cell in line) for line in lines),
    }
    display(live, saved, raw=True)
