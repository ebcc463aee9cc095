"""The `python` tool."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from hive_nb.engine.approvals import Approval
from hive_nb.engine.events import TimedOut
from hive_nb.engine.tools import Tool, ToolError, ToolResult, parameters
from hive_nb.text import clip
from hive_nb.threads import in_thread

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent
    from hive_nb.workspace.private_copy import CallResult
    from hive_nb.workspace.workspace import Draft

_LONGEST_CODE, _LONGEST_OUTPUT, _LONGEST_ERROR = 200_000, 10_000, 2_000
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}(?=[>,;])")


def python_tool(draft: Draft) -> Tool:
    return Tool(
        "python",
        "Run Python on your private copy of the user's variables, with pd and np imported. Returns what it "
        "prints and its last expression. Your variables last between calls. matplotlib figures are shown to "
        "the user. It can read the project's files, but has no network and cannot write there.",
        parameters(
            {"code": {"type": "string"}},
            {
                "keep": {
                    "type": "array",
                    "items": {"type": "string"},
                    "description": "Variables to create or replace in the user's notebook. Data only.",
                },
                "in_kernel": {
                    "type": "boolean",
                    "description": "Run on the real variables, with the user's approval. Only for what "
                    "cannot be copied or kept, such as a database connection.",
                },
            },
        ),
        partial(_python, draft),
        read_only=True,
        repeatable=True,
        write_parameters=frozenset({"keep", "in_kernel"}),
        self_timed=True,
    )


async def _python(
    draft: Draft, agent: Agent, code: str, keep: Sequence[str] = (), in_kernel: bool = False
) -> ToolResult:
    from hive_nb.workspace.execution import without_magics

    if len(code) > _LONGEST_CODE:
        raise ToolError(f"The code is over {_LONGEST_CODE:,} characters. Split it into several calls.")
    code = without_magics(code)
    if code.lstrip("\n").startswith((" ", "\t")):
        code = textwrap.dedent(code)
    statements = _parse(code)
    if in_kernel:
        result = await _in_kernel(draft, agent, code, statements)
    else:
        result = await _on_copy(draft, agent, code, statements, list(dict.fromkeys(keep)))
    return _report(draft, result)


def _parse(code: str) -> list[ast.stmt]:
    from hive_nb.workspace.execution import explain

    try:
        with warnings.catch_warnings(action="ignore"):  # They are for the model, and it gets them later.
            return ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        magic = isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!"))
        raise ToolError(explain(error) + "\nThis is plain Python: no % or ! commands." * magic) from None


async def _in_kernel(draft: Draft, agent: Agent, code: str, statements: list[ast.stmt]) -> CallResult:
    from hive_nb.workspace.in_kernel import run_in_kernel

    action = "run this code in your kernel, on your real variables (it cannot be undone)"
    await agent.run.approvals.require(Approval("in_kernel", action, code, "python", every_time=True))
    async with draft.keeping:
        result: CallResult = await agent.run.in_caller(partial(run_in_kernel, draft, code, statements))
    return result


async def _on_copy(draft: Draft, agent: Agent, code: str, statements: list[ast.stmt], keep: list[str]) -> CallResult:
    from hive_nb.workspace import confinement, keeping

    keeping.check_names(draft, keep)
    if not confinement.available():
        action = "run this code, which this system cannot keep from your files and the network"
        await agent.run.approvals.require(Approval("python", action, code, "python"))
    if agent.model_name.startswith("local:"):
        # The embedded model sends its whole program again, which would convert or scale a column twice.
        await draft.release(agent.id)
    copy = draft.copy_for(agent.id)
    result = None
    try:
        result = await in_thread(copy.run, code, statements, keep)
    finally:
        if result is None or result.lost:
            await draft.release(agent.id)
    if copy.process.timed_out:
        agent.run.emit(TimedOut(agent.id, "tool", draft.configuration.settings.python_timeout, is_stall=False))
    if result.to_keep:
        try:
            result.notes += await keeping.keep(draft, agent, copy, result.to_keep)
        except ToolError as refusal:
            result.error = str(refusal)
    elif keep and not str(result.error).startswith("Nothing was kept"):
        result.notes.append("Nothing was kept.")
    return result


def _report(draft: Draft, result: CallResult) -> ToolResult:
    def shown(text: str, limit: int) -> str:
        # Addresses and the temporary folder differ from run to run, and would spoil a replay.
        text = _ADDRESS.sub("", text.replace(result.scratch, "$TMPDIR") if result.scratch else text)
        return clip(draft.redact(text), limit).rstrip()

    output = shown(result.output.text, _LONGEST_OUTPUT)
    if dropped := result.output.dropped:
        output = re.sub(
            r"(?m)^\[\.\.\. ([\d,]+)(?= characters cut \.\.\.\]$)",
            lambda cut: f"[... {int(cut[1].replace(',', '')) + dropped:,}",
            output,
        )
    parts = [output, shown(result.error or "", _LONGEST_ERROR), *(f"[{note}]" for note in result.notes)]
    tables = tuple(
        replace(table, text=shown(table.text, _LONGEST_OUTPUT), rows=draft.redact.nested(table.rows))
        for table in result.tables
    )
    return ToolResult("\n".join(filter(None, parts)) or "(no output)", bool(result.error), result.images, tables=tables)
