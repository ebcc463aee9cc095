"""A URL in the parts that a request needs."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

_USUAL_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    target: str
    login: tuple[bytes, bytes] | None

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def authority(self) -> str:
        """As in a Host header."""
        return self.host_and_port.removesuffix(f":{_USUAL_PORTS[self.scheme]}")


@lru_cache(maxsize=64)
def address_of(url: str) -> Address:
    """Raises ValueError."""
    parts = urlsplit(url)
    if not (parts.hostname and url.isprintable() and parts.scheme in _USUAL_PORTS):
        raise ValueError(url)
    target = (parts.path or "/") + (parts.query and f"?{parts.query}")
    name, password = (unquote(part or "").encode() for part in (parts.username, parts.password))
    return Address(
        parts.scheme,
        parts.hostname.encode("idna").decode(),
        parts.port or _USUAL_PORTS[parts.scheme],
        quote(target, "/?%:@!$&'()*+,;="),
        (name, password) if name or password else None,
    )


def head_of(request: str, headers: dict[str, str]) -> bytes:
    """Without the empty line that ends it."""
    return "".join([f"{request} HTTP/1.1\r\n", *(f"{name}: {value}\r\n" for name, value in headers.items())]).encode()
