"""The board as HTML. Its styles are inline, so a saved, untrusted notebook shows the same."""

from __future__ import annotations

from hive_nb.board import graph
from hive_nb.board.reports import STAGES, Summary, some
from hive_nb.board.task import Task
from hive_nb.text import counted, one_line
from hive_nb.views.html import NO_MATHS
from hive_nb.views.markup import COLOURS, MUTED, SMALL, bar, coloured, plain

_GREY = "#888888"
_EDGES = {"waiting": _GREY, "ready": COLOURS["active"], "working": COLOURS["warning"], "submitted": "#9c6ade"}
_EDGES |= {"blocked": COLOURS["error"], "finished": COLOURS["success"]}
_ALWAYS_SHOWN = ("ready", "working", "finished")
_CARD = (
    "margin:0 6px 5px 0;padding:3px 6px;background-color:rgba(128,128,128,0.1);overflow:hidden;overflow-wrap:anywhere"
)
_EMPTY = "The board has no tasks. Add one with %hive_board add TITLE, or bring beads' with %hive_board import FILE."


def page(summary: Summary) -> str:
    body = _heading(summary) + _columns(summary) if summary.counts.total() or summary.epics else _line(_EMPTY)
    return f'<div class="{NO_MATHS}" style="{SMALL};line-height:1.35;max-width:1200px">{body}</div>'


def _heading(summary: Summary) -> str:
    lines = [_progress(summary.counts["finished"], summary.counts.total(), f"<b>{summary.progress}</b>")]
    for epic, done, total in summary.epics:
        label = f"{plain(one_line(epic.title, 80))} {_muted(f'{epic.id} · {done} of {total}')}"
        lines.append(_progress(done, total, label))
    if more := summary.epic_count - len(summary.epics):
        lines.append(_line(f"and {counted(more, 'more epic')}"))
    if len(path := summary.critical_path) > 1:
        lines.append(f'<div style="margin-top:4px">◆ Critical path: {plain(graph.chain(path))}</div>')
    if pick := summary.free_pick:
        lines.append(_line(f"A free pick is open{f' under {pick.under}' if pick.under else ''}."))
    return f'<div style="margin-bottom:8px">{"".join(lines)}</div>'


def _columns(summary: Summary) -> str:
    stages = [stage for stage in STAGES if summary.counts[stage] or stage in _ALWAYS_SHOWN]
    critical = set(summary.critical_path) if len(summary.critical_path) > 1 else set()
    style = f"display:inline-block;vertical-align:top;width:{99.6 / len(stages):.1f}%;min-width:120px"
    columns = []
    for stage in stages:
        tasks, count = summary.stages[stage], summary.counts[stage]
        cards = "".join(_card(task, stage, summary.holders.get(task.id), task.id in critical) for task in tasks)
        more = _line(f"and {count - len(tasks):,} more") if count > len(tasks) else ""
        title = f'<div style="margin-bottom:4px"><b>{STAGES[stage]}</b> {_muted(f"{count:,}")}</div>'
        columns.append(f'<div class="hive-stage-{stage}" style="{style}">{title}{cards}{more}</div>')
    return "".join(columns)


def _card(task: Task, stage: str, holders: list[str] | None, is_critical: bool) -> str:
    urgency = coloured(f"P{task.priority}", "error" if task.priority == 0 and not task.is_finished else "")
    facts = [
        _muted(task.id),
        urgency,
        *([f'<b style="white-space:nowrap">{plain(task.assignee)}</b>'] if task.assignee else []),
    ]
    why = f"after {some(holders, 2)}" if holders else "put off" if stage == "waiting" else ""
    hint = plain(one_line(task.description or task.title, 400))
    return (
        f'<div title="{hint}" style="{_CARD};border-left:3px solid {_EDGES[stage]}">'
        f"<div>{'◆ ' * is_critical}{plain(one_line(task.title, 90))}</div>"
        f'<div style="font-size:11px">{" · ".join(facts)}{_line(why) if why else ""}</div></div>'
    )


def _progress(done: int, total: int, label: str) -> str:
    return f"<div>{bar(done / total if total else 0, 'success', width=90)} &nbsp;{label}</div>"


def _muted(text: str) -> str:
    return coloured(text, "")


def _line(text: str) -> str:
    return f'<div style="{MUTED}">{plain(text)}</div>'
