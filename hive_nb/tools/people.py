"""`ask_user`, `send_message` and channels: talking to people while the run goes on."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from anyio import to_thread

from hive_nb.engine.approvals import Approval, Question
from hive_nb.engine.calling import called
from hive_nb.engine.events import Level
from hive_nb.engine.tools import Tool, ToolError, ToolResult, parameters
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from pathlib import Path

    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent

LARGEST_FILE = 20_000_000


class Channel(NamedTuple):
    send: Callable[[str], Any]
    send_file: Callable[[str, bytes], Any] | None = None
    """Takes the file's name and content."""


Channels = Mapping[str, Channel]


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
    repeatable=True,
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
        await called(channels[channel].send, text)
        agent.notice(f"Sent to {channel}: {text}", type)
        return f"Sent to {channel}."

    optional: dict[str, Any] = {"type": {"type": "string", "enum": ["info", "success", "warning", "error"]}}
    if channels:
        optional["channel"] = _channel_parameter(channels)
    return Tool(
        "send_message",
        "Show the user a short note during a long task. Not for the answer.",
        parameters({"message": {"type": "string"}}, optional),
        send_message,
        read_only=True,
        write_parameters=frozenset({"channel"}),
    )


def reaching_channels(show_file: Tool, configuration: Configuration, channels: Channels) -> Tool:
    """`send_file`, with a `channel` parameter if any channel takes files."""
    uploads = {name: channel.send_file for name, channel in channels.items() if channel.send_file}
    if not uploads:
        return show_file

    async def send_file(agent: Agent, path: str, description: str = "", channel: str = "") -> ToolResult | str:
        if not channel:
            return await show_file.handler(agent, path=path, description=description)
        from hive_nb.workspace.files import ProjectFiles

        files, note = ProjectFiles(configuration), clip(agent.run.redact(description), 4000)
        real = files.resolve(path)
        # Read first, so that what leaves is the file as it was when the user was asked.
        content = await to_thread.run_sync(outgoing_content, real, agent.run.redact)
        what = f"the file {files.name(real)} ({len(content):,} bytes) to {channel}"
        await agent.run.approvals.require(Approval(f"channel-file:{channel}", f"send {what}", note))
        agent.run.host.note_irreversible("send_file")
        await called(uploads[channel], real.name, content)
        if note:
            await called(channels[channel].send, note)
        agent.notice(f"Sent {what}.")
        return f"Sent {what}."

    properties = show_file.parameters["properties"] | {"channel": _channel_parameter(uploads)}
    return replace(show_file, handler=send_file, parameters=show_file.parameters | {"properties": properties})


def outgoing_content(path: Path, redact: Callable[[str], str]) -> bytes:
    """A file that is about to leave the machine."""
    from hive_nb.workspace.files import read_start

    try:
        content, more = read_start(path, LARGEST_FILE)
    except OSError as error:
        raise ToolError(f"Cannot use {path.name}: {error.strerror}.") from None
    if more or not content:
        raise ToolError(f"{path.name} was not sent: a channel takes files of 1 byte to {LARGEST_FILE // 10**6} MB.")
    if redact(text := content.decode(errors="replace")) != text:
        raise ToolError(f"{path.name} was not sent: it holds a key or password.")
    return content


def _channel_parameter(names: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "string", "enum": list(names), "description": "Send it there instead"}
