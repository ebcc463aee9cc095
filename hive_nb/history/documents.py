"""A session as Markdown. What users, models and data wrote stays text: no HTML, image or maths."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hive_nb.engine.messages import Message, ToolCall
from hive_nb.store.sessions import StoredTurn, as_message
from hive_nb.text import clip, one_line, printable
from hive_nb.views.markup import inert_markdown

MARKDOWN_START = "<!-- Exported by hive-nb -->"
_LONGEST_RESULT = 2_000


class Action(NamedTuple):
    agent: str
    call: ToolCall
    result: Message

    @property
    def code(self) -> str:
        """Its Python, if that is what it ran."""
        arguments = self.call.arguments
        return str(arguments.get("code", "")) if self.call.name == "python" and isinstance(arguments, dict) else ""


def actions(turn: StoredTurn) -> Iterator[Action]:
    """The lead's tool calls in order. After each that started a worker come that worker's own."""
    by_agent: dict[str, list[Action]] = {}
    calls: dict[tuple[str, str], ToolCall] = {}
    for row in turn.messages:
        agent, message = row["agent"], as_message(row)
        done = by_agent.setdefault(agent, [])
        calls |= {(agent, call.id): call for call in message.tool_calls}
        if message.call and (call := calls.get((agent, message.call.id))):
            done.append(Action(agent, call, message))
    lead = by_agent.pop(turn.run["role"], [])
    workers = iter(by_agent.values())
    for action in lead:
        yield action
        if action.call.name == "agent":
            yield from next(workers, ())
    for rest in workers:
        yield from rest


def title(name: str | None) -> str:
    return f"# {prose(one_line(name or 'Session'))}"


def question(number: int, turn: StoredTurn) -> str:
    briefing = next((row.get("context") for row in turn.lead_messages), None)
    quoted = "\n".join(f"> {line}".rstrip() for line in prose(turn.run["prompt"]).split("\n"))
    return f"## Question {number}\n\n{quoted}" + (f"\n\nHive added:\n\n{fenced(briefing)}" if briefing else "")


def answer(turn: StoredTurn) -> str:
    run = turn.run
    return prose(run["answer"] if run["status"] == "done" else f"**No answer ({run['status']}).** {run['error'] or ''}")


def prose(text: str) -> str:
    """A code block that is left open would swallow the rest of the page."""
    inert = inert_markdown(text)
    return inert + "\n```" * (len(re.findall(r"(?m)^```", inert)) % 2)


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}{language}\n{printable(text).strip(chr(10))}\n{fence}"


def markdown(name: str | None, turns: Sequence[StoredTurn]) -> str:
    blocks = [MARKDOWN_START, title(name)]
    for number, turn in enumerate(turns, 1):
        blocks.append(question(number, turn))
        for action in actions(turn):
            outcome = ", which failed" * action.result.is_error
            blocks.append(prose(one_line(f"*{action.agent} called {action.call.name}{outcome}:*")))
            arguments = json.dumps(action.call.arguments, ensure_ascii=False)
            blocks.append(fenced(action.code, "python") if action.code else fenced(clip(arguments, _LONGEST_RESULT)))
            blocks.append(fenced(clip(action.result.text, _LONGEST_RESULT)))
        blocks += [prose(one_line(f"### Answer ({turn.run['model'] or 'no model'})")), answer(turn)]
    return "\n\n".join(blocks) + "\n"
