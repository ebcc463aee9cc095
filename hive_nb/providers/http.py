"""HTTP clients that honour the usual proxy and certificate variables and are cheap to make.

Each agent gets a client of its own, because the work in httpx's pool grows with the square of its size.
"""

from __future__ import annotations

import ssl
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from hive_nb.errors import HiveError

if TYPE_CHECKING:
    import httpx

CONNECT_SECONDS = 10
_CERTIFICATE_FILES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def new_client(url: str, environ: Mapping[str, str]) -> httpx.AsyncClient:
    """A client for the server at `url`, and no other. With an empty `environ` it uses no proxy.

    It follows no redirect, which could carry a key elsewhere. It has no read timeout: a model may think
    for minutes, and the stall watch judges silence.
    """
    transport = new_transport(url, environ)
    import httpx

    return httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(None, connect=CONNECT_SECONDS), trust_env=False)


def new_transport(url: str, environ: Mapping[str, str]) -> httpx.AsyncHTTPTransport:
    """A client's connections, without its cookies, logging and redirects."""
    import_httpx()
    import httpx

    address = proxy_for(url, environ)
    try:
        proxy = None
        if address:
            is_secure = address.startswith("https:")
            proxy = httpx.Proxy(address, ssl_context=tls_context(address, environ) if is_secure else None)
        return httpx.AsyncHTTPTransport(verify=tls_context(url, environ), proxy=proxy)
    except (ValueError, httpx.InvalidURL):
        raise HiveError("The proxy's address is not valid. Fix HTTPS_PROXY, HTTP_PROXY or ALL_PROXY.") from None
    except ImportError:
        raise HiveError("A SOCKS proxy needs one more package: pip install 'httpx[socks]'.") from None


def proxy_for(url: str, environ: Mapping[str, str]) -> str:
    """The address of the proxy that `url` is reached through, or ""."""

    def variable(name: str) -> str:
        return environ.get(name, environ.get(name.upper(), "")).strip()

    parts = urlsplit(url)
    proxy = variable(f"{parts.scheme}_proxy") or variable("all_proxy")
    if not proxy:
        return ""
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    hosts = (parts.netloc.rpartition("@")[2], parts.hostname)
    if any(proxy_bypass_environment(host, {"no": variable("no_proxy")}) for host in hosts):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context(url: str, environ: Mapping[str, str]) -> ssl.SSLContext:
    """Shared by all clients. Certificates take tens of milliseconds, so only https loads them."""
    if not url.startswith("https:"):
        return _trusting_nobody()
    files = tuple((name, environ[name]) for name in _CERTIFICATE_FILES if environ.get(name))
    return _trusting(files, environ.get("SSL_CERT_DIR", ""))


@cache
def _trusting_nobody() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _trusting(files: tuple[tuple[str, str], ...], folder: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for variable, path in files:
        try:
            context.load_verify_locations(path)
        except OSError:
            raise HiveError(
                f"{variable} names {path}, which is not a readable file of PEM certificates. Fix or unset it."
            ) from None
    if folder:
        context.load_verify_locations(capath=folder)
    if not files:
        import certifi

        context.load_verify_locations(certifi.where())
    return context


@cache
def import_httpx() -> None:
    """Import httpx without its command line or HTTP/2, which triple the time where their packages exist.

    Both are optional to httpx, and both still load when they are asked for: a client made with `http2=True`
    imports its own parts.
    """
    skipped = [
        name
        for name in ("httpx._main", "httpcore._sync.http2", "httpcore._async.http2")
        if name.partition(".")[0] not in sys.modules
    ]
    sys.modules.update(dict.fromkeys(skipped))  # type: ignore[arg-type]
    try:
        import_module("httpcore")
        package = import_module("httpx")
    finally:
        for name in skipped:
            sys.modules.pop(name, None)
    if "httpx._main" in skipped:
        vars(package)["main"] = lambda *args, **options: import_module("httpx._main").main(*args, **options)
