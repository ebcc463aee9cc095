"""Approvals and questions through `input()`, and the interrupt."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hive_nb.engine.approvals import Approval, Question
from hive_nb.text import printable


@contextmanager
def on_interrupt(handler: Callable[..., object]) -> Iterator[None]:
    """Only the main thread hears interrupts, so on another this does nothing."""
    usual = signal.getsignal(signal.SIGINT)
    if usual is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        signal.signal(signal.SIGINT, handler)
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def someone_is_there() -> bool:
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        # False under nbconvert and papermill, and in terminal IPython, which has no kernel.
        return bool(getattr(getattr(shell, "kernel", None), "_allow_stdin", False))
    return bool(sys.stdin and sys.stdin.isatty())


def ask(about: Approval | Question) -> str | None:
    """The person's answer, or None with nobody there."""
    if not someone_is_there():
        return None
    try:
        return _approve(about) if isinstance(about, Approval) else _answer(about)
    except EOFError:
        return None


def _approve(approval: Approval) -> str:
    choices = "[y]es, [n]o" if approval.every_time else "[y]es, [n]o, [a]lways for this run"
    typed = _read(f"Hive wants to {approval.action}.\n{approval.detail.rstrip()}".strip(), f"Approve? {choices}: ")
    return {"y": "yes", "yes": "yes", "a": "always", "always": "always"}.get(typed.lower(), "no")


def _answer(question: Question) -> str:
    numbered = {str(number): option for number, option in enumerate(question.options, 1)}
    typed = _read("\n".join([question.text, *(f"  {n}. {option}" for n, option in numbered.items())]), "Your answer: ")
    return typed if typed in question.options else numbered.get(typed, typed)


def _read(explanation: str, prompt: str) -> str:
    # A command's standard output may be piped elsewhere; a notebook paints standard error red.
    print(printable(explanation), file=sys.stderr if sys.stderr.isatty() else sys.stdout, flush=True)
    # Under an event loop an interrupt only schedules a cancellation, which `input` would keep from running.
    with on_interrupt(signal.default_int_handler):
        return input(prompt).strip()
