"""Lets a widget's messages through while its cell blocks the kernel.

The kernel reads the shell channel in order, so a click would wait for the very cell that waits for it. This steps
in front of the kernel's own reader, and takes only messages to one comm. It needs a private attribute of pyzmq's
stream; without that, the widget never says hello, and questions fall back to `input()`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import zmq


@contextmanager
def overheard(kernel: Any, comm_id: str, deliver: Callable[[Any], None]) -> Iterator[Callable[[], None]]:
    """Calls `deliver`, on any thread, with each custom message's content. Yields a function to call while waiting."""
    stream, session = getattr(kernel, "shell_stream", None), kernel.session
    original = getattr(stream, "_recv_callback", None)
    if stream is None or original is None:
        yield lambda: None
        return

    def is_ours(parts: list[Any]) -> bool:
        header, content = parts[1].bytes, parts[4].bytes
        return bool(session.unpack(header)["msg_type"] == "comm_msg" and session.unpack(content)["comm_id"] == comm_id)

    def read(frames: list[Any]) -> Any:
        try:
            _, parts = session.feed_identities(frames, copy=False)
            if is_ours(parts):
                # This checks the signature and records it against replay, so no forwarded message may pass through it.
                return deliver(session.deserialize(parts, copy=False)["content"]["data"].get("content"))
        except (ValueError, LookupError):
            pass  # The kernel reports a malformed message in its own way.
        return original(frames)

    # From ipykernel 7 the stream has a thread of its own. Before, it belongs to the blocked one.
    has_own_thread = getattr(kernel, "shell_channel_thread", None) is not None

    def use(reader: Callable[[list[Any]], Any]) -> None:
        if has_own_thread:
            installed = threading.Event()
            stream.io_loop.add_callback(stream.on_recv, reader, copy=False)
            stream.io_loop.add_callback(installed.set)
            installed.wait(1)
        else:
            stream.on_recv(reader, copy=False)

    use(read)
    try:
        yield (lambda: None) if has_own_thread else (lambda: stream.flush(zmq.POLLIN))
    finally:
        use(original)
