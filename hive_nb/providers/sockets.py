"""A TCP connection on asyncio's transports. Unlike asyncio's streams, it can tell that the other end has spoken."""

from __future__ import annotations

import asyncio
import ssl
from typing import Any

import anyio

from hive_nb.providers.http import CONNECT_SECONDS

_MOST_UNREAD_BYTES = 2**18
_NEXT_ADDRESS_SECONDS = 0.25  # RFC 8305: a broken IPv6 route must not use up the time to connect.


class Socket(asyncio.Protocol):
    """Raises OSError. Only connecting has a time limit: the stall watch judges silence."""

    def __init__(self) -> None:
        self._transport: Any = None
        self._unread = bytearray()
        self._news = asyncio.Event()
        self._has_ended = self._is_lost = False
        self._error: Exception | None = None

    @property
    def is_quiet(self) -> bool:
        """Still open, and with nothing to read."""
        return not (self._unread or self._has_ended)

    async def connect(self, host: str, port: int) -> None:
        loop = asyncio.get_running_loop()
        opening = loop.create_task(
            loop.create_connection(lambda: self, host, port, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        )
        try:
            with anyio.fail_after(CONNECT_SECONDS):
                await asyncio.shield(opening)
        except BaseException:
            # Cancelled just as it succeeds, asyncio's race leaves the winner open. So it gets a moment to end.
            opening.add_done_callback(lambda _: None if opening.cancelled() or opening.exception() else self.abort())
            loop.call_later(_NEXT_ADDRESS_SECONDS, opening.cancel)
            raise

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        # What came before the handshake must never be read as if it had come through it.
        if not self.is_quiet:
            raise ConnectionError("the other end did not wait for TLS")
        with anyio.fail_after(CONNECT_SECONDS):
            loop = asyncio.get_running_loop()
            self._transport = await loop.start_tls(self._transport, self, context, server_hostname=host)

    def write(self, data: bytes) -> None:
        if not self._is_lost:
            self._transport.write(data)

    async def read(self) -> bytes:
        """Empty at the end."""
        while not (self._unread or self._is_lost):
            self._news.clear()
            self._transport.resume_reading()
            await self._news.wait()
        if self._error and not self._unread:
            raise ConnectionError(self._error) from self._error
        data = bytes(self._unread)
        self._unread.clear()
        return data

    def abort(self) -> None:
        """Waits for nothing, so it works in a cancelled task too."""
        if self._transport and not self._is_lost:
            self._transport.abort()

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
