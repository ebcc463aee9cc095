"""An HTTP response as it arrives, parsed by httptools."""

from __future__ import annotations

from collections.abc import AsyncIterator

import httptools

from hive_nb.providers.http import import_httpx
from hive_nb.providers.sockets import Socket

_MOST_BYTES_OF_HEADERS = 2**20  # The parser has no limit of its own.


class NotHttp(ConnectionError):
    """The head of a response cannot be read, and would be the same on another attempt."""


class Response:
    """Raises OSError if it is cut or malformed. The `on_` methods are the parser's."""

    def __init__(self, socket: Socket) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.is_whole = False
        self.leaves_connection_usable = False
        self._socket = socket
        self._pieces: list[bytes] = []
        self._bytes_without_content = 0
        self._fault: Exception | None = None
        self._parser = httptools.HttpResponseParser(self)
        # Slips that small servers and gateways make. They endanger only those who pass a message on.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    async def read_head(self) -> None:
        while not self.status:
            await self._receive()

    def content(self) -> AsyncIterator[bytes]:
        return self._decompressed() if "content-encoding" in self.headers else self._as_sent()

    async def _as_sent(self) -> AsyncIterator[bytes]:
        while self._pieces or not self.is_whole:
            if self._pieces:
                data, self._pieces = b"".join(self._pieces), []
                yield data
            else:
                await self._receive()

    async def _decompressed(self) -> AsyncIterator[bytes]:
        import_httpx()
        import httpx

        encoding = {b"content-encoding": self.headers["content-encoding"].encode()}
        try:
            async for chunk in httpx.Response(self.status, headers=encoding, content=self._as_sent()).aiter_bytes():
                yield chunk
        except httpx.DecodingError as error:
            raise ConnectionError(error) from error

    async def _receive(self) -> None:
        if self._fault:  # Only now, so that what came before the fault has been passed on.
            raise (ConnectionError if self.status else NotHttp)(self._fault)
        if self._bytes_without_content > _MOST_BYTES_OF_HEADERS:
            raise NotHttp("its headers do not end")
        if data := await self._socket.read():
            self._parse(data)
        elif self.status and self.headers.keys().isdisjoint(("content-length", "transfer-encoding")):
            self.is_whole = True
        else:
            raise ConnectionError("the other end hung up")

    def _parse(self, data: bytes) -> None:
        self._bytes_without_content += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fault, self.leaves_connection_usable = error, False
        if self.is_whole:
            del self._parser  # It refers back to this, so both would wait for the garbage collector.

    def on_message_begin(self) -> None:
        if self.is_whole:
            raise ValueError("a second response to one request")
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
        if key == "content-encoding" and key in self.headers:
            text = f"{self.headers[key]}, {text}"
        if not self.status:  # Else it is a trailer.
            self.headers[key] = text

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # Those below only announce the real one.
            self.status = status

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)
        self._bytes_without_content = 0

    def on_message_complete(self) -> None:
        self.is_whole = bool(self.status)
        self.leaves_connection_usable = self.is_whole and self._parser.should_keep_alive()
