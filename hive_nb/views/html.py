"""A run as HTML. The live widget and the saved output are built from the same nodes."""

from __future__ import annotations

import base64
import json
import os
import re
from collections import defaultdict
from itertools import groupby
from typing import NamedTuple
from urllib.parse import quote

from hive_nb.engine.events import FileSent
from hive_nb.engine.messages import Image
from hive_nb.engine.tools import ToolResult
from hive_nb.engine.usage import dollars
from hive_nb.text import clip, counted, one_line
from hive_nb.views import markup
from hive_nb.views.markup import COLOURS, MUTED, SMALL, coloured, plain
from hive_nb.views.state import (
    ASKING_AGAIN,
    AgentItem,
    CallItem,
    FigureItem,
    FileItem,
    Item,
    NoteItem,
    RunState,
    TextItem,
    main_argument,
)

LONGEST_SHOWN = 4000
NO_MATHS = "tex2jax_ignore mathjax_ignore"
_UNDO_HINT = "%hive_undo reverses this."
_LINE = f"{SMALL};line-height:22px;white-space:nowrap"
_INDENTED = "margin:0 0 6px 4px;padding-left:12px;border-left:1px solid rgba(128,128,128,0.3)"
_SHRINKING = "overflow:hidden;text-overflow:ellipsis"
_MOST_ROWS_UNFOLDED = 12
_ROOM_FOR_WORKERS = 100_000
_SHARE_WORTH_SAVING = 0.1
_IMPORTS = re.compile(r"\A(?:(?:import|from) .*\n+)+")
_MARKS = {
    "running": ("●", "active"),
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
    is_open: bool = False


def node(item: Item, state: RunState) -> Node:
    def under(agent: str | None) -> str | None:
        return None if agent is None or state.agents[agent].is_lead else agent

    room = _ROOM_FOR_WORKERS // max(1, len(state.agents))
    longest = min(LONGEST_SHOWN, room)
    match item:
        case AgentItem(is_lead=True):
            row = f'<div style="{_LINE}"><span style="margin-left:1.06em"></span>{_agent_row(item, state)}</div>'
            return Node(None, None, row if len(state.agents) > 1 else "")
        case AgentItem():
            error = f"<br>{coloured(item.error, _MARKS[item.status][1])}" if item.error else ""
            task = f'<div style="{SMALL}">{coloured(clip(item.task, longest), "info")}{error}</div>'
            is_open = _is_small_model(item) or (item.status == "done" and _has_no_answer(state))
            return Node(None, _agent_row(item, state), task, is_open)
        case TextItem(kind="reasoning"):
            thoughts = f'<div style="{SMALL};{MUTED};white-space:pre-wrap">{plain(clip(item.text, longest))}</div>'
            return Node(under(item.agent), coloured("Reasoning", "info"), thoughts)
        case TextItem():
            worker = under(item.agent)
            return Node(worker, None, markup.markdown(clip(item.text, room) if worker else item.text))
        case CallItem():
            is_open = item.call.name == "python" and _is_small_model(state.agents[item.agent])
            return Node(under(item.agent), _call_row(item), _call_body(item), is_open)
        case NoteItem():
            return Node(under(item.agent), *_note(item))
        case FileItem():
            return Node(None, None, _file_link(item.sent))
        case FigureItem():
            return Node(None, None, figure(item.image))


def steps(state: RunState, *, with_figures: bool) -> str:
    """Everything above the footer: static, and readable with no kernel, script or style sheet."""
    drawn: dict[str | None, list[tuple[Item, str]]] = defaultdict(list)
    # Last first, so that a worker's contents are ready before the worker.
    for item in reversed(state.kept_items()):
        if with_figures or not isinstance(item, FigureItem):
            inside, summary, body, is_open = node(item, state)
            if isinstance(item, AgentItem):
                body += "".join(part for _, part in reversed(drawn[item.id]))
            drawn[inside].append((item, body if summary is None else _folded(summary, body, is_open)))
    parts = []
    for is_team, group in groupby(reversed(drawn[None]), lambda entry: isinstance(entry[0], AgentItem)):
        entries = list(group)
        rows = "".join(part for _, part in entries)
        team = [agent for agent, _ in entries if isinstance(agent, AgentItem) and not agent.is_lead]
        is_large = is_team and len(team) > _MOST_ROWS_UNFOLDED
        parts.append(_folded(_team_row(team), rows, _has_no_answer(state)) if is_large else rows)
    return "".join(parts)


def footer(state: RunState) -> str:
    parts = []
    if items := state.items_done:
        level = "warning" if items.failed else "success" if items.done == items.total else "active"
        parts.append(_progress(items.done / max(1, items.total), level, state.items_line()))
    if progress := state.progress:
        amounts = f"{progress.label}: {progress.done / 1e6:,.0f} of {progress.total / 1e6:,.0f} MB"
        parts.append(_progress(progress.done / progress.total, "active", amounts))
    facts, share = state.footer(), state.share_spent
    line = coloured(" · ".join(fact for fact in facts if fact != ASKING_AGAIN), "info")
    if share is not None and (share >= _SHARE_WORTH_SAVING or not state.result):
        meter = markup.bar(share, "warning" if share >= 0.8 else "active", width=48)
        spent = coloured(f"{share:.0%} of {dollars(state.budget)}", "info")
        line += f' <span style="white-space:nowrap;margin-left:8px">{meter} {spent}</span>'
    if state.result and state.result.replayed_calls:
        line += " " + _slot("afresh", f"· {ASKING_AGAIN}")
    return "".join([*parts, _changes(state), f'<div style="{SMALL};margin-top:4px">{line}</div>'])


def page(state: RunState) -> str:
    return framed(steps(state, with_figures=True) + footer(state))


def framed(content: str, run_id: str = "") -> str:
    return f'<div class="hive-run hive-run-{run_id} {NO_MATHS}" style="max-width:960px;width:100%">{content}</div>'


def as_undone(saved: str) -> str:
    return saved.replace(_slot("undo", _UNDO_HINT), "Undone.")


def figure(image: Image) -> str:
    address = f"data:{plain(image.media_type)};base64,{base64.b64encode(image.data).decode()}"
    return f'<div><img alt="A figure from this run" src="{address}"></div>'


def _has_no_answer(state: RunState) -> bool:
    """Then what its workers found is all there is to read."""
    return bool(state.result and not state.result.success)


def _is_small_model(agent: AgentItem) -> bool:
    """Its code may run and still be wrong, and only a reader can tell."""
    return agent.model.startswith("local:")


def _folded(summary: str, body: str, is_open: bool = False) -> str:
    return (
        f'<details{" open" * is_open}><summary style="{_LINE};cursor:pointer">{summary}</summary>'
        f'<div style="{_INDENTED}">{body}</div></details>'
    )


def _row(status: str, name: str, about: str, ending: str) -> str:
    """One line at any width: the middle gives way."""
    return (
        f'<span class="hive-row" style="display:inline-flex;width:95%;gap:6px;align-items:baseline">'
        f'{coloured(*_MARKS[status])} <b>{plain(name)}</b> <span style="flex:1;width:0;{_SHRINKING}">{about}</span> '
        f"{ending}</span>"
    )


def _agent_row(agent: AgentItem, state: RunState) -> str:
    facts = [agent.activity or (agent.status if agent.status not in ("done", "running") else "")]
    if agent.usage.total:
        facts.append(dollars(agent.cost.total) if agent.cost.total else counted(agent.usage.total, "token"))
    start = agent.started - state.started
    if agent.duration is not None:
        facts.append(f"{agent.duration:.1f} s")
    end, whole = state.seconds if agent.duration is None else start + agent.duration, state.seconds or 1
    to = "var(--hive-now)" if agent.duration is None else f"{end:.2f}"
    live = "" if state.result else f";--from:{start:.2f};--to:{to}"
    span = markup.bar((end - start) / whole, _MARKS[agent.status][1], width=96, start=start / whole, more=live)
    name, task = (agent.role, "") if agent.is_lead else (agent.label, one_line(agent.task, 120))
    return _row(agent.status, name, plain(task), f"{coloured(' · '.join(filter(None, facts)), 'info')} {span}")


def _team_row(team: list[AgentItem]) -> str:
    statuses = [agent.status for agent in team]
    tally = ", ".join(f"{statuses.count(status):,} {status}" for status in _MARKS if status in statuses)
    worst = next(status for status in ("failed", "capped", "stopped", "running", "done") if status in statuses)
    return _row(worst, counted(len(team), "worker"), coloured(tally, "info"), "")


def _call_row(item: CallItem) -> str:
    status = "running" if item.result is None else "failed" if item.result.is_error else "done"
    took = coloured(f"{item.duration:.1f} s", "info") if item.duration >= 0.1 else ""
    main = main_argument(item.call)[:LONGEST_SHOWN]
    gist = _IMPORTS.sub("", main) if item.call.name == "python" else main
    return _row(status, one_line(item.call.name, 32), coloured(one_line(gist or main, 120), "info"), took)


def _call_body(item: CallItem) -> str:
    call, main = item.call, main_argument(item.call)
    rest = {} if isinstance(call.arguments, str) else {k: v for k, v in call.arguments.items() if v is not main}
    options = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in rest.items())
    return (
        (markup.block(clip(main, LONGEST_SHOWN), call.name) if main else "")
        + (f'<div style="{MUTED}">{markup.output(clip(options, LONGEST_SHOWN))}</div>' if options else "")
        + (_result(item.result) if item.result else "")
    )


