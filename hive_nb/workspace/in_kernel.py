"""Approved code, run in the user's own namespace."""

from __future__ import annotations

import ast
import io
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING, TextIO

from hive_nb.workspace.credentials import teach
from hive_nb.workspace.execution import Output, execute, explain
from hive_nb.workspace.ledger import ABSENT
from hive_nb.workspace.names import usage
from hive_nb.workspace.private_copy import CallResult

if TYPE_CHECKING:
    from hive_nb.workspace.workspace import Draft


class _Tap(io.TextIOBase):
    """Beside a background run the user's own cells go on, on the main thread, and what they print stays theirs."""

    def __init__(self, output: Output, stream: TextIO) -> None:
        self._output, self._stream, self._thread = output, stream, threading.current_thread()

    def write(self, text: str) -> int:
        is_users = threading.current_thread() is threading.main_thread() is not self._thread
        return (self._stream if is_users else self._output).write(text)


def run_in_kernel(draft: Draft, code: str, statements: list[ast.stmt]) -> CallResult:
    """Call it on the thread that called `dispatch`."""
    ledger, used = draft.ledger, usage(statements)
    namespace = ledger.namespace
    if "in_kernel" not in draft.changes.irreversible:
        draft.changes.irreversible.append("in_kernel")
    # What the run has kept is lent for the call: it is bound for good only if the run succeeds.
    lent = {name: ledger.kept[name].value for name in used.named & ledger.kept.keys()}
    covered = {name: namespace.get(name, ABSENT) for name in lent}
    edited = {name: ledger.original(name) for name in ledger.kept if ledger.changed_meanwhile(name)}
    history = draft.kernel_history
    for name in sorted(used.named):
        if (version := ledger.current(name)) and not (version.step and version.step is history.source(name)):
            history.receive(name, version.step)
    namespace.update(lent)
    before = dict(namespace)
    output = Output()
    try:
        with redirect_stdout(_Tap(output, sys.stdout)), redirect_stderr(_Tap(output, sys.stderr)):
            outcome = execute(code, namespace, 0, lambda value: print(repr(value)))
        stored = {n.id for s in statements for n in ast.walk(s) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        stored |= {statement.name for statement in statements if hasattr(statement, "name")}
        bound = {name for name in stored if namespace.get(name, ABSENT) is not before.get(name, ABSENT)}
        made = history.record(code, statements[: outcome.completed], used.named, bound, set())
        ledger.made_in_kernel.update({name: history.source(name) for name in made if name in namespace})
    finally:
        for name, value in covered.items():
            if namespace.get(name) is lent[name]:
                namespace.pop(name) if value is ABSENT else namespace.update({name: value})
        ledger.after_kernel_code(lent, edited)
        teach(draft.redact, ledger.originals.items(), breadth=200, steps=20_000)
    if isinstance(outcome.error, KeyboardInterrupt):
        raise outcome.error
    return CallResult(output, explain(outcome.error) if outcome.error else None)
