"""Approved code, run in the user's own namespace."""

from __future__ import annotations

import ast
from contextlib import redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING

from hive_nb.workspace.credentials import teach
from hive_nb.workspace.execution import Output, execute, explain
from hive_nb.workspace.ledger import ABSENT
from hive_nb.workspace.names import usage
from hive_nb.workspace.private_copy import CallResult

if TYPE_CHECKING:
    from hive_nb.workspace.workspace import Draft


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
    namespace.update(lent)
    output = Output()
    try:
        with redirect_stdout(output), redirect_stderr(output):
            outcome = execute(code, namespace, 0, lambda value: print(repr(value)))
    finally:
        for name, value in covered.items():
            if namespace.get(name) is lent[name]:
                namespace.pop(name) if value is ABSENT else namespace.update({name: value})
        ledger.after_kernel_code(lent, edited)
        teach(draft.redact, ledger.originals.items(), breadth=200, steps=20_000)
    if isinstance(outcome.error, KeyboardInterrupt):
        raise outcome.error
    return CallResult(output, explain(outcome.error) if outcome.error else None)
