"""`ask_user` and `send_message`: talking to the user while the run goes on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hive_nb.engine.approvals import Question
from hive_nb.engine.events import Level
from hive_nb.engine.tools import Tool, ToolError, parameters
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent


async def _ask_user(agent: Agent, question: str, options: Sequence[str] = ()) -> str:
    redact = agent.run.redact
    asked = Question(clip(redact(question), 4000), tuple(one_line(redact(option)) for option in options[:12]))
    answer = await agent.run.approvals.ask(asked)
    if answer is None:
        agent.notice(f"Nobody could be asked: {asked.text}", "warning")
        raise ToolError("Nobody is there to answer. Go on only if an assumption is safe, and state it.")
    return answer or "The user gave no answer."


async def _send_message(agent: Agent, message: str, type: Level = "info") -> str:
    agent.notice(clip(message, 4000), type)
    return "Shown to the user."


ASK_USER = Tool(
    "ask_user",
    "Ask the user, only when the answer changes the result and the data cannot tell you.",
    parameters({"question": {"type": "string"}}, {"options": {"type": "array", "items": {"type": "string"}}}),
    _ask_user,
    read_only=True,
    self_timed=True,
)
SEND_MESSAGE = Tool(
    "send_message",
    "Show the user a short note during a long task. Not for the answer.",
    parameters(
        {"message": {"type": "string"}},
        {"type": {"type": "string", "enum": ["info", "success", "warning", "error"]}},
    ),
    _send_message,
    read_only=True,
)
