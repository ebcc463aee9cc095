"""Sends one request and feeds the events of its response to a reader."""

from __future__ import annotations

import json
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import anyio
import httpx

from hive_nb import __version__
from hive_nb.engine.model import ModelError, Reply
from hive_nb.providers.endpoint import Endpoint, shown
from hive_nb.providers.failures import Complaint, address_advice, explain_connection
from hive_nb.providers.http import CONNECT_SECONDS, new_transport, proxy_for
from hive_nb.providers.sse import MAX_EVENT_BYTES, EventParser, EventTooLarge
from hive_nb.providers.wire.reply import Reader
from hive_nb.providers.wire.request import Wire
from hive_nb.redaction import Redactor

MAX_REPLY_BYTES = 128 * 2**20  # Three times a reply of 128,000 tokens, each in an event of its own.
_MAX_ERROR_BYTES = 64 * 2**10
_CLOSING_SECONDS = 0.25
_TIMEOUTS = {"timeout": {"connect": CONNECT_SECONDS}}
_NETWORK_ERRORS = (httpx.RequestError, ssl.SSLError)  # httpx lets a TLS error in mid-stream through.
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)

_parsed_url = lru_cache(maxsize=64)(httpx.URL)


class _Body(httpx.AsyncByteStream):
    """Is read only once the connection stands, which tells a request that left from one that did not."""

    def __init__(self, content: bytes, on_sent: Callable[[], None]) -> None:
        self._content = content
        self._on_sent = on_sent
        self.was_sent = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.was_sent = True
        self._on_sent()
        yield self._content


class Connection:
    def __init__(self, endpoint: Endpoint, wire: Wire, environ: Mapping[str, str], redact: Redactor) -> None:
        self.url = endpoint.url(wire.path)
        self._endpoint = endpoint
        self._environ = environ
        self._redact = redact
        try:
            self._address = _parsed_url(self.url)
        except (httpx.InvalidURL, UnicodeError):
            raise ModelError(f"{shown(self.url)!r} is not a valid address. Check base_url.") from None
        self._headers = {
            "host": self._address.netloc.decode("ascii"),
            "user-agent": f"hive-nb/{__version__}",
            "content-type": "application/json",
            "accept": "text/event-stream",
            "accept-encoding": "identity",
            **wire.headers(endpoint.key),
        }
        self._transport = new_transport(self.url, environ)

    async def exchange(self, content: bytes, reader: Reader) -> Reply:
        """A whole reply, or `Complaint` or `ModelError`."""
        body = _Body(content, reader.listener.sent)
        headers = {**self._headers, "content-length": str(len(content))}
        try:
            request = httpx.Request("POST", self._address, headers=headers, stream=body, extensions=_TIMEOUTS)
            response = await self._transport.handle_async_request(request)
            try:
                await self._read(response, reader)
            finally:
                await response.aclose()
        except _NETWORK_ERRORS as error:
            if not body.was_sent:
                proxy = proxy_for(self.url, self._environ)
                raise explain_connection(error, self.url, proxy, self._redact) from None
        if not reader.is_whole:
            raise self._broken("broke off before its reply was whole. Try again", reader, retryable=True)
        try:
            return reader.reply()
        except _WRONG_SHAPE:
            raise self._unreadable(reader) from None

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _read(self, response: httpx.Response, reader: Reader) -> None:
        kind = response.headers.get("content-type", "")
        if response.status_code != 200 or "json" in kind or "html" in kind:
            raise await self._refusal(response)
        parser, size = EventParser(), 0
        # Each layer of httpx costs a microsecond an event, so the decoding ones are used only when needed.
        chunks = response.aiter_bytes() if "content-encoding" in response.headers else aiter(response.stream)  # type: ignore[arg-type]
        try:
            async for chunk in chunks:
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise self._broken(f"sent a reply of over {MAX_REPLY_BYTES >> 20} MB. Check it", reader)
                for data in parser.feed(chunk):
                    reader.feed(data)
                if reader.has_ended:
                    # Reading to the end lets the connection be used again.
                    with anyio.move_on_after(_CLOSING_SECONDS):
                        async for _ in chunks:
                            pass
                    return
            for data in parser.finish():
                reader.feed(data)
            reader.has_ended = True
        except EventTooLarge:
            raise self._broken(f"sent an event of over {MAX_EVENT_BYTES >> 20} MB. Check it", reader) from None
        except _WRONG_SHAPE:
            raise self._unreadable(reader) from None

    async def _refusal(self, response: httpx.Response) -> Exception:
        content = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > _MAX_ERROR_BYTES:
                    break
        except _NETWORK_ERRORS:
            pass  # The status says enough.
        body: Any = content[:_MAX_ERROR_BYTES].decode("utf-8", "replace")
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        if response.status_code != 200 or (isinstance(body, dict) and body.get("error")):
            return Complaint(body, response.status_code, response.headers)
        return ModelError(
            f"{shown(self.url)} did not answer with a stream of events. {address_advice(self._endpoint)}",
            billed=isinstance(body, dict),
        )

    def _unreadable(self, reader: Reader) -> ModelError:
        return self._broken("sent an event that Hive cannot read. Try again", reader, retryable=True)

    def _broken(self, what: str, reader: Reader, *, retryable: bool = False) -> ModelError:
        message = f"{self._endpoint.provider.name} at {shown(self.url)} {what}."
        return ModelError(message, retryable=retryable, billed=True, usage=reader.final_usage)
