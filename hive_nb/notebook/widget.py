"""A run's widget. Python draws every node; widget.js only puts them in place and reports clicks.

Its view lasts as long as the run, so no widget is saved. Its model lasts longer, unseen: through it, afterwards.js
puts buttons on the static output, and gives that output to a page that was loaded in mid-run.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import anywidget

from hive_nb.notebook.afterwards import Buttons, Cells
from hive_nb.notebook.clicks import let_through
from hive_nb.runner.job import Job
from hive_nb.views import html
from hive_nb.views.questions import question_card
from hive_nb.views.state import AgentItem, Item, RunState

_RESEND_SECONDS = 2.0


def _source(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)


class _Canvas(anywidget.AnyWidget):
    _esm = _source("widget.js", "afterwards.js")
    _css = _source("widget.css")


class RunWidget:
    def __init__(self, job: Job, state: RunState, cells: Cells, turn_id: str | None, client: str) -> None:
        self._canvas = _Canvas()
        self._canvas.on_msg(lambda _, content, buffers: self._hear(content))
        let_through(self._canvas.comm)
        self._live: _Live | None = _Live(job, state)
        self._cells = cells
        self._about = {"run": job.result.run_id, "turn": turn_id, "view": self._canvas.model_id, "client": client}
        self._buttons: Buttons | None = None
        self._unseen_outputs: list[dict[str, Any]] = []
        self._has_new_page = self._has_had_page = self._has_other_page = self._is_released = False
        self.is_on_screen = False
        cells.hold(turn_id, self._release)

    def bundle(self) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self._about["view"]}
        return {"application/vnd.jupyter.widget-view+json": view, "text/plain": "Hive is working."}

    def refresh(self) -> None:
        if self._has_new_page and not self._is_released:
            self._has_new_page = False
            self._send({"kind": "running", **self._about, "outputs": [as_output(self.bundle())]})
        if self._live and (message := self._live.changes(self.is_on_screen)):
            self._send(message)

    def finish(self, outputs: list[dict[str, Any]], buttons: Buttons) -> None:
        self._buttons, self._unseen_outputs = buttons, outputs if self._has_had_page else []
        self._live = None
        if self._is_released:
            self._close()
        else:
            self._announce_end()
            self._close_if_idle()

    def abandon(self) -> None:
        """Close it, unless it was finished."""
        if self._live:
            self._live = None
            self._close()

    def _hear(self, message: Any) -> None:
        live = self._live
        match message:
            case {"do": "greet"}:
                self._has_new_page = self._has_had_page = True
                self._has_other_page |= message.get("client") not in (None, self._about["client"])
                if not live:
                    self._announce_end()
            case {"do": "hello"} if live:
                self.is_on_screen = live.wants_everything = True
            case {"do": "stop"} if live:
                live.job.stop(message.get("worker"))
            case {"do": "answer", "id": int(question_id), "answer": str(answer)} if live:
                live.job.answer(question_id, answer)
            case {"do": "seen"} if not live:
                self._unseen_outputs = []
                self._close_if_idle()
            case {"do": "press", "button": str(name)} if self._buttons:
                self._send({"kind": "pressed", "button": name, **self._buttons.press(name)})

    def _announce_end(self) -> None:
        offered = self._buttons.offered if self._buttons else []
        # Not on request: one that arrived between two cells would wait behind the second.
        outputs = self._unseen_outputs if self._has_other_page else []
        self._send({"kind": "ended", **self._about, "buttons": offered, "outputs": outputs})

    def _send(self, message: dict[str, Any]) -> None:
        self._canvas.send(message)

    def _release(self) -> None:
        self._is_released = True
        self._cells.forget(self._release)
        if not self._live:
            self._close()

    def _close_if_idle(self) -> None:
        if not (self._unseen_outputs or (self._buttons and self._buttons.offered)):
            self._close()

    def _close(self) -> None:
        self._cells.forget(self._release)
        self._canvas.close()
        self._canvas.layout.close()


def as_output(bundle: dict[str, Any]) -> dict[str, Any]:
    return {"output_type": "display_data", "data": bundle, "metadata": {}}


class _Live:
    """Numbered changes. A view that is new, or has missed one, says hello and gets everything."""

    def __init__(self, job: Job, state: RunState) -> None:
        self.job, self._state = job, state
        self.wants_everything = True
        self._keys: dict[Item, int] = defaultdict(itertools.count().__next__)
        self._numbers = itertools.count()
        self._sent_everything_at = 0.0
        self._last_frame: tuple[str, list[int]] = ("", [])

    def changes(self, is_on_screen: bool) -> dict[str, Any] | None:
        state, now = self._state, monotonic()
        # Where clicks cannot get through, neither can hello.
        everything = self.wants_everything or (not is_on_screen and now - self._sent_everything_at > _RESEND_SECONDS)
        frame = html.footer(state), list(state.questions)
        if not (everything or state.changed or frame != self._last_frame):
            return None
        if everything:
            self.wants_everything, self._sent_everything_at = False, now
        message = {
            "kind": "changes",
            "number": next(self._numbers),
            "everything": everything,
            "nodes": list(self._nodes(state.items if everything else self._changed())),
            "footer": frame[0],
            "now": round(state.seconds, 2),
        }
        if everything or frame[1] != self._last_frame[1]:
            message["questions"] = [question_card(*entry) for entry in state.questions.items()]
        self._last_frame = frame
        state.changed.clear()
        return message

    def _changed(self) -> Iterable[Item]:
        # The lead's line appears with its first worker.
        lead = list(self._state.agents.values())[:1] if self._state.changed else []
        return dict.fromkeys([*lead, *self._state.changed])

    def _nodes(self, items: Iterable[Item]) -> Iterator[dict[str, Any]]:
        for item in items:
            if item not in self._state.items:
                if item in self._keys:
                    yield {"key": self._keys.pop(item), "gone": True}
                continue
            node = {"key": self._keys[item], **html.node(item, self._state)._asdict()}
            if isinstance(item, AgentItem) and not item.is_lead:
                node |= {"worker": item.id, "running": item.status == "running"}
            yield node
