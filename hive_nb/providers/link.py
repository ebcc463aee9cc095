"""One agent's HTTP connection, straight on httpcore: httpx's layers and a pool would cost more than the request."""

from __future__ import annotations

from collections.abc import AsyncIterable, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import lru_cache
from urllib.parse import quote, unquote, urlsplit

import httpcore

from hive_nb.providers.http import CONNECT_SECONDS, import_httpx, proxy_for, proxy_mistakes, tls_context
from hive_nb.providers.sockets import Network

NETWORK_ERRORS = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError)
_IDLE_SECONDS = 5.0
_TIMEOUTS = {"timeout": {"connect": CONNECT_SECONDS}}


class Link:
    """Posts to one address, one request at a time, and follows no redirect. A bad address raises ValueError."""

    def __init__(self, url: str, headers: Mapping[str, str], environ: Mapping[str, str]) -> None:
        self._url, host = _parsed(url)
        self._headers = [(b"host", host), *((name.encode(), value.encode()) for name, value in headers.items())]
        self._network = Network()
        self._connection: httpcore.AsyncConnectionInterface | None = None
        with proxy_mistakes():
            self._maker = httpcore.AsyncConnectionPool(
                ssl_context=tls_context(url, environ),
                proxy=_proxy(proxy_for(url, environ), environ),
                keepalive_expiry=_IDLE_SECONDS,
                network_backend=self._network,
            )

    @asynccontextmanager
    async def post(self, body: AsyncIterable[bytes], length: int) -> AsyncIterator[httpcore.Response]:
        """The connection is kept if the block reads the response to its end and raises nothing."""
        if not (self._connection and self._connection.is_available()) or self._connection.has_expired():
            with proxy_mistakes():
                self._connection = self._maker.create_connection(self._url.origin)
        headers = [*self._headers, (b"content-length", b"%d" % length)]
        request = httpcore.Request(b"POST", self._url, headers=headers, content=aiter(body), extensions=_TIMEOUTS)
        try:
            response = await self._connection.handle_async_request(request)
            yield response
            await response.aclose()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._connection = None
        self._network.hang_up()


def headers_of(response: httpcore.Response) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in response.headers}


def content_of(response: httpcore.Response, headers: Mapping[str, str]) -> AsyncIterator[bytes]:
    stream: AsyncIterable[bytes] = response.stream  # type: ignore[assignment]
    return _decompressed(stream, response) if "content-encoding" in headers else aiter(stream)


async def _decompressed(stream: AsyncIterable[bytes], response: httpcore.Response) -> AsyncIterator[bytes]:
    import_httpx()
    import httpx

    try:
        async for chunk in httpx.Response(response.status, headers=response.headers, content=stream).aiter_bytes():
            yield chunk
    except httpx.DecodingError as error:
        raise httpcore.ReadError(error) from error


@lru_cache(maxsize=64)
def _parsed(url: str) -> tuple[httpcore.URL, bytes]:
    """Also the value of its Host header."""
    parts = urlsplit(url)
    if not parts.hostname or not url.isprintable():
        raise ValueError(url)
    name, target = parts.hostname.encode("idna"), (parts.path or "/") + (parts.query and f"?{parts.query}")
    address = httpcore.URL(scheme=parts.scheme, host=name, port=parts.port, target=quote(target, "/?%:@!$&'()*+,;="))
    host = b"[%b]" % name if b":" in name else name
    is_usual_port = parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme))
    return address, host if is_usual_port else b"%b:%d" % (host, parts.port or 0)


def _proxy(address: str, environ: Mapping[str, str]) -> httpcore.Proxy | None:
    if not address:
        return None
    parts = urlsplit(address)
    if parts.scheme not in ("http", "https", "socks5", "socks5h"):
        raise ValueError(parts.scheme)
    name, password = (unquote(part or "").encode() for part in (parts.username, parts.password))
    return httpcore.Proxy(
        _parsed(address)[0],
        auth=(name, password) if name or password else None,
        ssl_context=tls_context(parts.geturl(), environ) if parts.scheme == "https" else None,
    )
