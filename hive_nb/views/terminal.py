"""A run as plain text: live for a terminal, or whole for a saved notebook."""

from __future__ import annotations

from typing import TextIO

from hive_nb.engine import events
from hive_nb.text import clip, one_line, printable
from hive_nb.views.state import (
    AgentItem,
    CallItem,
    FileItem,
    Item,
    NoteItem,
    RunState,
    TextItem,
    main_argument,
)

_BAR_WIDTH = 20


def transcript(state: RunState) -> str:
    lines = [describe(item, state) for item in state.kept_items()]
    return printable("\n".join(filter(None, lines)))


def ending(state: RunState) -> str:
    return "\n".join([*filter(None, [state.items_line()]), *state.consequences(), f"[{', '.join(state.footer())}]"])


def describe(item: Item, state: RunState) -> str:
    match item:
        case AgentItem(is_lead=False):
            return f"[{item.label}, {item.status}] {item.error or one_line(item.task, 100)}"
        case TextItem(kind="text"):
            return item.text if state.agents[item.agent].is_lead else f"[{item.agent}] {one_line(item.text, 300)}"
        case CallItem(result=result) if result:
            name = item.call.name if state.agents[item.agent].is_lead else f"{item.agent} {item.call.name}"
            shown = clip(main_argument(item.call).strip(), 600), clip(result.text.strip(), 400)
            return f"[{name}] {shown[0]}\n-> {shown[1]}".replace("\n", "\n    ")
        case NoteItem():
            return item.text
        case FileItem(sent):
            return f"File: {sent.path} {sent.description}".rstrip()
    return ""


class TerminalView:
    """Prints a run as it goes. Without `show_answer`, the lead's words are left for the caller to print."""

    def __init__(self, out: TextIO, *, show_answer: bool = True, quiet: bool = False) -> None:
        self._out, self._show_answer, self._quiet = out, show_answer, quiet
        self._state = RunState()
        self._printed: dict[Item, str] = {}
        self._at_line_start = True
        self._last_tenth = -1

    def __call__(self, event: events.Event) -> None:
        state = self._state
        state.apply(event)
        if isinstance(event, events.TextDelta) and self._show_answer and state.agents[event.agent].is_lead:
            self._write(event.text)
        for item in state.changed:
            is_streamed = isinstance(item, TextItem) and (
                state.agents[item.agent].is_lead or item in state.agents[item.agent].streaming
            )
            if item in state.items and not is_streamed and (isinstance(item, NoteItem | FileItem) or not self._quiet):
                text = describe(item, state)
                if text and text != self._printed.get(item):
                    self._printed[item] = text
                    self._line(text)
        state.changed.clear()
        if isinstance(event, events.Progress):
            self._draw(event.done, event.total, f"{event.label}, {event.total / 1e6:,.0f} MB")
        elif isinstance(event, events.ItemsDone) and not self._quiet:
            self._draw(event.done, event.total, state.items_line())
        elif isinstance(event, events.Asked):
            self._line("")
        elif isinstance(event, events.RunFinished) and state.has_started:
            self._line("\n".join(state.consequences()) if self._quiet else ending(state))

    def _draw(self, done: int, total: int, label: str) -> None:
        share = done / max(1, total)
        bar = f"[{'#' * round(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {share:.0%} {label}"
        if self._out.isatty():
            self._out.write("\r\x1b[K")
            self._write(bar + "\n" * (share >= 1))
        elif int(share * 10) != self._last_tenth:  # A log file gets ten lines, not a thousand.
            self._last_tenth = int(share * 10)
            self._line(bar)

    def _line(self, text: str) -> None:
        self._write(("" if self._at_line_start else "\n") + text + "\n" * bool(text))

    def _write(self, text: str) -> None:
        if text:
            encoding = self._out.encoding or "utf-8"
            self._out.write(printable(text).encode(encoding, "backslashreplace").decode(encoding))
            self._out.flush()
            self._at_line_start = text.endswith("\n")
