"""A run as HTML. The live widget and the saved output are built from the same nodes."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from typing import NamedTuple
from urllib.parse import quote

from hive_nb.engine.events import FileSent
from hive_nb.engine.usage import dollars
from hive_nb.text import clip, counted, one_line
from hive_nb.views.markup import MUTED, block, coloured, markdown, plain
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

LONGEST_SHOWN = 4000
SMALL = "font-size:12px"
INDENTED = "margin:2px 0 6px 4px;padding-left:12px;border-left:2px solid rgba(128,128,128,0.25)"
NO_MATHS = "tex2jax_ignore mathjax_ignore"
_MARKS = {
    "running": ("●", "info"),
    "done": ("✓", "success"),
    "failed": ("✗", "error"),
    "stopped": ("■", "warning"),
    "capped": ("■", "warning"),
}


class Node(NamedTuple):
    inside: str | None
    """The worker that it belongs under, or None at the top."""
    summary: str | None
    """With one, the body is folded under it."""
    body: str


def node(item: Item, state: RunState) -> Node:
    def under(agent: str | None) -> str | None:
        return None if agent is None or state.agents[agent].is_lead else agent

    match item:
        case AgentItem(is_lead=True):
            has_team = len(state.agents) > 1
            return Node(None, None, f'<div style="{SMALL}">{_agent_line(item)}</div>' if has_team else "")
        case AgentItem():
            error = f"<div>{coloured(item.error, _MARKS[item.status][1])}</div>" if item.error else ""
            task = plain(clip(item.task, LONGEST_SHOWN))
            return Node(None, _agent_line(item), f'<div style="{SMALL};{MUTED}">{task}{error}</div>')
        case TextItem(kind="reasoning"):
            return Node(under(item.agent), coloured("Reasoning", "info"), block(clip(item.text, LONGEST_SHOWN)))
        case TextItem():
            return Node(under(item.agent), None, f'<div style="margin-top:6px">{markdown(item.text)}</div>')
        case CallItem():
            return Node(under(item.agent), *_call(item))
        case NoteItem():
            return Node(under(item.agent), None, f'<div style="{SMALL}">{coloured(item.text, item.level)}</div>')
        case FileItem():
            return Node(None, None, _file_link(item.sent))


def footer(state: RunState) -> str:
    parts = []
    if items := state.items_done:
        bar = "" if state.result else f'<progress value="{items.done}" max="{items.total}"></progress> '
        parts.append(f"<div>{bar}{state.items_line()}</div>")
    parts += [f'<div style="{SMALL}">{plain(line)}</div>' for line in state.consequences()]
    if state.result and state.result.changes:
        ways = "%hive_undo reverses this." + (" %hive_code inserts the code as a cell." if state.result.code else "")
        parts.append(f'<div style="{SMALL};{MUTED}">{ways}</div>')
    if progress := state.progress:
        amounts = f"{progress.done / 1e6:,.0f} of {progress.total / 1e6:,.0f} MB"
        bar = f'<progress value="{progress.done}" max="{progress.total}"></progress>'
        parts.append(f'<div style="{SMALL}">{plain(progress.label)} {bar} {amounts}</div>')
    return "".join([*parts, f'<div style="{SMALL};{MUTED}">{plain(" · ".join(state.footer()))}</div>'])


def page(state: RunState, extra: str = "") -> str:
    """Static, and readable with no kernel, script or style sheet."""
    drawn: dict[str | None, list[str]] = defaultdict(list)
    # Last first, so that a worker's contents are ready before the worker.
    for item in reversed(state.items):
        inside, summary, body = node(item, state)
        if isinstance(item, AgentItem):
            body += "".join(reversed(drawn[item.id]))
        if summary is not None:
            # A run that ended early has no answer, so what its workers found is shown open.
            is_open = (
                isinstance(item, AgentItem) and item.status == "done" and not (state.result and state.result.success)
            )
            body = (
                f'<details{" open" * is_open}><summary style="{SMALL}">{summary}</summary>'
                f'<div style="{INDENTED}">{body}</div></details>'
            )
        drawn[inside].append(body)
    return f'<div class="hive-run {NO_MATHS}">{"".join(reversed(drawn[None]))}{extra}{footer(state)}</div>'


def _agent_line(agent: AgentItem) -> str:
    facts = [agent.activity or agent.status, counted(agent.usage.total, "token"), dollars(agent.cost.total)]
    if agent.duration is not None:
        facts.append(f"{agent.duration:.1f} s")
    name = agent.role if agent.is_lead else f"{agent.id} {agent.role}"
    task = "" if agent.is_lead else plain(one_line(agent.task, 70))
    return f"{coloured(*_MARKS[agent.status])} <b>{plain(name)}</b> {task} {coloured('· ' + ' · '.join(facts), 'info')}"


def _call(item: CallItem) -> tuple[str, str]:
    call, result, main = item.call, item.result, main_argument(item.call)
    status = "running" if result is None else "failed" if result.is_error else "done"
    took = coloured(f"· {item.duration:.1f} s", "info") if item.duration >= 0.1 else ""
    name, start = plain(one_line(call.name, 64)), coloured(one_line(main, 80), "info")
    summary = f"{coloured(*_MARKS[status])} <b>{name}</b> {start} {took}"
    rest = {} if isinstance(call.arguments, str) else {k: v for k, v in call.arguments.items() if v is not main}
    pieces = [main, json.dumps(rest, ensure_ascii=False) if rest else "", result.text if result else ""]
    return summary, "".join(block(clip(piece, LONGEST_SHOWN)) for piece in pieces if piece)


def _file_link(sent: FileSent) -> str:
    address = quote(os.path.relpath(sent.path).replace(os.sep, "/"), errors="replace")
    return f'<div><a href="{address}" target="_blank">{plain(sent.path.name)}</a> {plain(sent.description)}</div>'
