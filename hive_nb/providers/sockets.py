"""httpcore's network, on asyncio's transports. Its own goes through anyio's streams, at twice the CPU a request."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import httpcore

_MOST_UNREAD_BYTES = 2**18
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305: a broken IPv6 route must not use up the time to connect.


class Network(httpcore.AsyncNetworkBackend):
    """Holds one socket at a time. Only connecting has a time limit: the stall watch judges silence."""

    def __init__(self) -> None:
        self._socket: _Socket | None = None

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore.AsyncNetworkStream:
        self.hang_up()
        self._socket = socket = _Socket()
        loop = asyncio.get_running_loop()
        opening = loop.create_task(
            loop.create_connection(lambda: socket, host, port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        )
        try:
            with _connecting(timeout):
                await asyncio.shield(opening)
        except BaseException:
            # Cancelled just as it succeeds, asyncio's race leaves the winner open. So it gets a moment to end.
            opening.add_done_callback(lambda _: None if opening.cancelled() or opening.exception() else socket.abort())
            loop.call_later(_NEXT_ADDRESS_SECONDS, opening.cancel)
            raise
        return socket

    def hang_up(self) -> None:
        """Waits for nothing, so it works in a cancelled task too."""
        if self._socket:
            self._socket.abort()
            self._socket = None


class _Socket(asyncio.Protocol, httpcore.AsyncNetworkStream):
    def __init__(self) -> None:
        self._transport: Any = None
        self._unsent: list[bytes] = []
        self._unread = bytearray()
        self._news = asyncio.Event()
        self._has_ended = self._is_lost = False
        self._error: Exception | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._unread += data
        self._news.set()
        if len(self._unread) > _MOST_UNREAD_BYTES:
            self._transport.pause_reading()

    def eof_received(self) -> None:
        self._has_ended = True  # `connection_lost` comes a turn of the loop later, when a request may have been sent.

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_ended = self._is_lost = True
        self._error = exc
        self._news.set()

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """Held until the read that always follows, so that a request's head and body leave together."""
        self._unsent.append(buffer)

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent and not self._is_lost:
            self._transport.write(b"".join(self._unsent))
            self._unsent.clear()
        if not (self._unread or self._is_lost):
            self._news.clear()
            self._transport.resume_reading()
            await self._news.wait()
        if self._error and not self._unread:
            raise httpcore.ReadError(self._error) from self._error
        data = bytes(self._unread[:max_bytes])
        del self._unread[:max_bytes]
        return data

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        with _connecting(timeout):
            # What came before the handshake must never be read as if it had come through it.
            if self._unread or self._is_lost:
                raise ConnectionError("the other end did not wait for TLS")
            loop = asyncio.get_running_loop()
            self._transport = await loop.start_tls(self._transport, self, ssl_context, server_hostname=server_hostname)
        return self

    def get_extra_info(self, info: str) -> Any:
        return bool(self._unread or self._has_ended) if info == "is_readable" else None

    async def aclose(self) -> None:
        self.abort()

    def abort(self) -> None:
        if self._transport and not self._is_lost:
            self._transport.abort()


@contextmanager
def _connecting(timeout: float | None) -> Iterator[None]:
    try:
        with anyio.fail_after(timeout):
            yield
    except OSError as error:
        raise httpcore.ConnectError(error) from error
