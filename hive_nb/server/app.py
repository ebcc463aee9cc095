"""`hive-nb serve`: joins the routes, the sockets and the addons' services."""

from __future__ import annotations

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import anyio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from hive_nb.errors import HiveError, describe_failure
from hive_nb.hive import Hive
from hive_nb.redaction import Redactor
from hive_nb.server import config
from hive_nb.server.admin_socket import AdminConnection
from hive_nb.server.chat_socket import ChatConnection
from hive_nb.server.chats import Chats
from hive_nb.server.files import Files
from hive_nb.server.http_api import HttpApi
from hive_nb.server.listening import bind, listen
from hive_nb.server.log import Log
from hive_nb.server.refusal import Refusal, as_json
from hive_nb.server.sockets import Connection

GRACE_SECONDS = 5
log = logging.getLogger("hive_nb.server")


def serve(hive: Hive, host: str | None, port: int | None, allowed_hosts: Sequence[str], *, keep_model: bool) -> None:
    sections = config.read(hive)
    config.apply(hive, sections, keep_model=keep_model)
    server = sections["server"]
    port = server.get("port", config.SERVE_PORT) if port is None else port
    address = config.address(hive, host or server.get("host"), port, allowed_hosts, sections["auth"].get("apiKey", ""))
    with bind(address) as listener:
        app = App(hive, address, listener.getsockname()[1], sections)
        with app.log.attached(server.get("logLevel", "info")):
            listen(app.asgi(), address, listener, app.close)


class App:
    def __init__(self, hive: Hive, address: config.Address, port: int, sections: dict[str, dict[str, Any]]) -> None:
        self.hive, self.address, self.port, self.sections = hive, address, port, sections
        configuration, self.redact = hive.configuration(), Redactor()
        configuration.teach(self.redact)
        self.redact.add(address.token)
        self.log = Log(self.redact)
        self.chats, self._files = Chats(hive), Files(configuration.project)
        self._handlers = hive.addons.registry.handlers
        self._connections: set[Connection] = set()

    def asgi(self) -> Starlette:
        app = Starlette(
            routes=[
                *HttpApi(self.hive, self.chats, self._files).routes(),
                WebSocketRoute("/ws/chat", self._chat_socket),
                WebSocketRoute("/ws/admin", self._admin_socket),
            ],
            exception_handlers={HiveError: _refused, HTTPException: _refused},
            lifespan=self._lifespan,
        )
        app.router.redirect_slashes = False
        return app

    def tell_admins(self, name: str, data: dict[str, Any]) -> None:
        for connection in self._connections:
            if isinstance(connection, AdminConnection):
                connection.event(name, data)

    async def close(self) -> None:
        log.info("Shutting down. Runs in progress have %d s to finish.", GRACE_SECONDS)
        self.tell_admins("server.shutting_down", {"reason": "shutdown"})
        await self.chats.close(GRACE_SECONDS)
        with anyio.move_on_after(1):
            while not all(connection.is_flushed for connection in self._connections):
                await anyio.sleep(0.02)

    async def _chat_socket(self, socket: WebSocket) -> None:
        await self._serve(ChatConnection(socket, self.chats, self._files, self.redact))

    async def _admin_socket(self, socket: WebSocket) -> None:
        await self._serve(AdminConnection(socket, self))

    async def _serve(self, connection: Connection) -> None:
        self._connections.add(connection)
        try:
            await connection.serve()
        finally:
            self._connections.remove(connection)

    @asynccontextmanager
    async def _lifespan(self, _: Starlette) -> AsyncIterator[None]:
        try:
            await self.chats.held.refresh()
        except HiveError as error:
            log.error("%s", error)
        # What is loaded by now lives as long as the server, so the collector need not walk it again.
        gc.freeze()
        services = [asyncio.create_task(_service(*entry)) for entry in self._handlers.get("service", ())]
        try:
            yield
        finally:
            for service in services:
                service.cancel()
            if services:
                await asyncio.wait(services, timeout=GRACE_SECONDS)


async def _service(addon_id: str, handler: Callable[[], Any]) -> None:
    try:
        await handler()
    except (Exception, SystemExit) as error:  # noqa: BLE001 (other people's code)
        log.error("The service of the addon %s has stopped: %s", addon_id, describe_failure(error))


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return as_json({"error": error.detail}, error.status_code, dict(error.headers or {}))
    return (error if isinstance(error, Refusal) else Refusal(500, str(error))).response()
