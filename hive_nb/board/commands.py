"""The commands of `%hive_board` and `hive-nb board`. Each of those reads its own line and shows the outcome."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hive_nb.board import files, reports
from hive_nb.board.board import DEFAULT_LEASE, Board
from hive_nb.board.task import Event, Task
from hive_nb.errors import HiveError
from hive_nb.text import counted, did_you_mean

_FIELDS = (
    "[--type TYPE] [--priority 0-4] [--parent ID] [--description TEXT] [--design TEXT] [--acceptance TEXT] "
    "[--notes TEXT] [--labels A,B] [--estimate MINUTES] [--due TIME] [--defer TIME]"
)
_FIELD_NAMES = {"acceptance": "acceptance_criteria", "estimate": "estimated_minutes"}
_FIELD_NAMES |= {"due": "due_at", "defer": "defer_until"}
_CLEARABLE = ("parent", "assignee", "labels", "estimate", "due", "defer")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
READY_LIMIT = 100  # As in beads.


@dataclass(frozen=True)
class Outcome:
    """`text` is for a person. At most one of the others is set, for a program."""

    text: str = ""
    tasks: list[Task] | None = None
    events: list[Event] | None = None
    task: Task | None = None
    data: Any = None
    failed: bool = False

    def as_json(self, board: Board) -> Any:
        if self.tasks is not None:
            return files.as_beads_lists(board, self.tasks)
        if self.events is not None:
            return [event._asdict() | {"at": event.at.isoformat()} for event in self.events]
        return self.task.issue if self.task else self.data


@dataclass(frozen=True)
class Command:
    name: str
    usage: str
    """Its words, of which only the last may hold spaces, then its options."""
    handler: Callable[..., Outcome]

    @property
    def words(self) -> list[str]:
        return self.usage.partition("[--")[0].split()

    @property
    def options(self) -> dict[str, str]:
        """What follows each, which is nothing for a switch."""
        return dict(re.findall(r"\[--([\w-]+) ?([^]]*)]", self.usage))

    def run(self, board: Board, words: list[str], options: dict[str, Any]) -> Outcome:
        if not sum("[" not in word for word in self.words) <= len(words) <= len(self.words):
            raise HiveError(f"Write it as: {self.name} {self.usage}".strip())
        for name, value in options.items():
            if name in _CLEARABLE and value == "none":
                options[name] = None
            elif self.options[name] in ("N", "MINUTES"):
                if not re.fullmatch("[0-9]{1,9}", value):
                    raise HiveError(f"--{name} needs a whole number, not {value!r}.")
                options[name] = int(value)
        return self.handler(board, *words, **{_FIELD_NAMES.get(name, name): value for name, value in options.items()})


COMMANDS: dict[str, Command] = {}


def command_named(name: str) -> Command:
    name = {"create": "add", "status": "overview"}.get(name, name)
    if name not in COMMANDS:
        raise HiveError(f"There is no command {name!r}.{did_you_mean(name, COMMANDS)} `help` lists them.")
    return COMMANDS[name]


def manual() -> str:
    return "\n".join(f"  {each.name} {each.usage}\n      {each.handler.__doc__}" for each in COMMANDS.values())


def _command(name: str, usage: str = "") -> Callable[[Callable[..., Outcome]], None]:
    return lambda handler: COMMANDS.update({name: Command(name, usage, handler)})


def _changed(board: Board, id: str, verb: str) -> Outcome:
    task = board.get(id)
    return Outcome(f"{verb} {reports.listing([task])}", task=task)


def _lease(text: str | None) -> float | None:
    if text is None or text == "none":
        return None if text else DEFAULT_LEASE
    if not (found := re.fullmatch(r"(\d*\.?\d+)([smhd]?)", text.lower())):
        raise HiveError(f"--lease needs a duration such as 90s, 30m or 2h, or none, not {text!r}.")
    return float(found[1]) * _SECONDS[found[2]]


def _held(board: Board, id: str, verb: str) -> Outcome:
    task = board.get(id)
    until = f" until {task.lease_until.astimezone():%Y-%m-%d %H:%M:%S}" if task.lease_until else ""
    return Outcome(f"{verb} {reports.headline(task)}{until}", task=task)


@_command("overview", "[EPIC]")
def _overview(board: Board, epic: str | None = None) -> Outcome:
    """Progress, the critical path, and who has what."""
    summary = reports.summarise(board, epic)
    return Outcome(reports.in_words(summary), data=summary.as_json())


@_command("list", "[TEXT] [--status STATUS] [--assignee NAME] [--label LABEL] [--under ID] [--unfinished] [--limit N]")
def _list(board: Board, text: str = "", **filters: Any) -> Outcome:
    """Every task, or those that mention the text."""
    return Outcome(tasks=board.tasks(text=text, **filters))


@_command("ready", "[--under ID] [--limit N]")
def _ready(board: Board, under: str | None = None, limit: int = READY_LIMIT) -> Outcome:
    """What can be started now, most urgent first: the first 100, or all with --limit 0."""
    tasks = board.ready_tasks(under=under, limit=limit and limit + 1)
    more = f"These are the first {limit:,}. For all of them: --limit 0" if 0 < limit < len(tasks) else ""
    return Outcome(more, tasks=tasks[: limit or None])


@_command("path", "[EPIC]")
def _path(board: Board, epic: str | None = None) -> Outcome:
    """The critical path: the longest chain of unfinished work."""
    return Outcome(tasks=board.critical_tasks(under=epic))


@_command("show", "ID")
def _show(board: Board, id: str) -> Outcome:
    """One task, with its links and comments."""
    return Outcome(reports.details(board, id), task=board.get(id))


@_command("history", "[ID] [--limit N]")
def _history(board: Board, id: str | None = None, limit: int = 0) -> Outcome:
    """Who changed what."""
    return Outcome(events=board.events(id, limit=limit))


@_command("health")
def _health(board: Board) -> Outcome:
    """What needs attention: stale, blocked and unverified work."""
    findings = reports.health(board)
    return Outcome("\n".join(findings) or "Nothing needs attention.", data=findings)


@_command("add", f"TITLE [--after ID,ID] {_FIELDS} [--again]")
def _add(board: Board, title: str, again: bool = False, **fields: Any) -> Outcome:
    """A new task. If an unfinished one has that title and parent, only with --again."""
    id, is_new = board.ensure(title, again=again, **fields)
    return _changed(board, id, "Added" if is_new else "Already there, and left as it is (--again adds another):")


@_command("update", f"ID [--title TEXT] [--status STATUS] [--assignee NAME] [--after ID,ID] {_FIELDS}")
def _update(board: Board, id: str, **fields: Any) -> Outcome:
    """Change its fields. `none` clears a parent, assignee, estimate, time or the labels."""
    if not fields:
        raise HiveError("Give an option that says what to change, such as --priority 1.")
    board.update(id := board.get(id).id, **fields)
    return _changed(board, id, "Updated")


@_command("depend", "ID ON [--type TYPE]")
def _depend(board: Board, id: str, on: str, type: str = "blocks") -> Outcome:
    """The first task waits for the second, or with --type is linked to it in another way."""
    board.depend(id, on, type)
    return _changed(board, id, "Linked")


@_command("undepend", "ID ON")
def _undepend(board: Board, id: str, on: str) -> Outcome:
    """Remove that link."""
    board.undepend(id, on)
    return _changed(board, id, "Unlinked")


@_command("report", "TITLE [--source ID] [--description TEXT]")
def _report(board: Board, title: str, **details: str) -> Outcome:
    """File a discovery, linked to the task on which it was made."""
    return _changed(board, board.report(title, **details), "Reported")


@_command("assign", "ID NAME")
def _assign(board: Board, id: str, name: str) -> Outcome:
    """Give it to someone, or to `none`."""
    board.assign(id, None if name == "none" else name)
    return _changed(board, id, "Assigned")


@_command("claim", "[ID] [--lease 1h]")
def _claim(board: Board, id: str | None = None, lease: str | None = None) -> Outcome:
    """Take that task, else your own, else the next ready one. It comes back when the lease runs out."""
    if task := board.claim(id, lease=_lease(lease)):
        return _held(board, task.id, "Claimed")
    return Outcome(f"There is nothing for {board.actor} to claim.", failed=True)


@_command("renew", "ID [--lease 1h]")
def _renew(board: Board, id: str, lease: str | None = None) -> Outcome:
    """Keep holding it."""
    board.renew(id, lease=_lease(lease))
    return _held(board, id, "Holding")


def _with_text(name: str, usage: str, verb: str, purpose: str) -> None:
    def handler(board: Board, id: str, text: str = "") -> Outcome:
        getattr(board, name.replace("-", "_"))(id, text)
        return _changed(board, id, verb)

    handler.__doc__ = purpose
    _command(name, usage)(handler)


_with_text("comment", "ID TEXT", "Commented on", "Add a comment.")
_with_text("release", "ID [REASON]", "Released", "Give it up: open and unassigned again.")
_with_text("block", "ID REASON", "Blocked", "Take it out of the queue until it is assigned or reopened.")
_with_text("submit", "ID EVIDENCE", "Submitted", "Say that the task you hold is done. It then awaits verification.")
_with_text("verify", "ID [REASON]", "Closed", "Close it.")
_with_text("close", "ID [REASON]", "Closed", "The same as verify.")
_with_text("send-back", "ID REASON", "Sent back", "Open and unassigned again, even if it was closed.")


@_command("free-pick", "open|close [EPIC]")
def _free_pick(board: Board, action: str, epic: str | None = None) -> Outcome:
    """Let bees take ready work themselves, or stop that."""
    if action == "open":
        board.open_free_pick(epic)
    elif action == "close":
        board.close_free_pick()
    else:
        raise HiveError("Write it as: free-pick open|close [EPIC]")
    return Outcome(f"The free pick is {'open' if action == 'open' else 'closed'}.", data={"open": action == "open"})


@_command("delete", "ID")
def _delete(board: Board, id: str) -> Outcome:
    """Remove it, and the links to it."""
    board.delete((task := board.get(id)).id)
    return Outcome(f"Deleted {reports.headline(task)}", data={"deleted": task.id})


@_command("import", "FILE")
def _import(board: Board, file: str) -> Outcome:
    """Beads JSONL, as `bd export` writes it."""
    imported = board.import_file(file)
    return Outcome(str(imported), data=imported._asdict())


@_command("export", "[FILE]")
def _export(board: Board, file: str = "-") -> Outcome:
    """Beads JSONL, for `bd import`. With no file it is printed."""
    if file == "-":
        tasks, others = files.lines(board)
        return Outcome(data="".join(f"{line}\n" for line in tasks + others))
    count = board.export(file)
    return Outcome(f"Exported {counted(count, 'task')} to {file}.", data={"exported": count})
