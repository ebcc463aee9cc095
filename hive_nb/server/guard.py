"""What every request passes first: Host, Origin, the token, and the limits."""

from __future__ import annotations

import hmac
import re
from time import monotonic
from urllib.parse import parse_qsl

import anyio
from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hive_nb.server.config import Address
from hive_nb.server.refusal import Refusal

LARGEST_BODY = 2 * 2**20
LARGEST_UPLOAD = 10 * 2**20
BODY_SECONDS = 30
MOST_CONNECTIONS, MOST_ANONYMOUS_CONNECTIONS = 1000, 100
REQUESTS_A_SECOND, ANONYMOUS_REQUESTS_A_SECOND = 1000, 100
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")


class Allowance:
    """A rate, with bursts of two seconds' worth."""

    def __init__(self, a_second: int) -> None:
        self._rate, self._left, self._at = a_second, 2.0 * a_second, monotonic()

    def spend(self) -> None:
        now = monotonic()
        self._left, self._at = min(2 * self._rate, self._left + (now - self._at) * self._rate), now
        if self._left < 1:
            raise Refusal(429, f"Over {self._rate:,} requests a second. Slow down.")
        self._left -= 1


class _Door:
    def __init__(self, a_second: int, most_open: int) -> None:
        self.allowance, self.most_open, self.open = Allowance(a_second), most_open, 0


def guarded(app: ASGIApp, address: Address) -> ASGIApp:
    guard = _Guard(app, address)
    if not address.origins:
        return guard
    # Outside the guard, since a browser's preflight carries no token.
    methods = ("GET", "POST", "DELETE")
    return CORSMiddleware(guard, sorted(address.origins), methods, ["*"], expose_headers=["mcp-session-id"])


class _Guard:
    def __init__(self, app: ASGIApp, address: Address) -> None:
        self._app, self._address = app, address
        # Apart, so that callers with no token cannot use up the share of those with one.
        self._doors = {
            True: _Door(REQUESTS_A_SECOND, MOST_CONNECTIONS),
            False: _Door(ANONYMOUS_REQUESTS_A_SECOND, MOST_ANONYMOUS_CONNECTIONS),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        has_token = self._has_token(scope, headers)
        door = self._doors[has_token]
        door.open += 1
        try:
            try:
                door.allowance.spend()
                if door.open > door.most_open:
                    raise Refusal(503, f"The server has {door.most_open:,} connections open. Try again shortly.")
                self._check(scope, headers, has_token)
                if scope["type"] == "http":
                    receive = await _with_whole_body(scope, headers, receive)
            except Refusal as refusal:
                return await refusal.response()(scope, receive, send)
            return await self._app(scope, receive, send)
        finally:
            door.open -= 1

    def _check(self, scope: Scope, headers: Headers, has_token: bool) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        if origin and origin not in (f"http://{host}", f"https://{host}", *self._address.origins):
            raise Refusal(403, "That Origin is not allowed. List it in CORS_ORIGINS.")
        if scope["path"].startswith("/webhook/"):
            return  # It comes through a tunnel, under a public name, and its handler checks the signature.
        name = _HOST.fullmatch(host)
        if not name or (name[1] or name[2]) not in self._address.allowed_hosts:
            raise Refusal(403, "That Host is not allowed. Start the server with --allow-host NAME.")
        if not has_token and scope["path"] != "/health":
            raise Refusal(401, "Send the server's token, as `Authorization: Bearer TOKEN`.")

    def _has_token(self, scope: Scope, headers: Headers) -> bool:
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        offered = (bearer.strip() * (scheme.lower() == "bearer"), query.get("token", ""), query.get("apiKey", ""))
        wanted = self._address.token.encode(errors="replace")
        return any(hmac.compare_digest(each.encode(errors="replace"), wanted) for each in offered)


async def _with_whole_body(scope: Scope, headers: Headers, receive: Receive) -> Receive:
    # An upload has its multipart framing on top of the file.
    limit = LARGEST_UPLOAD + 2**16 if scope["path"] == "/api/upload" else LARGEST_BODY
    too_large = Refusal(413, f"The body is over {limit >> 20} MB. Send less.")
    if int(headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    with anyio.move_on_after(BODY_SECONDS) as waiting:
        while True:
            message = await receive()
            body += message.get("body", b"")
            if len(body) > limit:
                raise too_large
            if not message.get("more_body"):
                break
    if waiting.cancelled_caught or message["type"] != "http.request":
        raise Refusal(408, f"The body did not arrive within {BODY_SECONDS} s. Send it again.")
    unread = [{"type": "http.request", "body": bytes(body)}]

    async def replay() -> Message:
        return unread.pop() if unread else await receive()

    return replay
