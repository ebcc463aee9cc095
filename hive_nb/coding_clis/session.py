"""What the drivers of all CLIs share while one works on one task."""

from __future__ import annotations

import json
import os
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import anyio

from hive_nb.coding_clis import pipe
from hive_nb.coding_clis.launch import CliLaunch, child_environment, headless_command
from hive_nb.coding_clis.meter import Meter
from hive_nb.coding_clis.transcript import Transcript
from hive_nb.engine.approvals import Approval
from hive_nb.engine.tools import NobodyToAsk, ToolError
from hive_nb.errors import HiveError
from hive_nb.text import counted, one_line

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent
    from hive_nb.runner.assembly import Assembly

MOST_RETRIES = 10
"""In a row. Codex would try an unreachable server for ever."""


class Session:
    pipe: pipe.Pipe

    def __init__(self, agent: Agent, assembly: Assembly, launch: CliLaunch, prompt: str) -> None:
        self.agent, self.launch, self.prompt, self.title = agent, launch, prompt, launch.kind.title
        self.environment = child_environment(launch)
        agent.run.redact.learn({**launch.environment, **self.environment})
        self._program = pipe.find_program(launch, self.environment)
        self.transcript, self.meter = Transcript(agent), Meter(agent, assembly, launch.kind)
        self._retries = (0, 0)

    @asynccontextmanager
    async def running(self, *flags: str, **variables: str) -> AsyncIterator[None]:
        argv = [self._program, *headless_command(self.launch)[1:], *flags]
        async with (
            pipe.opened(self.agent, self.launch, argv, self.environment | variables) as self.pipe,
            anyio.create_task_group() as self._tasks,
        ):
            self._tasks.start_soon(self.pipe.collect_complaints)
            with self.agent.watched():
                yield
            self._tasks.cancel_scope.cancel()

    def beside(self, function: Callable[..., Coroutine[Any, Any, None]], *arguments: Any) -> None:
        """While a person thinks, the CLI is still heard: it may spend, or die."""
        self._tasks.start_soon(function, *arguments)

    def check_limits(self) -> None:
        """An answer that is already paid for is let through."""
        if self.transcript.ends_with_text:
            return
        self.meter.check()
        if self.meter.calls >= (most := self.agent.role.max_turns):
            raise HiveError(
                f"The turn limit was reached: {self.title} had no answer after {counted(most, 'turn')}. "
                "Narrow the task, or raise --max-turns."
            )

    def note_retry(self, reason: str) -> None:
        calls, retries = self._retries
        self._retries = self.meter.calls, (retries if calls == self.meter.calls else 0) + 1
        if self._retries[1] > MOST_RETRIES:
            raise self.failure(reason)
        self.agent.notice(f"{self.title} is trying again: {one_line(self.agent.run.redact(reason))}")

    def failure(self, reason: str) -> HiveError:
        return HiveError(f"{self.title} failed: {one_line(self.agent.run.redact(reason), 600)}")

    def not_logged_in(self) -> HiveError:
        return HiveError(f"{self.title} is not logged in, or its key was refused. {self.launch.kind.log_in}")

    async def refusal(
        self, kind: str, action: str, detail: str, language: Literal["text", "diff", "bash"] = "text"
    ) -> str | None:
        """Put the CLI's request to the user. Returns what to tell it if the answer is no."""
        if self.launch.read_only:
            return f"Refused to {action}: this agent is read-only."
        approval = Approval(f"{self.launch.cli}:{kind}", f"let {self.title} {action}", detail, language)
        try:
            with self.transcript.waiting():
                await self.agent.run.approvals.require(approval)
        except ToolError as error:
            if isinstance(error, NobodyToAsk):
                self.agent.unapproved = kind
            return str(error)
        return None

    async def refusal_to_edit(self, paths: Sequence[str], difference: str) -> str | None:
        """An "Always" for its ordinary files covers no others."""
        names = ", ".join(self._name(path) for path in paths) or "files"
        return await self.refusal(
            "edit" if self.are_ordinary(paths) else f"edit {names}", f"change {names}", difference, "diff"
        )

    def are_ordinary(self, paths: Sequence[str]) -> bool:
        """Whether all lie in its folder, and none is a dot-file or Hive's settings."""
        names = [Path(self._name(path)) for path in paths]
        return bool(names) and not any(
            name.is_absolute() or name.name.lower() == "hive.toml" or any(part[0] == "." for part in name.parts)
            for name in names
        )

    def _name(self, path: str) -> str:
        real, folder = Path(os.path.realpath(self.launch.cwd / os.path.expanduser(path))), self.launch.cwd.resolve()  # noqa: PTH111 (never raises)
        return str(real.relative_to(folder) if real.is_relative_to(folder) else real)


def difference(path: str, old: str, new: str) -> str:
    """A replacement, whole. Finding the smallest difference can take minutes."""
    lines = [f"{sign}{line}" for sign, text in (("-", old), ("+", new)) for line in text.splitlines()]
    return "\n".join([f"--- {path}", f"+++ {path}", *lines])


def text_of(content: str | Sequence[Mapping[str, Any]] | None) -> str:
    """Of content blocks, which all three protocols and MCP shape alike."""
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", f"[{block.get('type')}]") for block in content or ())


def shown(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
