"""The live board. One thread polls the file, which any process may change, and redraws every view of it."""

from __future__ import annotations

import threading
import time
from datetime import datetime
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from hive_nb.board import reports, view
from hive_nb.board.board import Board
from hive_nb.errors import HiveError
from hive_nb.text import printable
from hive_nb.views.markup import SMALL, coloured

POLL_SECONDS, CLOCK_SECONDS, MOST_LIVE = 0.25, 60, 8
# As for the cost explorer: the saved board is an output of its own, and hides itself or the dead widget before it.
_ONE_OR_THE_OTHER = """<style>
.jp-OutputArea-child:has(.hive-board) + .jp-OutputArea-child:has(.hive-board-saved),
.jp-OutputArea-child:has(+ .jp-OutputArea-child .hive-board-saved):not(:has(.hive-board)) { display: none }
</style>"""
_live: list[LiveBoard] = []
_guard = threading.Lock()


class LiveBoard(anywidget.AnyWidget):
    _esm = """export default {render({model, el}) {
        const draw = () => { el.innerHTML = model.get("html") };
        el.classList.add("hive-board");
        el.style.color = "var(--jp-content-font-color1, inherit)";
        model.on("change:html", draw);
        draw();
    }}"""
    html = traitlets.Unicode().tag(sync=True)

    def __init__(self, board: Board, under: str | None) -> None:
        self._board, self._under, self._page = board, under, ""
        self._seen = self._moment()
        summary = reports.summarise(board, under)
        super().__init__()
        self._show(summary)
        reference = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display({"application/vnd.jupyter.widget-view+json": reference, "text/plain": "The board:"}, raw=True)
        self._saved = display(self._for_saving(summary), raw=True, display_id=True)

    def follow(self) -> None:
        try:
            if (moment := self._moment()) != self._seen:
                summary = reports.summarise(self._board, self._under)
                self._seen = moment
                if self._show(summary):
                    self._saved.update(self._for_saving(summary), raw=True)
        except HiveError as error:
            self.annotate(f"Not up to date: {error}", "error")

    def annotate(self, note: str, level: str = "") -> None:
        self.html = self._page + _footer(note, level)

    def _moment(self) -> tuple[int, float]:
        """A deferral ends with no write, so the clock counts too."""
        return self._board.revision(), time.time() // CLOCK_SECONDS

    def _show(self, summary: reports.Summary) -> bool:
        before, self._page = self._page, view.page(summary)
        self.annotate("Live while this kernel runs")
        return self._page != before

    def _for_saving(self, summary: reports.Summary) -> dict[str, str]:
        footer = _footer(f"As of {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}")
        return {
            "text/html": f'{_ONE_OR_THE_OTHER}<div class="hive-board-saved">{self._page}{footer}</div>',
            "text/plain": printable(reports.in_words(summary)),
        }


def watch(shell: Any, board: Board, under: str | None) -> None:
    if not getattr(shell, "kernel", None):
        print(printable(reports.overview(board, under)))
        return
    widget = LiveBoard(board, board.get(under).id if under else None)
    with _guard:
        if not _live:
            threading.Thread(target=_follow, name="hive-board", daemon=True).start()
        _live.append(widget)
        if len(_live) > MOST_LIVE:
            _live.pop(0).annotate("No longer live. Run the cell again.", "warning")


def _follow() -> None:
    while True:
        started = time.thread_time()
        with _guard:
            widgets = list(_live)
        for widget in widgets:
            widget.follow()
        # However large and busy the board, this takes at most a tenth of the kernel's time.
        time.sleep(max(POLL_SECONDS, 10 * (time.thread_time() - started)))


def _footer(note: str, level: str = "") -> str:
    return f'<div style="{SMALL};margin-top:4px">{coloured(note, level)}</div>'
