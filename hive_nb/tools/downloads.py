"""Bounded HTTP requests, and the guard that keeps a model's addresses off private networks."""

from __future__ import annotations

import ipaddress
import socket
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import anyio
import httpx

from hive_nb import __version__
from hive_nb.engine.tools import ToolError
from hive_nb.providers.http import new_client, proxy_for
from hive_nb.text import one_line
from hive_nb.tools.readable import Page

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration

MAX_BYTES = 5 << 20
MAX_REDIRECTS = 5
MAX_URL = 4000
SECONDS = 30
_HEADERS = {"user-agent": f"hive-nb/{__version__}", "accept-encoding": "gzip"}
_TEXT_TYPES = ("/json", "+json", "/xml", "+xml", "/javascript", "yaml", "/toml", "/csv", "ndjson")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


async def download(address: str, configuration: Configuration, approve: Callable[[str, str], Awaitable[None]]) -> Page:
    """A text page. Unless web_hosts lists it, each hop is approved with `approve(host, url)` and checked."""
    allowed_hosts, environ = configuration.settings.web_hosts, configuration.environ
    url = _checked_url(address)
    for _ in range(MAX_REDIRECTS + 1):
        host = url.raw_host.decode()  # Punycode, so that a look-alike name shows as one.
        allowed = not {host, url.host, url.netloc.decode()}.isdisjoint(map(str.lower, allowed_hosts))
        if not allowed:
            if host == "localhost" or (_is_ip_address(host) and not _is_public(host)):
                raise _private(host)
            await approve(host, str(url))  # Before the look-up, which could itself carry data out.
        async with connection(url, environ) as client:
            # A proxy looks the name up itself, so there is no address to pin.
            checked = [] if allowed else await _public_addresses(host)
            response = await _get(client, url, [] if proxy_for(str(url), environ) else checked)
            if not response.has_redirect_location:
                return await _page(url, response)
        url = _checked_url(response.headers["location"], url)
    raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects. Try another address.")


@asynccontextmanager
async def connection(url: httpx.URL, environ: Mapping[str, str]) -> AsyncIterator[httpx.AsyncClient]:
    """A client for one request, within one time limit."""
    try:
        with anyio.fail_after(SECONDS):
            async with await anyio.to_thread.run_sync(new_client, str(url), environ) as client:
                yield client
    except TimeoutError:
        raise ToolError(f"{url.host} did not answer in full within {SECONDS} seconds.") from None
    except (httpx.HTTPError, OSError, zlib.error, UnicodeError) as error:
        cause = one_line(str(error)) or type(error).__name__
        raise ToolError(f"The request to {url.host} failed: {cause}") from None


async def send(client: httpx.AsyncClient, request: httpx.Request) -> httpx.Response:
    request.headers.update(_HEADERS)
    return await client.send(request, stream=True)


async def read_body(response: httpx.Response) -> tuple[bytes, bool]:
    """Up to MAX_BYTES, and whether there was more. httpx would inflate each piece without any limit."""
    compression = response.headers.get("content-encoding", "identity").lower()
    if compression not in ("identity", "gzip", "deflate"):
        raise ToolError(f"The answer is compressed with {one_line(compression, 20)}, which was not asked for.")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = bytearray()
    async for piece in response.aiter_raw():
        body += piece if compression == "identity" else inflater.decompress(piece, MAX_BYTES + 1 - len(body))
        if len(body) > MAX_BYTES or inflater.eof:
            break
    return bytes(body[:MAX_BYTES]), len(body) > MAX_BYTES


async def _get(client: httpx.AsyncClient, url: httpx.URL, addresses: list[str]) -> httpx.Response:
    """Connects to these very addresses, if any are given: a second look-up could answer differently."""
    target, *others = [url.copy_with(host=address) for address in addresses] or [url]
    request = httpx.Request(
        "GET",
        target,
        headers={"host": url.netloc.decode(), "accept": "text/html, text/*;q=0.9, */*;q=0.5"},
        extensions={"sni_hostname": url.raw_host.decode()} if addresses else {},
    )
    try:
        return await send(client, request)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        if not others:
            raise
    return await _get(client, url, addresses[1:])


async def _page(url: httpx.URL, response: httpx.Response) -> Page:
    if not response.is_success:
        status = response.status_code
        raise ToolError(f"{url} answered {status} {httpx.codes.get_reason_phrase(status)}.")
    media_type = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not (media_type.startswith("text/") or media_type.endswith(_TEXT_TYPES)):
        raise ToolError(f"{url} is {one_line(media_type, 60)}, not text. Look for a text or HTML version.")
    encoding = response.encoding if response.charset_encoding else None
    return Page(str(url), media_type, encoding, *await read_body(response))


def _checked_url(address: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(address) if base else httpx.URL(address.strip())
        valid = url.scheme in ("http", "https") and url.host and (url.port or 0) in range(65536)
    except (httpx.InvalidURL, ValueError):
        valid = False
    if not valid or url.userinfo or len(address) > MAX_URL:
        raise ToolError(
            f"Cannot fetch {one_line(address, 100)!r}: it must be an http:// or https:// address "
            f"of at most {MAX_URL:,} characters, with no login in it."
        )
    return url.copy_with(fragment=None)


async def _public_addresses(host: str) -> list[str]:
    found = await anyio.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not addresses or not all(map(_is_public, addresses)):
        raise _private(host)
    return addresses


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address.is_site_local:
            return False
        # These forms lead to the IPv4 address inside them.
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)


def _private(host: str) -> ToolError:
    return ToolError(
        f"Refused: {host} is a private, loopback or link-local address. "
        "Only the user can allow it, with the web_hosts setting."
    )
