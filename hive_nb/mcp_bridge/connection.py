"""One life of a server, from its start to its end, in a task that belongs to no run."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Coroutine, Mapping
from importlib import import_module
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import anyio
from anyio import to_thread

from hive_nb.errors import HiveError, describe_failure
from hive_nb.mcp_bridge.entries import Entry
from hive_nb.text import one_line

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

Value = TypeVar("Value")
LONGEST_START = 120
MOST_PAGES = 50


class Connection:
    def __init__(self, entry: Entry, environ: Mapping[str, str]) -> None:
        self.client: Client | None = None
        """Set while it is up."""
        self.tools: list[Tool] | None = None
        self.failure = ""
        self.started_at = anyio.current_time()
        self.settled = anyio.Event()
        """It is up, or never will be."""
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._live(entry, environ))

    @property
    def is_over(self) -> bool:
        return self.settled.is_set() and self.client is None

    def end(self, reason: str) -> None:
        self.client, self.failure = None, self.failure or reason
        self.settled.set()
        self._scope.cancel()

    async def request(self, asking: Coroutine[Any, Any, Value], seconds: float) -> Value:
        """In a task of its own, since a cancelled request may wait to tell a stuck server, and Stop must not."""
        task = asyncio.create_task(asking)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([task, self.task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                return task.result()
            raise ConnectionError(self.failure) if self.task.done() else TimeoutError
        finally:
            task.cancel()

    async def list_tools(self, client: Client) -> None:
        tools, cursor = [], None
        for _ in range(MOST_PAGES if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        self.tools = sorted({tool.name: tool for tool in tools}.values(), key=lambda tool: tool.name)

    async def _live(self, entry: Entry, environ: Mapping[str, str]) -> None:
        longest = max(LONGEST_START, entry.startup)
        self._scope.deadline = self.started_at + longest
        with TemporaryFile("a+", errors="replace") as log:
            try:
                with self._scope:
                    transport = await to_thread.run_sync(_import_transport, abandon_on_cancel=True)
                    async with transport.connected(entry, environ, log) as client:
                        await self.list_tools(client)
                        await anyio.lowlevel.checkpoint_if_cancelled()
                        self._scope.deadline, self.client = float("inf"), client
                        self.settled.set()
                        await anyio.sleep_forever()
                reason = f"it did not start within {longest:g} s"
            except Exception as error:  # noqa: BLE001 (other people's server)
                reason = _last_words(log) or describe_failure(error)
            self.end(one_line(entry.redactor()(reason), 300).rstrip("."))


def _import_transport() -> Any:
    try:
        return import_module("hive_nb.mcp_bridge.transport")
    except ImportError:
        raise HiveError("it needs one more package: pip install 'hive-nb[mcp]'") from None


def _last_words(log: TextIO) -> str:
    """The last line that names an error, since Node ends with a stack and its version."""
    log.seek(max(0, os.fstat(log.fileno()).st_size - 8192))
    lines = log.read(8192).strip().split("\n")
    return next((line for line in reversed(lines) if "Error: " in line), lines[-1])
