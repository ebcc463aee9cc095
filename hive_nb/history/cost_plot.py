"""A cost table as a chart. It uses no pyplot, so the user's own figures and backend are left alone."""

from __future__ import annotations

import re
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from hive_nb.history.cost_text import amount, summary
from hive_nb.text import one_line, printable

MOST_BARS = 15
_WIDTH = 8
_SPENT, _OTHER, _GREY = "#3b75af", "#e39a3b", "#666666"


def draw(table: pd.DataFrame) -> Figure:
    by, (headline, *notes) = table.attrs["by"], summary(table)
    bars = min(len(table), MOST_BARS) * (1.5 if "cost_on" in table else 1)
    height, footnote = 3.8 if by == "day" else 1.4 + 0.3 * bars, textwrap.wrap(" ".join(notes), 125)
    figure = Figure(figsize=(_WIDTH, height), facecolor="white")
    axes = figure.subplots()
    title = _literal(f"Cost by {by}. {headline}")
    figure.suptitle(title, x=0.01, y=1 - 0.05 / height, ha="left", fontweight="bold", fontsize=12)
    if notes:
        figure.supxlabel(_literal("\n".join(footnote)), x=0.01, y=0.05 / height, ha="left", fontsize=8, color=_GREY)
    if table.empty:
        axes.set_axis_off()
        return figure
    (_days if by == "day" else _groups)(axes, table)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(length=0, labelsize=9)
    axes.set_axisbelow(True)
    if has_legend := bool(axes.get_legend_handles_labels()[1][1:]):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, fontsize=9, borderaxespad=0)
    # A layout engine would measure everything three times over.
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    labels = max(label.get_window_extent(renderer).width for label in axes.get_yticklabels()) / figure.dpi
    left, top, bottom = min(labels + 0.15, _WIDTH / 2), 0.35 + 0.25 * has_legend, 0.33 + 0.14 * len(footnote)
    figure.subplots_adjust(left / _WIDTH, bottom / height, 1 - 0.4 / _WIDTH, 1 - top / height)
    return figure


def _days(axes: Axes, table: pd.DataFrame) -> None:
    days, series = dates.date2num(table["day"]), _series(table)  # type: ignore[no-untyped-call]
    for column, label, colour, offset in series:
        # One artist for all, as a year of separate bars takes a third of a second.
        x = np.add.outer(days + offset, np.array([-0.4, -0.4, 0.4, 0.4]) / len(series))
        y = np.outer(table[column].fillna(0), [0, 1, 1, 0])
        axes.add_collection(PolyCollection([*np.dstack([x, y])], facecolors=colour, linewidths=0, label=label))
    axes.autoscale_view()
    if (unknown := table["unpriced_calls"].to_numpy() > 0).any():
        tops = table["cost"].fillna(0)[unknown]
        axes.plot(days[unknown] + series[0][3], tops, "^", color=_GREY, clip_on=False, label="plus an unknown cost")
    margin = max(0.7, (7 - (days[-1] - days[0])) / 2)
    axes.set_xlim(days[0] - margin, days[-1] + margin)
    axes.set_ylim(bottom=0)
    locator = dates.AutoDateLocator(minticks=4, maxticks=10)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b" if np.ptp(days) < 300 else "%b %Y"))  # type: ignore[no-untyped-call]
    axes.yaxis.set_major_formatter(_money())
    axes.grid(axis="y", color="#e5e5e5")


def _groups(axes: Axes, table: pd.DataFrame) -> None:
    rows = table.sort_values("cost", ascending=False, kind="stable", ignore_index=True)
    if len(rows) > MOST_BARS:
        others = rows[MOST_BARS - 1 :].select_dtypes("number").sum(min_count=1).to_dict()
        records = [
            *rows[: MOST_BARS - 1].to_dict("records"),
            others | {"name": f"{len(rows) - MOST_BARS + 1:,} others"},
        ]
    else:
        records = rows.to_dict("records")
    places, series = np.arange(len(records)), _series(table)
    for column, label, colour, offset in series:
        amounts = np.nan_to_num([record[column] for record in records])
        bars = axes.barh(places + offset, amounts, 0.75 / len(series), color=colour, label=label)
        axes.bar_label(bars, [_literal(amount(record, column)) for record in records], padding=4, fontsize=9)
    axes.set_yticks(places, [_literal(_label(record, table.attrs["by"])) for record in records])
    axes.set_ylim(len(records) - 0.4, -0.6)
    axes.set_xlim(0, axes.get_xlim()[1] * 1.3)
    axes.locator_params("x", nbins=5)
    axes.xaxis.set_major_formatter(_money())
    axes.grid(axis="x", color="#e5e5e5")


def _series(table: pd.DataFrame) -> list[tuple[str, str, str, float]]:
    """Column, label, colour and offset."""
    if "cost_on" not in table:
        return [("cost", "spent", _SPENT, 0)]
    return [("cost", "spent", _SPENT, -0.2), ("cost_on", _literal(f"on {table.attrs['on']}"), _OTHER, 0.2)]


def _label(record: dict[Any, Any], by: str) -> str:
    found = next((record[name] for name in ("name", "prompt", by) if isinstance(record.get(name), str)), "(deleted)")
    return one_line(printable(Path(found).name or found if by == "project" else found), 42)


def _money() -> ticker.FuncFormatter:
    return ticker.FuncFormatter(lambda value, _: _literal("$" + re.sub(r"0{1,6}$", "", f"{value:,.8f}")))


def _literal(text: str) -> str:
    """Between two dollar signs, matplotlib would read maths."""
    return text.replace("$", r"\$")
