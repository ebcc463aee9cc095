"""Runs an application under uvicorn until a signal ends it."""

from __future__ import annotations

import logging
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from hive_nb.errors import HiveError
from hive_nb.server.config import Address
from hive_nb.server.guard import LARGEST_BODY, MOST_CONNECTIONS, guarded

log = logging.getLogger("hive_nb.server")


def bind(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise HiveError(
            f"Cannot listen on {address.host}, port {address.port}: {error.strerror}. Choose another --port or --host."
        ) from None
    # asyncio sets this only on sockets that it made. Without it, small frames wait 40 ms for each other.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def listen(
    app: ASGIApp,
    address: Address,
    listener: socket.socket,
    before_closing: Callable[[], Awaitable[None]],
    path: str = "",
) -> None:
    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            host = f"[{address.host}]" if ":" in address.host else address.host
            token = f"\nToken (set HIVE_TOKEN to choose your own): {address.token}" if address.is_token_new else ""
            print(f"Listening on http://{host}:{listener.getsockname()[1]}{path}{token}", flush=True)
            if not address.is_loopback:
                log.warning("Other machines can connect, and nothing is encrypted. Put a TLS proxy in front.")

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await before_closing()  # uvicorn closes every WebSocket at once.
            await super().shutdown(sockets)

    _allow_open_files()
    # uvicorn raises the signal again when it has finished, which would end the process before the Hive is closed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    configuration = uvicorn.Config(
        guarded(app, address),
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws_max_size=LARGEST_BODY,
        ws_per_message_deflate=False,
        limit_concurrency=2 * MOST_CONNECTIONS,
        timeout_graceful_shutdown=2,
    )
    Server(configuration).run([listener])


def _allow_open_files() -> None:
    """A chat has two sockets, and macOS starts a process with room for 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 8 * MOST_CONNECTIONS if hard == resource.RLIM_INFINITY else min(8 * MOST_CONNECTIONS, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
