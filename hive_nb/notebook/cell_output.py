"""A run in a notebook cell: live while it lasts, then static output that survives saving."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Callable
from contextlib import ExitStack
from time import monotonic
from typing import TYPE_CHECKING, Any

from IPython.display import DisplayHandle, display

from hive_nb.engine import events
from hive_nb.engine.messages import Image
from hive_nb.notebook.clicks import overheard
from hive_nb.runner import keyboard
from hive_nb.runner.job import Job
from hive_nb.views import html, markup, terminal
from hive_nb.views.state import FileItem, NoteItem, RunState

if TYPE_CHECKING:
    from hive_nb.notebook.widget import RunWidget

REFRESH_SECONDS = 0.1  # A message a token would trip the server's rate limit, and lose output.
WIDGET_PATIENCE_SECONDS = 2.0
LARGEST_SHOWN_IMAGE = 5_000_000


class CellOutput:
    def __init__(
        self, job: Job, state: RunState, kernel: Any, *, quiet: bool, show_answer: bool, background: bool
    ) -> None:
        self._job, self._kernel = job, kernel
        self._quiet, self._show_answer, self._background = quiet, show_answer, background
        self._state = state
        self._poll: Callable[[], None] = lambda: None
        self._handle: Any = DisplayHandle()
        self._is_displayed = False
        self._widget: RunWidget | None = None
        self._cleanup = ExitStack()
        self._late_images: list[Image] = []
        self._opened = self._refreshed = monotonic()

    def open(self, *, live: bool) -> None:
        if not self._background:
            self._poll = self._cleanup.enter_context(overheard(self._kernel))
        if live:
            from hive_nb.notebook.widget import RunWidget

            self._widget = RunWidget(self._job, self._state)
            self._cleanup.callback(self._widget.close)
            self._display(self._widget.bundle())
            self._opened = monotonic()
        elif not self._quiet:
            self._display({"text/plain": "Hive is working."})

    def follow(self) -> None:
        with self._cleanup:
            while True:
                try:
                    for event in self._job.events():
                        self._take(event)
                    break
                except KeyboardInterrupt:
                    self._job.stop()
            self._state.apply(events.RunFinished(self._job.result))
            if bundle := self._static():
                self._display(bundle)

    def _take(self, event: events.Event | None) -> None:
        if event:
            self._state.apply(event)
            for image in _images(event):
                if self._background:  # Its cell has ended, and takes no new output.
                    self._late_images.append(image)
                else:
                    data = {image.media_type: base64.b64encode(image.data).decode(), "text/plain": "<Figure>"}
                    display(data, raw=True)
        if event is None or monotonic() - self._refreshed >= REFRESH_SECONDS:
            self._refresh()

    def _refresh(self) -> None:
        widget, now = self._widget, monotonic()
        self._poll()
        if widget:
            if self._state.changed or now - self._refreshed >= REFRESH_SECONDS:
                self._refreshed = now
                widget.refresh()
        elif self._state.progress and now - self._refreshed >= 1:
            self._refreshed = now
            self._display(self._static())
        if widget and (widget.is_on_screen or now - self._opened < WIDGET_PATIENCE_SECONDS):
            return
        for question_id, about in list(self._state.questions.items()):
            # A background run's widget may be scrolled out of sight, and it has no prompt of its own.
            if not self._background and self._job.is_waiting_for(question_id) and not self._job.is_stopping:
                self._job.answer(question_id, keyboard.ask(about))

    def _display(self, bundle: dict[str, Any]) -> None:
        (self._handle.update if self._is_displayed else self._handle.display)(bundle, raw=True)
        self._is_displayed = True

    def _static(self) -> dict[str, Any]:
        state, result = self._state, self._job.result
        answer = result.text if self._show_answer and result.success else ""
        extra = "".join(
            f'<img src="data:{image.media_type};base64,{base64.b64encode(image.data).decode()}">'
            for image in self._late_images
        )
        if self._background and result.error:
            state.apply(events.Notice(None, result.error, "error"))
        if self._quiet and state.result:
            notes = [terminal.describe(item, state) for item in state.items if isinstance(item, NoteItem | FileItem)]
            changes = (
                state.consequences() if self._show_answer or len(result.changes) > 1 or result.irreversible else []
            )
            text = "\n\n".join(filter(None, (*notes, answer, *changes)))
            if not (text or extra or self._is_displayed):
                return {}
            page = f'<div class="hive-run {html.NO_MATHS}">{markup.markdown(text)}{extra}</div>'
            return {"text/html": page, "text/plain": text}
        ending = "\n\n".join([answer, *state.consequences(), f"*{' · '.join(state.footer())}*"])
        return {
            "text/html": html.page(state, extra),
            "text/markdown": markup.inert_markdown(ending.strip()),
            "text/plain": terminal.transcript(state),
        }


def _images(event: events.Event) -> tuple[Image, ...]:
    if isinstance(event, events.ToolFinished) and event.call.name == "python":
        return event.result.images
    if isinstance(event, events.FileSent):
        media_type = mimetypes.guess_type(event.path)[0]
        try:
            if (
                media_type in ("image/png", "image/jpeg", "image/gif")
                and event.path.stat().st_size <= LARGEST_SHOWN_IMAGE
            ):
                return (Image(event.path.read_bytes(), media_type),)
        except OSError:
            return ()  # It is still linked.
    return ()
