"""One MCP server as an addon. It starts when first needed, and again after it hangs or dies."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.engine.tools import ToolError, ToolResult
from hive_nb.errors import describe_failure
from hive_nb.mcp_bridge.connection import Connection
from hive_nb.mcp_bridge.entries import Entry
from hive_nb.mcp_bridge.translation import tool_result, valid_name
from hive_nb.text import counted, one_line

if TYPE_CHECKING:
    from mcp.types import Tool

    from hive_nb.addons.host import AddonHost
    from hive_nb.engine.agent import Agent

CHECK_SECONDS = 3
RETRY_AFTER_SECONDS = 30


class McpServer:
    def __init__(self, entry: Entry, environ: Mapping[str, str]) -> None:
        self.entry, self._environ = entry, environ
        self.id = f"mcp:{entry.name if re.fullmatch(r'[A-Za-z0-9_.-]+', entry.name) else valid_name(entry.name)}"
        self.manifest = {"id": self.id, "type": "mcp-bridge", "dependencies": ["mcp"]}
        self.is_mounted = False
        self.tools: list[Tool] | None = None
        """As last listed. They stay on offer while it restarts."""
        self._connection: Connection | None = None
        self._lives: set[asyncio.Task[None]] = set()
        self._wait_until = 0.0
        self._calls_open = 0
        self._left_a_call = False
        self._redact = entry.redactor()

    def initialize(self, host: AddonHost) -> None:
        self.is_mounted = True

    async def shutdown(self) -> None:
        self.is_mounted = False
        if self._connection:
            self._connection.end("it was unmounted")
        if self._lives:
            await asyncio.wait(self._lives, timeout=10)

    async def health(self) -> dict[str, str]:
        await self.prepare(retry_after=0)
        if problem := self.problem():
            status = "down" if self._connection and self._connection.is_over else "degraded"
            return {"status": status, "details": f"mcp-bridge: {problem}"}
        return {"status": "ok", "details": f"mcp-bridge: {counted(len(self.tools or ()), 'tool')}, {self.entry.file}"}

    def problem(self) -> str:
        if self._connection and self._connection.client:
            return ""
        if self._connection and self._connection.is_over:
            return f"{self._connection.failure}. Check its entry in {self.entry.file}."
        return "it is still starting. Its tools join the first run after it is up."

    async def prepare(self, retry_after: float = RETRY_AFTER_SECONDS) -> None:
        """Have its tools ready if that takes little time. However many runs ask, a start is waited for once."""
        await self._check()
        now, last = anyio.current_time(), self._connection
        if last is None or (last.is_over and (last.tools is not None or now - last.started_at >= retry_after)):
            self._start()
            # One that never came up is tried again in the background, unless a person is asking about it.
            if last is None or last.tools is not None or not retry_after:
                self._wait_until = now + self.entry.startup
        if connection := self._connection:
            with anyio.CancelScope(deadline=self._wait_until):
                await connection.settled.wait()
            if connection.tools is not None:
                self.tools = connection.tools

    async def call(self, tool: str, agent: Agent, /, **arguments: Any) -> ToolResult:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        who = f"The MCP server {self.entry.name}"
        if self._left_a_call:
            await self._check()
        connection = self._connection
        if self.is_mounted and (connection is None or connection.is_over):
            connection = self._start()
        assert connection
        with anyio.move_on_after(max(self.entry.timeout, self.entry.startup)):
            await connection.settled.wait()
        if connection.client is None:
            raise ToolError(f"{who} is not running: {self.problem()}")
        self._calls_open += 1
        try:
            result = await connection.request(connection.client.call_tool(tool, arguments), self.entry.timeout)
        except TimeoutError:
            self._left_a_call = True
            raise ToolError(
                f"{who} gave no answer in {self.entry.timeout:g} s. The call may still take effect. If it needs "
                f"longer, the user can raise timeoutSeconds in {self.entry.file.name}."
            ) from None
        except (ConnectionError, ConnectionClosedError, SessionNotFoundError):
            connection.end("it stopped during a call")
            raise ToolError(f"{who} stopped during the call, which may have taken effect. It will restart.") from None
        except (MCPError, ValueError, RuntimeError) as error:
            raise ToolError(f"{who} failed: {one_line(self._redact(describe_failure(error)), 2000)}") from None
        except asyncio.CancelledError:
            self._left_a_call = True
            raise
        finally:
            self._calls_open -= 1
        return tool_result(result, lambda text: agent.run.redact(self._redact(text)))

    def _start(self) -> Connection | None:
        if self.is_mounted:
            self._connection = Connection(self.entry, self._environ)
            self._lives.add(self._connection.task)
            self._connection.task.add_done_callback(self._lives.discard)
        return self._connection

    async def _check(self) -> None:
        """List its tools afresh, and give it up if it cannot. One that is busy with a call is left to that."""
        connection = self._connection
        if connection and connection.client and not self._calls_open:
            try:
                await connection.request(connection.list_tools(connection.client), CHECK_SECONDS)
            except Exception:  # noqa: BLE001 (other people's server)
                if not self._calls_open:
                    connection.end("it stopped answering")
            self._left_a_call = False
