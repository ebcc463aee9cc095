"""What both WebSockets share: the envelope, and an outbox that makes no run wait for a client."""

from __future__ import annotations

import asyncio
import itertools
import json
import logging
import time
from collections import deque
from contextlib import suppress
from typing import Any, ClassVar

from starlette.websockets import WebSocket, WebSocketDisconnect

from hive_nb.errors import HiveError, describe_failure
from hive_nb.server.commands import Commands, carry_out
from hive_nb.server.guard import Allowance
from hive_nb.server.refusal import Refusal, json_object
from hive_nb.text import did_you_mean, one_line

LARGEST_BACKLOG = 16 * 2**20
FRAMES_A_SECOND = 500
_encode = json.JSONEncoder(default=str, separators=(",", ":")).encode
log = logging.getLogger("hive_nb.server")


class Connection:
    methods: ClassVar[Commands]

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._outbox: deque[str | dict[str, Any]] = deque()
        self._backlog = 0
        self._has_mail = asyncio.Event()
        self._ended = asyncio.Event()
        self._ids = itertools.count(1)

    @property
    def is_flushed(self) -> bool:
        return self._ended.is_set() or not self._has_mail.is_set()

    async def serve(self) -> None:
        """Until the client leaves, or falls too far behind."""
        await self._socket.accept()
        tasks = [asyncio.create_task(work) for work in (self._read(), self._write())]
        for task in tasks:
            task.add_done_callback(lambda _: self._ended.set())
        try:
            await self._ended.wait()
        finally:
            self._ended.set()
            for task in tasks:
                task.cancel()

    def event(self, name: str, data: dict[str, Any]) -> None:
        self._post(_encode(self._event(name, data)))

    def delta(self, name: str, data: dict[str, Any]) -> bool:
        """Text that waits to be sent is joined to the text before it. Returns whether this took a frame of its own."""
        last = self._outbox[-1] if self._outbox else None
        ignoring = {"text": "", "seq": 0}
        if isinstance(last, dict) and last["event"] == name and last["data"] | ignoring == data | ignoring:
            last["data"]["text"] += data["text"]
            self._add_to_backlog(len(data["text"]))
            return False
        self._post(self._event(name, data))
        return True

    def _event(self, name: str, data: dict[str, Any]) -> dict[str, Any]:
        return _envelope(f"event-{next(self._ids)}", "event") | {"event": name, "data": data}

    def _post(self, frame: str | dict[str, Any]) -> None:
        if not self._ended.is_set():
            self._outbox.append(frame)
            self._has_mail.set()
            self._add_to_backlog(_size(frame))

    def _add_to_backlog(self, size: int) -> None:
        self._backlog += size
        if self._backlog > LARGEST_BACKLOG:
            self._outbox.clear()
            self._ended.set()
            log.warning("A client fell %d MB behind, and was dropped.", LARGEST_BACKLOG >> 20)

    async def _write(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # Starlette raises the second once the socket has closed.
            while await self._has_mail.wait():
                while self._outbox:
                    frame = self._outbox.popleft()
                    self._backlog -= _size(frame)
                    await self._socket.send_text(frame if isinstance(frame, str) else _encode(frame))
                self._has_mail.clear()

    async def _read(self) -> None:
        allowance = Allowance(FRAMES_A_SECOND)
        while (message := await self._socket.receive())["type"] == "websocket.receive":
            try:
                frame = json_object(message.get("text") or message.get("bytes") or "")
            except Refusal:
                continue  # With no id there is nothing to answer.
            if frame.get("type") == "req" and isinstance(frame.get("id"), str | int):
                outcome = await self._outcome(frame, allowance)
                self._post(_encode(_envelope(frame["id"], "res") | outcome))

    async def _outcome(self, frame: dict[str, Any], allowance: Allowance) -> dict[str, Any]:
        name, given = one_line(str(frame.get("method")), 80), frame.get("params") or {}
        try:
            allowance.spend()
            if name not in self.methods:
                raise Refusal(404, f"There is no method {name!r}.{did_you_mean(name, self.methods)}")
            if not isinstance(given, dict):
                raise Refusal(400, "params must be an object.")
            method = self.methods[name]
            known = {key: value for key, value in given.items() if key in method.parameters["properties"]}
            return {"success": True, "result": await carry_out(method, self, known)}
        except HiveError as error:
            code, message = error.code if isinstance(error, Refusal) else "VALIDATION", str(error)
        except Exception as error:  # noqa: BLE001 (one request must not end the connection's other runs)
            log.error("%s failed: %s", name, describe_failure(error))
            code, message = "INTERNAL", "The request failed. See the server's log."
        return {"success": False, "error": {"code": code, "message": message}}


def _envelope(id: str | int, kind: str) -> dict[str, Any]:
    return {"id": id, "type": kind, "timestamp": time.time_ns() // 10**6}


def _size(frame: str | dict[str, Any]) -> int:
    return len(frame) if isinstance(frame, str) else 200 + len(frame["data"]["text"])
