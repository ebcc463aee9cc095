"""Messages between the kernel and an agent's process: JSON, then raw buffers. Never pickle."""

from __future__ import annotations

import json
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Received:
    header: dict[str, Any]
    buffers: list[Any]
    descriptors: list[int]


def send(
    link: socket.socket, header: dict[str, Any], buffers: Sequence[Any] = (), descriptors: Sequence[int] = ()
) -> None:
    body = json.dumps([header, [memoryview(buffer).nbytes for buffer in buffers]]).encode()
    length = len(body).to_bytes(8)
    if descriptors:
        socket.send_fds(link, [length], descriptors)
    for part in (body if descriptors else length + body, *buffers):
        link.sendall(part)


def receive(link: socket.socket, *, limit: float = float("inf"), descriptors: int = 0) -> Received:
    """Raises EOFError if the other end is gone, and MemoryError for more than `limit` bytes."""
    start, passed = socket.recv_fds(link, 8, descriptors)[:2] if descriptors else (b"", [])
    length = int.from_bytes(start + _fill(link, bytearray(8 - len(start))))
    if length > limit:
        raise MemoryError
    header, sizes = json.loads(_fill(link, bytearray(length)))
    if sum(sizes) > limit:
        raise MemoryError
    return Received(header, [_fill(link, _allocate(size)) for size in sizes], passed)


def _allocate(size: int) -> Any:
    if size < 1 << 20:
        return bytearray(size)
    import numpy as np

    return np.empty(size, np.uint8)  # Neither zeroed nor in small pages, so several times quicker.


def _fill(link: socket.socket, buffer: Any) -> Any:
    rest = memoryview(buffer)
    while rest:
        if not (count := link.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return buffer
