"""Takes chat messages at once, and answers them later: each once, and those of one chat in order."""

from __future__ import annotations

import hashlib
import logging
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.channels.exchange import Exchange

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

    from hive_nb.addons.host import AddonHost
    from hive_nb.channels.app import App

Response = tuple[int, dict[str, Any]]
MOST_WAITING = 20
MOST_AT_ONCE = 16
REMEMBERED_SECONDS = 24 * 3600
"""Feishu repeats a delivery for up to 7.1 hours."""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Incoming:
    id: str
    """The same in every delivery of this message."""
    chat: str
    thread: str
    """Where in the chat a reply goes, in the platform's terms."""
    sender: str
    text: str


class Inbox:
    def __init__(self, host: AddonHost) -> None:
        self._host = host
        self._seen = host.hive.configuration().home / "deliveries"
        self._chats: dict[str, deque[Exchange]] = {}
        self._tasks: TaskGroup | None = None

    async def serve(self) -> None:
        self._places = anyio.Semaphore(MOST_AT_ONCE)
        async with anyio.create_task_group() as self._tasks:
            try:
                while True:
                    await anyio.to_thread.run_sync(self._forget_old_deliveries)
                    await anyio.sleep(3600)
            finally:
                self._tasks = None

    def accept(self, app: App, message: Incoming) -> Response:
        """Quick, since a platform sends again what is not acknowledged in 3 s."""
        session = f"{self._host.id}:{app.id}:{message.chat}"
        if message.sender not in app.senders:
            log.warning("Ignored %r in %r, who is not among the app's senders.", message.sender, session)
            return 200, {}
        waiting = self._chats.get(session, deque())
        is_answer = bool(waiting) and waiting[0].awaits_answer_from(message.sender)
        if self._tasks is None:
            return 503, {"error": "Hive is starting or stopping. Send it again."}
        if len(waiting) > MOST_WAITING and not is_answer:
            return 429, {"error": f"{MOST_WAITING} messages of this chat are waiting. Send it again later."}
        if not self._is_first_delivery(f"{session}:{message.id}"):
            return 200, {}
        if is_answer:
            waiting[0].answer(message.text)
            return 200, {}
        waiting.append(Exchange(self._host, app, message, session))
        if session not in self._chats:
            self._chats[session] = waiting
            self._tasks.start_soon(self._work_through, session, waiting)
        return 200, {}

    async def _work_through(self, session: str, waiting: deque[Exchange]) -> None:
        try:
            while waiting:
                async with self._places:
                    await waiting[0].carry_out()
                waiting.popleft()
        finally:
            del self._chats[session]
            # The platform takes these as delivered, so only the sender can bring them back.
            with anyio.move_on_after(2, shield=True):
                for exchange in waiting:
                    await exchange.say("Hive was shut down before it answered this. Send it again later.")

    def _is_first_delivery(self, key: str) -> bool:
        """A file, so that this holds over a restart and among several servers."""
        self._seen.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            (self._seen / hashlib.sha256(key.encode(errors="replace")).hexdigest()).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _forget_old_deliveries(self) -> None:
        for path in self._seen.glob("*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - REMEMBERED_SECONDS:
                    path.unlink()
