"""One run's work on files: who has seen which version, and whose turn it is to change one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.to_thread import run_sync

from hive_nb.engine.approvals import Approval
from hive_nb.engine.events import FileSent
from hive_nb.engine.messages import Image
from hive_nb.engine.tools import ToolError, ToolResult
from hive_nb.redaction import MASK
from hive_nb.text import counted
from hive_nb.tools import file_text, tables
from hive_nb.tools.subtasks import run_subtask
from hive_nb.workspace import file_changes
from hive_nb.workspace.files import ProjectFiles, is_notebook, open_regular, read_start

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent
    from hive_nb.workspace.undo import RunChanges

MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64, the lowest of the providers' limits.
_IMAGE_STARTS = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
}
_USE_PYTHON = "Load the file with python instead."


class FileDesk:
    def __init__(self, configuration: Configuration, changes: RunChanges) -> None:
        self._files = ProjectFiles(configuration)
        self._changes = changes
        self._turns: defaultdict[Path, anyio.Lock] = defaultdict(anyio.Lock)
        self._seen: dict[tuple[str, Path], int] = {}
        """The hash of the content that an agent last saw whole."""
        self._writers: defaultdict[Path, set[str]] = defaultdict(set)

    async def read_file(
        self, agent: Agent, path: str, offset: int = 0, limit: int = 0, encoding: str = ""
    ) -> ToolResult | str:
        real, redact = self._files.resolve(path), agent.run.redact
        suffix = real.suffix.lower()
        if is_notebook(real.name):
            return await run_subtask(_USE_PYTHON, file_text.notebook_page, real, offset, limit, redact)
        if suffix in tables.BINARY_SUFFIXES:
            return await run_subtask(_USE_PYTHON, tables.preview, real, encoding, redact)
        content, more = await run_sync(read_start, real, file_text.MAX_BYTES)
        self._seen[agent.id, real] = hash(content)
        if kind := next((k for k, start in _IMAGE_STARTS.items() if re.match(start, content, re.DOTALL)), None):
            if len(content) > MAX_IMAGE_BYTES:
                raise ToolError(f"{path} is over {MAX_IMAGE_BYTES / 1e6} MB. Show a smaller copy with python.")
            return ToolResult(f"{path}: an image.", images=(Image(content, f"image/{kind}"),))
        if suffix in tables.TEXT_SUFFIXES and not (offset or limit):
            advice = "Read it as text with offset=1, or load it with python."
            return await run_subtask(advice, tables.preview, real, encoding, redact)
        text = await run_sync(file_text.decoded, real.name, content, more, encoding)
        return await run_sync(file_text.page, text, offset, limit, redact, more)

    async def write_file(self, agent: Agent, path: str, content: str) -> str:
        async def replaced(real: Path, old: bytes | None) -> str:
            if old is not None and not self._is_up_to_date(agent, real, old):
                raise ToolError(f"Nothing was written: {path} has changes that you have not seen. Read it first.")
            return await run_sync(file_text.in_the_style_of, old, content)

        return await self._change(agent, path, replaced)

    async def edit_file(self, agent: Agent, path: str, old_text: str, new_text: str, replace_all: bool = False) -> str:
        async def edited(real: Path, old: bytes | None) -> str:
            if old is None:
                raise ToolError(f"There is no file {path}. Create it with write_file.")
            advice = "Make a smaller edit."
            return await run_subtask(advice, file_text.edited, path, old, old_text, new_text, replace_all)

        return await self._change(agent, path, edited)

    async def send_file(self, agent: Agent, path: str, description: str = "") -> str:
        real = self._files.resolve(path)
        with open_regular(real):
            agent.run.emit(FileSent(agent.id, real, agent.run.redact(description)))
        return f"Sent {self._files.name(real)} to the user."

    async def _change(self, agent: Agent, path: str, rewrite: Callable[[Path, bytes | None], Awaitable[str]]) -> str:
        real = self._files.resolve(path)
        name = self._files.name(real)
        async with self._turns[real]:
            old = await run_sync(file_changes.content_of, real)
            if old is not None and is_notebook(real.name):
                raise ToolError(
                    f"Refused: {name} may be open, and its editor would lose the change or the user's work. "
                    "Show the code in your answer instead."
                )
            old_text = (old or b"").decode(errors="replace")
            new_text = await rewrite(real, old)
            new = file_text.encoded(new_text)
            if new == old:
                return f"{name} already has that content."
            if new_text.count(MASK) > old_text.count(MASK) and agent.run.redact(old_text) != old_text:
                raise ToolError(
                    f"Refused: {MASK} only stands for a secret in {name}, and writing it would "
                    "destroy the real one. Use edit_file on the text around it."
                )
            difference = await run_subtask(
                "Make smaller edits.", file_text.difference, name, None if old is None else old_text, new_text
            )
            action = f"{'create' if old is None else 'change'} the file {name}"
            await agent.run.approvals.require(
                Approval("file", action, difference, "diff", contained=self._files.is_ordinary(real))
            )
            await run_sync(file_changes.write, self._changes, name, real, old, new)
            if old is None or self._is_up_to_date(agent, real, old):
                self._seen[agent.id, real] = hash(new)
            self._writers[real].add(agent.id)
        return f"{'Created' if old is None else 'Changed'} {name}: {counted(len(new.splitlines()), 'line')}."

    def _is_up_to_date(self, agent: Agent, real: Path, content: bytes) -> bool:
        """Whether replacing the whole file would lose nobody's edit."""
        if (agent.id, real) in self._seen:
            return self._seen[agent.id, real] == hash(content)
        return self._writers[real] <= {agent.id}
