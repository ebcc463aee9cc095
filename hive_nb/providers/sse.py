"""Server-sent events, read from bytes that may be split anywhere."""

from __future__ import annotations

from codecs import BOM_UTF8

MAX_EVENT_BYTES = 16 * 2**20


class EventTooLarge(ValueError):
    pass


class EventParser:
    """Gives each event's data. Names and ids are dropped: every provider repeats the name in the data.

    Lines are split as bytes, because `str.splitlines` also breaks at U+2028, which JSON may carry raw.
    """

    def __init__(self) -> None:
        self._unfinished_line = bytearray()
        self._data = bytearray()
        self._after_carriage_return = False

    def feed(self, chunk: bytes) -> list[str]:
        """The events that these bytes complete."""
        if chunk and (self._after_carriage_return or b"\r" in chunk):
            chunk = self._with_line_feeds(chunk)
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._unfinished_line:
            lines[0] = bytes(self._unfinished_line) + lines[0]
            self._unfinished_line.clear()
        if rest:
            self._unfinished_line += rest

        events, data = [], self._data
        for line in lines:
            if line:
                field, _, value = line.partition(b":")
                if field == b"data" or field == BOM_UTF8 + b"data":
                    data += value.removeprefix(b" ")
                    data += b"\n"
            elif data:
                if len(data) > MAX_EVENT_BYTES:
                    raise EventTooLarge
                events.append(data[:-1].decode("utf-8", "replace"))
                data.clear()
        if len(data) + len(self._unfinished_line) > MAX_EVENT_BYTES:
            raise EventTooLarge
        return events

    def finish(self) -> list[str]:
        """At the end of the stream: a last event that had no blank line after it."""
        return self.feed(b"\n\n")

    def _with_line_feeds(self, chunk: bytes) -> bytes:
        rest = chunk.removeprefix(b"\n") if self._after_carriage_return else chunk
        self._after_carriage_return = chunk.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
