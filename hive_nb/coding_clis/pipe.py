"""A running CLI, as lines of JSON in and out."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from hive_nb.errors import HiveError
from hive_nb.text import one_line, printable
from hive_nb.tools.subtasks import own_program, own_program_environment

if TYPE_CHECKING:
    from anyio.abc import Process

    from hive_nb.coding_clis.launch import CliLaunch
    from hive_nb.engine.agent import Agent

LONGEST_LINE = 32 * 2**20
_KEPT_COMPLAINTS = 20_000
_SECONDS_TO_END = 0.8
_COLOURS = re.compile(r"\x1b\[[\d;]*m")

Json = dict[str, Any]


class Pipe:
    def __init__(self, agent: Agent, title: str, process: Process) -> None:
        assert process.stdin
        assert process.stdout
        self._agent, self._title, self._process = agent, title, process
        self._input, self._output = process.stdin, BufferedByteReceiveStream(process.stdout)
        self._sending = anyio.Lock()
        self._complaints = b""
        self._has_complained = anyio.Event()

    async def send(self, message: Json) -> None:
        # If it is gone, `receive` says why.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            async with self._sending:
                await self._input.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json:
        while not (line := await self._line()).strip():
            pass
        self._agent.last_sign = monotonic()
        text = line.decode(errors="replace")
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(text, parse_constant=str), dict):
                return message
        raise HiveError(
            f"{self._title} printed something that is not part of its protocol: {self._quoted(text)!r}. "
            "Check its command, and that it starts in a terminal."
        )

    async def collect_complaints(self) -> None:
        assert self._process.stderr
        async for piece in self._process.stderr:
            self._complaints = (self._complaints + piece)[-_KEPT_COMPLAINTS:]
        self._has_complained.set()

    async def _line(self) -> bytes:
        await anyio.lowlevel.checkpoint()  # A flood must not keep Stop out.
        try:
            return await self._output.receive_until(b"\n", LONGEST_LINE)
        except anyio.DelimiterNotFound:
            raise HiveError(
                f"{self._title} printed a line of over {LONGEST_LINE >> 20} MB. Give it a task with smaller outputs."
            ) from None
        except anyio.IncompleteRead:
            raise HiveError(await self._why_it_ended()) from None

    async def _why_it_ended(self) -> str:
        with anyio.move_on_after(2):
            await self._process.wait()
            await self._has_complained.wait()
        code = self._process.returncode or 0
        if code < 0 or code > 128:
            return f"{self._title} was killed (signal {abs(code) % 128}) before it finished. Its edits so far remain."
        lines = self._agent.run.redact(self._complaints.decode(errors="replace")).strip().splitlines()
        # After an error, Node.js goes on with its stack and its version.
        last_words = [line for line in lines if re.match(r"\w*error\b", line, re.IGNORECASE)][-1:] or lines[-3:]
        said = f": {self._quoted(' '.join(last_words))}" if last_words else ""
        return f"{self._title} ended before it finished (exit code {code}){said}. Check that it starts in a terminal."

    def _quoted(self, text: str) -> str:
        return printable(one_line(self._agent.run.redact(_COLOURS.sub("", text[:_KEPT_COMPLAINTS])), 400)).rstrip(".")


def find_program(launch: CliLaunch, environment: Mapping[str, str]) -> str:
    if os.name != "posix":
        raise HiveError(f"Hive cannot stop {launch.kind.title} reliably on Windows. Run Hive in WSL.")
    name = launch.program[0]
    path = os.pathsep.join(folder for folder in os.get_exec_path(environment) if folder.startswith("/"))
    if found := shutil.which(launch.cwd.absolute() / name if os.sep in name else name, path=path or os.defpath):
        return str(found)
    way_on = "Correct the command" if launch.command else f"Install it with {launch.kind.install}"
    raise HiveError(f"{launch.kind.title} cannot start: there is no program {name}. {way_on}.")


@asynccontextmanager
async def opened(
    agent: Agent, launch: CliLaunch, argv: Sequence[str], environment: Mapping[str, str]
) -> AsyncIterator[Pipe]:
    """No process of the CLI's outlives this block."""
    with anyio.CancelScope(shield=True):
        keeper = await anyio.open_process(
            [*own_program("hive_nb.coding_clis.keeper"), str(os.getpid()), str(launch.cwd.absolute()), *argv],
            cwd=os.sep,  # Not the project, which a relative PYTHONPATH would name.
            env={**own_program_environment(), **environment},
            start_new_session=True,  # It must outlive the kernel's process group to clear up.
        )
    try:
        yield Pipe(agent, launch.kind.title, keeper)
    finally:
        with suppress(ProcessLookupError):
            keeper.terminate()
        with anyio.move_on_after(_SECONDS_TO_END, shield=True):
            await keeper.wait()
        if keeper.returncode is not None:  # Else it is still clearing up, and closing would kill it.
            with anyio.move_on_after(_SECONDS_TO_END, shield=True):
                await keeper.aclose()
