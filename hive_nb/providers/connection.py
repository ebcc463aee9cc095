"""Sends one request and feeds the events of its response to a reader."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio

from hive_nb import __version__
from hive_nb.engine.model import ModelError, Reply
from hive_nb.providers.endpoint import Endpoint, shown
from hive_nb.providers.failures import Complaint, address_advice, explain_connection
from hive_nb.providers.http import proxy_for
from hive_nb.providers.link import Link
from hive_nb.providers.response import NotHttp, Response
from hive_nb.providers.sse import MAX_EVENT_BYTES, EventParser, EventTooLarge
from hive_nb.providers.wire.reply import Reader
from hive_nb.providers.wire.request import Wire
from hive_nb.redaction import Redactor

MAX_REPLY_BYTES = 128 * 2**20  # Three times a reply of 128,000 tokens, each in an event of its own.
_MAX_ERROR_BYTES = 64 * 2**10
_CLOSING_SECONDS = 0.25
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Connection:
    def __init__(self, endpoint: Endpoint, wire: Wire, environ: Mapping[str, str], redact: Redactor) -> None:
        self.url = endpoint.url(wire.path)
        self._endpoint = endpoint
        self._environ = environ
        self._redact = redact
        headers = {
            "user-agent": f"hive-nb/{__version__}",
            "content-type": "application/json",
            "accept": "text/event-stream",
            "accept-encoding": "identity",
            **wire.headers(endpoint.key),
        }
        try:
            self._link = Link(self.url, headers, environ)
        except ValueError:
            raise ModelError(f"{shown(self.url)!r} is not a valid address. Check base_url.") from None

    async def exchange(self, content: bytes, reader: Reader) -> Reply:
        """A whole reply, or `Complaint` or `ModelError`."""
        was_sent = False

        def on_sent() -> None:
            nonlocal was_sent
            was_sent = True
            reader.listener.sent()

        try:
            async with self._link.post(content, on_sent) as response:
                kind = response.headers.get("content-type", "")
                if response.status != 200 or "json" in kind or "html" in kind:
                    raise await self._refusal(response)
                await self._read(response, reader)
        except OSError as error:
            if not was_sent:
                proxy = proxy_for(self.url, self._environ)
                raise explain_connection(error, self.url, proxy, self._redact) from None
            if isinstance(error, NotHttp):
                raise self._broken(f"did not answer in valid HTTP ({error}). Check it and any proxy", reader) from None
        if not reader.is_whole:
            raise self._broken("broke off before its reply was whole. Try again", reader, retryable=True)
        try:
            return reader.reply()
        except _WRONG_SHAPE:
            raise self._unreadable(reader) from None

    def close(self) -> None:
        self._link.close()

    async def _read(self, response: Response, reader: Reader) -> None:
        parser, size, chunks = EventParser(), 0, response.content()
        try:
            async for chunk in chunks:
                size += len(chunk)
                if size > MAX_REPLY_BYTES:
                    raise self._broken(f"sent a reply of over {MAX_REPLY_BYTES >> 20} MB. Check it", reader)
                for data in parser.feed(chunk):
                    reader.feed(data)
                if reader.has_ended and not response.is_whole:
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

    async def _refusal(self, response: Response) -> Exception:
        content = bytearray()
        try:
            async for chunk in response.content():
                content += chunk
                if len(content) > _MAX_ERROR_BYTES:
                    break
        except OSError:
            pass  # The status says enough.
        body: Any = content[:_MAX_ERROR_BYTES].decode("utf-8", "replace")
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        if response.status != 200 or (isinstance(body, dict) and body.get("error")):
            return Complaint(body, response.status, response.headers)
        return ModelError(
            f"{shown(self.url)} did not answer with a stream of events. {address_advice(self._endpoint)}",
            billed=isinstance(body, dict),
        )

    def _unreadable(self, reader: Reader) -> ModelError:
        return self._broken("sent an event that Hive cannot read. Try again", reader, retryable=True)

    def _broken(self, what: str, reader: Reader, *, retryable: bool = False) -> ModelError:
        message = f"{self._endpoint.provider.name} at {shown(self.url)} {what}."
        return ModelError(message, retryable=retryable, billed=True, usage=reader.final_usage)
