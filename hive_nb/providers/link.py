"""One agent's HTTP connection. docs/architecture.md says why it is not httpx's."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from time import monotonic

import anyio

from hive_nb.providers.address import address_of, head_of
from hive_nb.providers.http import proxy_for, verifying_context
from hive_nb.providers.proxies import Proxy
from hive_nb.providers.response import Response
from hive_nb.providers.sockets import Socket

_IDLE_SECONDS = 5.0


class Link:
    """Posts to one address, one request at a time, and follows no redirect. A bad address raises ValueError."""

    def __init__(self, url: str, headers: Mapping[str, str], environ: Mapping[str, str]) -> None:
        self._address = address = address_of(url)
        self._tls = verifying_context(environ) if address.scheme == "https" else None
        self._proxy = Proxy(proxy, address, environ) if (proxy := proxy_for(url, environ)) else None
        target, headers = address.target, {"host": address.authority, **headers}
        if self._proxy and self._proxy.forwards:
            target, headers = f"http://{address.authority}{target}", headers | self._proxy.headers
        self._head = head_of(f"POST {target}", headers)
        self._socket = Socket()
        self._usable_until = 0.0

    @asynccontextmanager
    async def post(self, body: bytes, on_sent: Callable[[], None]) -> AsyncIterator[Response]:
        """Raises OSError. The connection is kept if the response came whole and the block raises nothing."""
        try:
            if monotonic() >= self._usable_until or not self._socket.is_quiet:
                await self._connect()
            await anyio.lowlevel.checkpoint_if_cancelled()  # Nothing is sent, and so billed, after a Stop.
            on_sent()
            self._socket.write(b"%bcontent-length: %d\r\n\r\n%b" % (self._head, len(body), body))
            response = Response(self._socket)
            await response.read_head()
            yield response
        except BaseException:
            self.close()
            raise
        self._usable_until = monotonic() + _IDLE_SECONDS
        if not response.leaves_connection_usable:
            self.close()

    def close(self) -> None:
        self._usable_until = 0.0
        self._socket.abort()

    async def _connect(self) -> None:
        self.close()
        self._socket = Socket()
        if self._proxy:
            await self._proxy.connect(self._socket)
        else:
            await self._socket.connect(self._address.host, self._address.port)
        if self._tls:
            await self._socket.start_tls(self._tls, self._address.host)
