"""The roots `fs`, `git` and `web`. Each call is a run of one of the agents' own tools, so their rules apply."""

from __future__ import annotations

import asyncio
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from anyio import to_thread

from hive_nb.engine.events import Asked, Event, Notice, ToolFinished
from hive_nb.engine.tools import ToolResult
from hive_nb.errors import HiveError
from hive_nb.server.commands import COUNT, FLAG, TEXT, TEXTS, Commands
from hive_nb.server.following import follow
from hive_nb.server.mcp.client import Client

FS, GIT, WEB = Commands(), Commands(), Commands()


async def call(client: Client, tool: str, arguments: dict[str, Any]) -> ToolResult:
    starting = asyncio.ensure_future(to_thread.run_sync(client.hive.call_tool, tool, arguments))
    try:
        job = await asyncio.shield(starting)
    except asyncio.CancelledError:
        starting.add_done_callback(lambda done: None if done.cancelled() or done.exception() else done.result().stop())
        raise
    outcome, warnings, asking = ToolResult(""), [], []

    async def relay(asked: Asked) -> None:
        answer = None
        try:
            answer = await client.ask(asked.about)
        finally:
            job.answer(asked.id, answer)

    def on_event(event: Event) -> None:
        nonlocal outcome
        client.events.add("tools", event)
        if isinstance(event, ToolFinished):
            outcome = event.result
        elif isinstance(event, Notice) and event.agent:
            warnings.append(f"[{event.text}]")
        elif isinstance(event, Asked):
            asking.append(asyncio.create_task(relay(event)))

    try:
        await follow(job, on_event)
    finally:
        for task in asking:
            task.cancel()
    if job.result.error:
        raise HiveError(job.result.error)
    return replace(outcome, text="\n".join([outcome.text, *warnings]))


def _offer(root: Commands, name: str, tool: str, description: str, required: dict[str, Any], **optional: Any) -> None:
    async def handler(client: Client, **arguments: Any) -> ToolResult:
        return await call(client, tool, arguments)

    handler.__doc__ = description
    root.add(name, required, read_only=tool not in ("write_file", "edit_file"), **optional)(handler)


_PATH, _PATTERN = {"path": TEXT}, {"pattern": TEXT}
_FINDING: dict[str, Any] = {"path": TEXT, "include_ignored": FLAG, "limit": COUNT}
_offer(
    FS, "read", "read_file", "Text, a notebook, an image or a table.", _PATH, offset=COUNT, limit=COUNT, encoding=TEXT
)
_offer(FS, "write", "write_file", "Create or replace a text file.", _PATH | {"content": TEXT})
_offer(FS, "edit", "edit_file", "Replace text.", _PATH | {"old_text": TEXT, "new_text": TEXT}, replace_all=FLAG)
_offer(FS, "glob", "glob", "Files that match a pattern such as **/*.csv.", _PATTERN, **_FINDING)
_offer(FS, "grep", "grep", "Lines that match a Python regex.", _PATTERN, glob=TEXT, ignore_case=FLAG, **_FINDING)
_offer(WEB, "fetch", "web_fetch", "A public page as text.", {"url": TEXT}, offset=COUNT)
_offer(WEB, "search", "web_search", "Titles, addresses and snippets. Needs a search key.", {"query": TEXT}, count=COUNT)


async def _git(client: Client, *arguments: str, changes: bool = False) -> ToolResult:
    """Through `bash`, even to read: a repository's configuration can make git start any program."""
    command = shlex.join(["git", "--no-pager", "--no-optional-locks", *arguments])
    return await call(client, "bash", {"command": command, "dot_files": changes})


@GIT.add("status")
async def status(client: Client) -> ToolResult:
    """The branch and the changed files."""
    return await _git(client, "status", "--short", "--branch")


@GIT.add("diff", files=TEXTS, staged=FLAG)
async def diff(client: Client, files: Sequence[str] = (), staged: bool = False) -> ToolResult:
    """Changes that are not staged, or those that are."""
    return await _git(client, "diff", *["--staged"] * staged, "--", *files)


@GIT.add("log", files=TEXTS, limit=COUNT)
async def log(client: Client, files: Sequence[str] = (), limit: int = 20) -> ToolResult:
    """The latest commits."""
    return await _git(client, "log", f"--max-count={limit}", "--format=%h %as %an: %s", "--", *files)


@GIT.add("branches")
async def branches(client: Client) -> ToolResult:
    """Local and remote branches."""
    return await _git(client, "branch", "--all", "--verbose")


@GIT.add("stage", {"files": TEXTS})
async def stage(client: Client, files: Sequence[str]) -> ToolResult:
    """Stage files. The user is always asked."""
    return await _git(client, "add", "--", *files, changes=True)


@GIT.add("commit", {"message": TEXT})
async def commit(client: Client, message: str) -> ToolResult:
    """Commit what is staged. The user is always asked."""
    author = await to_thread.run_sync(_author, client)
    return await _git(client, *author, "commit", f"--message={message}", changes=True)


def _author(client: Client) -> list[str]:
    """A confined command cannot read the user's ~/.gitconfig."""
    options, folder = [], client.hive.configuration().cwd
    for key in ("user.name", "user.email"):
        with suppress(OSError, subprocess.SubprocessError):
            value = subprocess.check_output(
                ["git", "config", "--get", key], cwd=folder, stdin=subprocess.DEVNULL, text=True, timeout=10
            )
            options += ["-c", f"{key}={value.strip()}"]
    return options
