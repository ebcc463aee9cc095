"""MCP over standard input and output, or over streamable HTTP behind the same guard as `hive-nb serve`."""

from __future__ import annotations

from collections.abc import Sequence

import anyio
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.routing import Route

from hive_nb.hive import Hive
from hive_nb.redaction import Redactor
from hive_nb.server import config
from hive_nb.server.http_api import health
from hive_nb.server.listening import bind, listen
from hive_nb.server.log import Log
from hive_nb.server.mcp.protocol import Handlers


def serve_stdio(hive: Hive) -> None:
    async def until_the_client_leaves() -> None:
        handlers = Handlers(hive)
        server = handlers.server()
        try:
            async with stdio_server() as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
        finally:
            await handlers.close()

    anyio.run(until_the_client_leaves)


def serve_http(hive: Hive, host: str | None, port: int | None, allowed_hosts: Sequence[str]) -> None:
    address = config.address(hive, host, config.MCP_PORT if port is None else port, allowed_hosts)
    handlers, redact = Handlers(hive), Redactor()
    hive.configuration().teach(redact)
    app = handlers.server().streamable_http_app(
        # The guard checks Host and Origin, and knows the names that the user allowed.
        transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        custom_starlette_routes=[Route("/health", health)],
    )
    with bind(address) as listener, Log(redact).attached("info"):
        listen(app, address, listener, handlers.close, "/mcp")
