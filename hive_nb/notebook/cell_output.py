"""A run in a notebook cell: live while it lasts, then static output that survives saving."""

from __future__ import annotations

import base64
import mimetypes
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from IPython.display import DisplayHandle

from hive_nb.engine import events
from hive_nb.engine.messages import Image
from hive_nb.hive import Hive
from hive_nb.notebook.afterwards import Buttons, cells_of
from hive_nb.notebook.clicks import overheard
from hive_nb.runner import keyboard
from hive_nb.runner.job import Job
from hive_nb.text import printable
from hive_nb.views import html, markup, terminal
from hive_nb.views.state import FigureItem, FileItem, NoteItem, RunState

if TYPE_CHECKING:
    from hive_nb.notebook.widget import RunWidget

REFRESH_SECONDS = 0.1  # A message a token would trip the server's rate limit, and lose output.
MOST_TIME_DRAWING = 0.2
LARGEST_SHOWN_IMAGE = 5_000_000
Bundle = dict[str, Any]


class CellOutput:
    def __init__(
        self, job: Job, state: RunState, shell: Any, *, quiet: bool, show_answer: bool, background: bool
    ) -> None:
        self._job, self._state, self._shell = job, state, shell
        self._quiet, self._show_answer, self._background = quiet, show_answer, background
        self._poll: Callable[[], object] = lambda: None
        self._handle: Any = DisplayHandle()
        self._is_displayed = False
        self._widget: RunWidget | None = None
        self._cleanup = ExitStack()
        self._refresh_at = self._patient_until = monotonic()

    def open(self, hive: Hive, turn_id: str | None, *, live: bool) -> None:
        with ExitStack() as cleanup:
            if not self._background:
                self._poll = cleanup.enter_context(overheard(self._shell.kernel))
            if live:
                from hive_nb.notebook.widget import RunWidget

                client = self._shell.kernel.get_parent("shell").get("header", {}).get("session", "")
                self._widget = RunWidget(self._job, self._state, cells_of(self._shell), turn_id, client)
                self._buttons = partial(Buttons, hive, cells_of(self._shell), self._job.result, turn_id)
                cleanup.callback(self._widget.abandon)
                self._display(self._widget.bundle())
                # A front end that names its cells almost surely draws widgets, if slowly the first time.
                self._patient_until = monotonic() + (5 if turn_id else 2)
            elif not self._quiet:
                self._display({"text/plain": "Hive is working."})
            self._cleanup = cleanup.pop_all()

    def follow(self) -> None:
        with self._cleanup:
            while True:
                try:
                    for event in self._job.events():
                        self._take(event)
                    break
                except KeyboardInterrupt:  # At a prompt, or in code that runs in the kernel.
                    self._job.stop()
            self._finish()

    def _take(self, event: events.Event | None) -> None:
        if event:
            self._state.apply(event)
            for image in _images(event):
                self._state.add_figure(image)
        if (event is None or monotonic() >= self._refresh_at) and not self._job.finished.is_set():
            self._refresh()

    def _refresh(self) -> None:
        widget, now = self._widget, monotonic()
        self._poll()
        if widget and (self._state.changed or now >= self._refresh_at):
            widget.refresh()
            self._refresh_at = now + max(REFRESH_SECONDS, (monotonic() - now) / MOST_TIME_DRAWING)
        elif not widget and self._state.progress and now >= self._refresh_at:
            self._refresh_at = now + 1
            self._display(self._whole(with_figures=False))
        if widget and (widget.is_on_screen or now < self._patient_until):
            return
        for question_id, about in list(self._state.questions.items()):
            # A background run's widget may be scrolled out of sight, and it has no prompt of its own.
            if not self._background and self._job.is_waiting_for(question_id) and not self._job.is_stopping:
                self._job.answer(question_id, keyboard.ask(about))

    def _finish(self) -> None:
        result = self._job.result
        self._state.apply(events.RunFinished(result))
        if self._background and result.error:
            self._state.apply(events.Notice(None, result.error, "error"))
        bundles = self._static()
        for index, bundle in enumerate(bundles):
            if index:
                self._handle, self._is_displayed = DisplayHandle(), False
            self._display(bundle)
        if self._widget:
            from hive_nb.notebook.widget import as_output

            outputs = [as_output(bundle) for bundle in bundles]
            if result.error and not self._background:
                failure = {"ename": "HiveError", "evalue": result.error, "traceback": [f"HiveError: {result.error}"]}
                outputs.append({"output_type": "error", **failure})
            self._widget.finish(outputs, self._buttons(partial(_mark_undone, self._handle, bundles[-1])))

    def _display(self, bundle: Bundle) -> None:
        (self._handle.update if self._is_displayed else self._handle.display)(bundle, raw=True)
        self._is_displayed = True

    def _static(self) -> list[Bundle]:
        """Figures are outputs of their own, as any cell's are, unless the cell has ended and takes no more."""
        figures = [
            {item.image.media_type: base64.b64encode(item.image.data).decode(), "text/plain": "<Figure>"}
            for item in self._state.items
            if isinstance(item, FigureItem) and not self._background
        ]
        if self._quiet:
            brief = self._brief()
            return [brief, *figures] if brief["text/plain"] or self._is_displayed else figures
        if figures:
            return [self._bundle(*self._steps(with_figures=False)), *figures, self._bundle(*self._footer())]
        return [self._whole(with_figures=True)]

    def _whole(self, *, with_figures: bool) -> Bundle:
        pairs = zip(self._steps(with_figures=with_figures), self._footer(), ("", "\n\n", "\n"), strict=True)
        return self._bundle(*(gap.join(filter(None, (above, below))) for above, below, gap in pairs))

    def _steps(self, *, with_figures: bool) -> tuple[str, str, str]:
        return html.steps(self._state, with_figures=with_figures), self._answer(), terminal.transcript(self._state)

    def _footer(self) -> tuple[str, str, str]:
        state = self._state
        facts = "\n\n".join([*state.consequences(), f"*{' · '.join(state.footer())}*"])
        return html.footer(state), facts, terminal.ending(state)

    def _bundle(self, page: str, markdown: str, text: str) -> Bundle:
        return {
            "text/html": html.framed(page, self._job.result.run_id),
            "text/markdown": markup.inert_markdown(markdown),
            "text/plain": printable(text),
        }

    def _answer(self) -> str:
        return self._job.result.text if self._show_answer and self._job.result.success else ""

    def _brief(self) -> Bundle:
        state, result = self._state, self._job.result
        notes = [terminal.describe(item, state) for item in state.items if isinstance(item, NoteItem | FileItem)]
        changes = state.consequences() if self._show_answer or len(result.changes) > 1 or result.irreversible else []
        text = "\n\n".join(filter(None, (*notes, self._answer(), *changes)))
        late = [html.figure(item.image) for item in state.items if isinstance(item, FigureItem) and self._background]
        return {"text/html": html.framed(markup.markdown(text) + "".join(late), result.run_id), "text/plain": text}


def _mark_undone(handle: Any, bundle: Bundle) -> Bundle:
    """So that the saved notebook does not claim a change that is gone."""
    marked = {kind: f"{text}\n\nUndone." for kind, text in bundle.items()}
    marked["text/html"] = html.as_undone(bundle["text/html"])
    handle.update(marked, raw=True)
    return marked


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
