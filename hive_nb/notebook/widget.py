"""The live view of a run. Python draws every node; widget.js only puts them in place and reports clicks."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import monotonic
from typing import Any

import anywidget

from hive_nb.engine.approvals import Approval, Question
from hive_nb.notebook.clicks import let_through
from hive_nb.runner.job import Job
from hive_nb.views import html, markup
from hive_nb.views.state import AgentItem, Item, RunState

_RESEND_SECONDS = 2.0


class _Canvas(anywidget.AnyWidget):
    _esm = Path(__file__).with_name("widget.js").read_text(encoding="utf-8")
    _css = Path(__file__).with_name("widget.css").read_text(encoding="utf-8")


class RunWidget:
    """Sends numbered changes. A page that is new, or has missed one, says hello and gets everything."""

    def __init__(self, job: Job, state: RunState) -> None:
        self._job, self._state = job, state
        self._canvas = _Canvas()
        self._canvas.on_msg(lambda _, content, buffers: self._hear(content))
        self._keys: dict[Item, int] = defaultdict(itertools.count().__next__)
        self._numbers = itertools.count()
        self._wants_everything = True
        self._sent_everything_at = 0.0
        self._last_frame: tuple[str, list[int]] = ("", [])
        self.is_on_screen = False
        let_through(self._canvas.comm)

    def bundle(self) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self._canvas.model_id}
        return {"application/vnd.jupyter.widget-view+json": view, "text/plain": "Hive is working."}

    def refresh(self) -> None:
        state, now = self._state, monotonic()
        # Where clicks cannot get through, neither can hello.
        everything = self._wants_everything or (
            not self.is_on_screen and now - self._sent_everything_at > _RESEND_SECONDS
        )
        frame = html.footer(state), list(state.questions)
        if not (everything or state.changed or frame != self._last_frame):
            return
        if everything:
            self._wants_everything, self._sent_everything_at = False, now
        message = {
            "number": next(self._numbers),
            "everything": everything,
            "nodes": list(self._nodes(state.items if everything else self._changed())),
            "footer": frame[0],
        }
        if everything or frame[1] != self._last_frame[1]:
            message["questions"] = [_card(*entry) for entry in state.questions.items()]
        self._canvas.send(message)
        self._last_frame = frame
        state.changed.clear()

    def close(self) -> None:
        self._canvas.layout.close()
        self._canvas.close()

    def _changed(self) -> Iterable[Item]:
        # The lead's line appears with its first worker.
        lead = list(self._state.agents.values())[:1] if self._state.changed else []
        return dict.fromkeys([*self._state.changed, *lead])

    def _nodes(self, items: Iterable[Item]) -> Iterator[dict[str, Any]]:
        for item in items:
            if item not in self._state.items:
                yield {"key": self._keys.pop(item, None), "gone": True}
                continue
            node = {"key": self._keys[item], **html.node(item, self._state)._asdict()}
            if isinstance(item, AgentItem) and not item.is_lead:
                node |= {"worker": item.id, "running": item.status == "running"}
            yield node

    def _hear(self, message: Any) -> None:
        match message:
            case {"do": "hello"}:
                self.is_on_screen = self._wants_everything = True
            case {"do": "stop"}:
                self._job.stop(message.get("worker"))
            case {"do": "answer", "id": int(question_id), "answer": str(answer)}:
                self._job.answer(question_id, answer)


def _card(question_id: int, about: Approval | Question) -> dict[str, Any]:
    if isinstance(about, Question):
        buttons = [(option, option) for option in about.options]
        return {"id": question_id, "html": markup.markdown(about.text), "buttons": buttons, "typed": True}
    detail = markup.block(about.detail, about.language) if about.detail else ""
    always = [] if about.every_time else [("Always for this run", "always")]
    return {
        "id": question_id,
        "html": f"<b>Hive wants to {markup.plain(about.action)}.</b>{detail}",
        "buttons": [("Approve", "yes"), ("Deny", "no"), *always],
        "typed": False,
    }