def _result(result: ToolResult) -> str:
    def printed(text: str) -> str:
        return markup.output(clip(text.strip("\n"), LONGEST_SHOWN)) if text.strip() else ""

    parts, rest = [], result.text
    for table in result.tables:
        if table.text and table.text in rest:
            before, _, rest = rest.partition(table.text)
            parts += [printed(before), markup.table(table)]
    shown = "".join([*parts, printed(rest)])
    return f'<div style="background:rgba(229,72,77,0.12)">{shown}</div>' if result.is_error else shown


def _note(note: NoteItem) -> tuple[str | None, str]:
    heading, _, listed = note.text.partition(" from memory: ")
    if listed and heading.startswith("Recalled "):
        return coloured(f"{heading} from memory", "info"), f'<div style="{SMALL}">{plain(listed)}</div>'
    return None, f'<div style="{SMALL};margin:2px 0">{coloured(note.text, note.level)}</div>'


def _file_link(sent: FileSent) -> str:
    address = quote(os.path.relpath(sent.path).replace(os.sep, "/"), errors="replace")
    return f'<div><a href="{address}" target="_blank">{plain(sent.path.name)}</a> {plain(sent.description)}</div>'


def _progress(share: float, level: str, label: str) -> str:
    return f'<div style="{SMALL};margin-top:4px">{markup.bar(share, level, width=200)}&ensp;{plain(label)}</div>'


def _changes(state: RunState) -> str:
    if not (result := state.result) or not (lines := state.consequences()):
        return ""
    rows = [f"<b>{plain(name)}</b>: {plain(summary)}" for name, summary in result.changes.items()]
    rows += [coloured(line, "warning") for line in lines[len(rows) :]]
    if result.changes:
        insert = _slot("insert", "%hive_code inserts the code as a cell.") if result.code else ""
        rows.append(f"{_slot('undo', _UNDO_HINT)} {insert}")
    style = f"{SMALL};margin:8px 0;padding:2px 10px;border-left:3px solid {COLOURS['active']}"
    return f'<div style="{style}">{"<br>".join(rows)}</div>'


def _slot(action: str, hint: str) -> str:
    """While the kernel lives, the page puts a button in the hint's place."""
    return f'<span class="hive-slot hive-{action}">{coloured(hint, "info")}</span>'
