"""The engine's conversation, read as what a small model can follow: questions, code, outputs, answers."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from hive_nb.engine.messages import Message, ToolCall

_NOTE = re.compile(r"(?:^|\n)\[(\w.* .*\.)\]$")
_COLUMN = re.compile(r"(?:^columns: |, )(?:'([^']+)'|(\w+)) \w")
_CODE_LINE = re.compile(r"^line \d+: ", re.MULTILINE)
_VARIABLE = re.compile(r"([^\W\d]\w*)(?:: | = )")


@dataclass(frozen=True, slots=True)
class Attempt:
    """One `python` call and its result."""

    code: str
    output: str
    notes: tuple[str, ...]
    """What the tool added in brackets, such as what was kept."""
    failed: bool
    drew: bool
    keeps: bool

    @property
    def traceback(self) -> str:
        """From the last of the code's own lines on. Empty if it was declined or out of time."""
        lines = list(_CODE_LINE.finditer(self.output)) if self.failed else []
        return self.output[lines[-1].start() :] if lines else ""


@dataclass(slots=True)
class Exchange:
    question: str
    context: str
    """The description of the variables."""
    briefing: str = ""
    """What came before that, such as memories."""
    attempts: list[Attempt] = field(default_factory=list)
    answer: str = ""

    @property
    def successes(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if not attempt.failed]


def exchanges(messages: Sequence[Message]) -> list[Exchange]:
    """The last is the one in hand. Other models' calls to other tools are left out."""
    found: list[Exchange] = []
    calls: dict[str, ToolCall] = {}  # A result read back from the store has only its call's id and name.
    for message in messages:
        if message.role == "user":
            briefing, heading, described = f"\n\n{message.context}".partition("\n\nVariables:\n")
            found.append(Exchange(message.text, heading.lstrip() + described, briefing.strip()))
        elif found and message.role == "assistant":
            found[-1].answer = "" if message.tool_calls else message.text
            calls = {call.id: call for call in message.tool_calls}
        elif found and message.call and message.call.name == "python":
            arguments = calls.get(message.call.id, message.call).arguments
            if isinstance(arguments, dict) and not arguments.get("in_kernel"):
                output, notes = _without_notes(message.text)
                code, keeps = str(arguments.get("code", "")), bool(arguments.get("keep"))
                found[-1].attempts.append(Attempt(code, output, notes, message.is_error, bool(message.images), keeps))
    return found


def _without_notes(text: str) -> tuple[str, tuple[str, ...]]:
    notes: list[str] = []
    while note := _NOTE.search(text):
        notes.insert(0, note[1])
        text = text[: note.start()]
    return "" if text == "(no output)" else text, tuple(notes)


def variables(context: str) -> dict[str, list[str]]:
    """The lines that describe each variable, in the workspace's order: the mentioned ones first."""
    found: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in context.splitlines()[1:]:
        starts = _VARIABLE.match(line)
        if line.startswith("Not described: "):
            found |= {name: [] for name in line.partition(": ")[2].split(", ") if name.isidentifier()}
        elif line.startswith("Imported: "):
            break
        elif starts and not (starts[1] in ("columns", "index") and len(lines) <= 2 and is_table(lines)):
            lines = found[starts[1]] = [line]
        else:
            lines.append(line)
    return found


def columns(description: list[str]) -> list[str]:
    listed = description[1] if description[1:] and description[1].startswith("columns: ") else ""
    return [quoted or plain for quoted, plain in _COLUMN.findall(listed)]


def first_row(description: list[str]) -> dict[str, str]:
    """By column, for a pandas frame. The cells of an index come first in the row, and are left out."""
    labels = columns(description) if description and ": DataFrame, " in description[0] else []
    cells = next(csv.reader(line for line in description[2:] if not line.startswith("index: ")), [])
    return dict(zip(labels, cells[-len(labels) :], strict=False))


def is_table(description: list[str]) -> bool:
    return bool(description and re.match(r"\w+: [\w ]+, (lazy|[\d,]+ rows?)\b", description[0]))


def is_code(description: list[str]) -> bool:
    return bool(description and re.match(r"\w+: (function|class)\b", description[0]))
