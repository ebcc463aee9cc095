"""The usual proxy and certificate variables, and httpx clients that honour them and are cheap to make."""

from __future__ import annotations

import ssl
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
    import_httpx()
    import httpx

    address, proxy = proxy_for(url, environ), None
    with proxy_mistakes(httpx.InvalidURL):
        if address:
            is_secure = address.startswith("https:")
            proxy = httpx.Proxy(address, ssl_context=tls_context(address, environ) if is_secure else None)
        transport = httpx.AsyncHTTPTransport(verify=tls_context(url, environ), proxy=proxy)
    return httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(None, connect=CONNECT_SECONDS), trust_env=False)


@contextmanager
def proxy_mistakes(invalid_address: type[Exception] = ValueError) -> Iterator[None]:
    """Words what is raised in setting up a proxy."""
    try:
        yield
    except (ValueError, invalid_address):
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
    return verifying_context(environ) if url.startswith("https:") else _trusting_nobody()


def verifying_context(environ: Mapping[str, str]) -> ssl.SSLContext:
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
    """Without HTTP/2 and its command line, which are slow where their packages exist. Both still load when used."""
    _import_without("httpcore", "httpcore._sync.http2", "httpcore._async.http2")
    if _import_without("httpx", "httpx._main"):
        vars(sys.modules["httpx"])["main"] = lambda *args, **named: import_module("httpx._main").main(*args, **named)


def _import_without(package: str, *optional: str) -> bool:
    """False if it was imported already."""
    skipped = () if package in sys.modules else optional
    sys.modules.update(dict.fromkeys(skipped))  # type: ignore[arg-type]
    try:
        import_module(package)
    finally:
        for name in skipped:
            sys.modules.pop(name, None)
    return bool(skipped)
