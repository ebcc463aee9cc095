"""`ask_user` and `send_message`: talking to the user while the run goes on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hive_nb.engine.approvals import Approval, Question
from hive_nb.engine.calling import called
from hive_nb.engine.events import Level
from hive_nb.engine.tools import Tool, ToolError, parameters
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

Channels = Mapping[str, Callable[[str], Any]]


async def _ask_user(agent: Agent, question: str, options: Sequence[str] = ()) -> str:
    redact = agent.run.redact
    asked = Question(clip(redact(question), 4000), tuple(one_line(redact(option)) for option in options[:12]))
    answer = await agent.run.approvals.ask(asked)
    if answer is None:
        agent.notice(f"Nobody could be asked: {asked.text}", "warning")
        raise ToolError("Nobody is there to answer. Go on only if an assumption is safe, and state it.")
    return answer or "The user gave no answer."


ASK_USER = Tool(
    "ask_user",
    "Ask the user, only when the answer changes the result and the data cannot tell you.",
    parameters({"question": {"type": "string"}}, {"options": {"type": "array", "items": {"type": "string"}}}),
    _ask_user,
    read_only=True,
    self_timed=True,
)


def message_tool(channels: Channels) -> Tool:
    async def send_message(agent: Agent, message: str, type: Level = "info", channel: str = "") -> str:
        text = clip(agent.run.redact(message), 4000)
        if not channel:
            agent.notice(text, type)
            return "Shown to the user."
        await agent.run.approvals.require(Approval(f"channel:{channel}", f"send a message to {channel}", text))
        agent.run.host.note_irreversible("send_message")
        await called(channels[channel], text)
        agent.notice(f"Sent to {channel}: {text}", type)
        return f"Sent to {channel}."

    optional: dict[str, Any] = {"type": {"type": "string", "enum": ["info", "success", "warning", "error"]}}
    if channels:
        optional["channel"] = {"type": "string", "enum": list(channels), "description": "Send it there instead"}
    return Tool(
        "send_message",
        "Show the user a short note during a long task. Not for the answer.",
        parameters({"message": {"type": "string"}}, optional),
        send_message,
        read_only=True,
        write_parameters=frozenset({"channel"}),
    )
