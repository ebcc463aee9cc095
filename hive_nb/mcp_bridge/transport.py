"""Opens a client to one server. Importing this imports `mcp`, which takes about a second."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TextIO

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from hive_nb.mcp_bridge.entries import Entry
from hive_nb.providers.http import CONNECT_SECONDS, proxy_for, tls_context

LARGEST_EVENT = 64 * 2**20

# With no handler, Python would print a traceback into the notebook for each stray line from a server.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


@asynccontextmanager
async def connected(entry: Entry, environ: Mapping[str, str], log: TextIO) -> AsyncIterator[Client]:
    async with AsyncExitStack() as stack:
        if entry.url:
            http = httpx2.AsyncClient(
                headers=entry.headers,
                verify=tls_context(entry.url, environ),
                proxy=proxy_for(entry.url, environ) or None,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                trust_env=False,
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(entry.url, http_client=http, max_sse_event_size=LARGEST_EVENT)
        else:
            lifeline = [sys.executable, "-I", "-S", str(Path(__file__).with_name("lifeline.py")), str(os.getpid())]
            program, *arguments = [*(lifeline if os.name == "posix" else []), *entry.command]
            # `mcp` adds only HOME, PATH and the like to this environment.
            started = StdioServerParameters(command=program, args=arguments, env=entry.env, cwd=entry.cwd)
            transport = stdio_client(started, errlog=log)
        yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))
