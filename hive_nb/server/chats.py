"""Turns on named sessions: one at a time on each, and different sessions together."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio import to_thread

from hive_nb.engine.events import Event
from hive_nb.engine.result import Result
from hive_nb.errors import HiveError
from hive_nb.history.sessions import LONGEST_NAME
from hive_nb.hive import Hive
from hive_nb.runner.held_sessions import HeldSessions
from hive_nb.runner.job import Job
from hive_nb.server.following import follow
from hive_nb.server.refusal import Refusal
from hive_nb.store.catalogue import Catalogue
from hive_nb.store.store import store_at

LONGEST_MESSAGE = 100_000
MOST_CHATS, MOST_QUEUED = 512, 32
_COUNTS = """
SELECT s.name, 2 * count(DISTINCT coalesce(r.cell_id, r.id)) FILTER (r.status = 'done') AS messages
FROM sessions s LEFT JOIN runs r ON r.session_id = s.id WHERE s.project = ? AND s.name IS NOT NULL
GROUP BY s.name ORDER BY max(r.started_at) DESC
"""
log = logging.getLogger("hive_nb.server")


class Chat:
    """One message and its run."""

    def __init__(self, session: str, prompt: str) -> None:
        self.session, self.prompt = session, prompt
        self.job: Job | None = None
        self.scope = anyio.CancelScope()

    def stop(self) -> None:
        self.scope.cancel()
        if self.job:
            self.job.stop()


class Chats:
    def __init__(self, hive: Hive) -> None:
        self.hive = hive
        self.held = HeldSessions(hive.configuration(), hive.hooks)
        self._open: dict[str, list[Chat]] = {}
        self._count = 0
        self._locks: dict[str, anyio.Lock] = {}
        self._starting = anyio.CapacityLimiter(2)  # More threads would only contend for the interpreter.
        self._is_closing = False

    def admit(self, session: Any, prompt: Any) -> Chat:
        """Raises `Refusal`, or returns a chat that must be given to `run`."""
        if not (
            isinstance(session, str) and session.strip() and len(session) <= LONGEST_NAME and session.isprintable()
        ):
            raise Refusal(400, f"A session's id is one line of 1 to {LONGEST_NAME} characters.")
        if not isinstance(prompt, str) or not prompt.strip():
            raise Refusal(400, "The message is empty or not text. Write a question or a task.")
        if len(prompt) > LONGEST_MESSAGE:
            raise Refusal(413, f"The message is over {LONGEST_MESSAGE:,} characters. Upload it as a file.")
        if self._is_closing:
            raise Refusal(503, "The server is shutting down. Send it again once it is back.")
        if self._count >= MOST_CHATS:
            raise Refusal(503, f"The server has {MOST_CHATS} chats in progress. Try again shortly.")
        if len(self._open.get(session, ())) >= MOST_QUEUED:
            raise Refusal(429, f"That session has {MOST_QUEUED} messages waiting. Wait for their answers.")
        chat = Chat(session, prompt.encode(errors="replace").decode())
        self._open.setdefault(session, []).append(chat)
        self._count += 1
        return chat

    async def run(self, chat: Chat, on_event: Callable[[Event], None]) -> Result:
        result = Result("", "stopped", error="Stopped before it began.")
        try:
            with chat.scope:
                async with self._turn_on(chat.session):
                    conversation = await self.held.take(chat.session)
                    try:
                        start = partial(self.hive.start, chat.prompt, conversation=conversation, tools_on_threads=True)
                        chat.job = job = await to_thread.run_sync(start, limiter=self._starting)
                        if chat.scope.cancel_called:
                            job.stop()
                        # A stopped run is followed to its end, so that the next one sees its turn.
                        with anyio.CancelScope(shield=True):
                            await follow(job, on_event)
                        result = job.result
                    finally:
                        self.held.give_back(conversation)
        except HiveError as error:
            result = Result("", error=str(error))
        finally:
            self._count -= 1
            self._open[chat.session].remove(chat)
            if not self._open[chat.session]:
                del self._open[chat.session]
        if result.status in ("failed", "capped"):
            log.warning("A run on the session %s failed: %s", chat.session, result.error)
        return result

    def stop(self, session: str) -> None:
        for chat in self._open.get(session, ()):
            chat.stop()

    async def close(self, grace_seconds: float) -> None:
        """Let runs finish for a while, then stop the rest. Either way they are stored, and their clients told."""
        self._is_closing = True
        for seconds in (grace_seconds, 5):
            with anyio.move_on_after(seconds):
                while self._count:
                    await anyio.sleep(0.02)
            for session in self._open:
                self.stop(session)

    def sessions(self) -> list[dict[str, Any]]:
        """Blocks."""
        counts = self.hive.sql(_COUNTS, [str(self.hive.configuration().project)])
        return [{"id": name, "messageCount": int(count)} for name, count in counts.to_numpy()]

    def session(self, name: str) -> dict[str, Any]:
        """Blocks."""
        with store_at(self.hive.configuration().db).reading():
            if not self._exists(name):
                raise Refusal(404, "There is no such session.")
            turns = self.hive.sessions.show(name).query("status == 'done'")
        said = [pair for turn in turns.itertuples() for pair in (("user", turn.prompt), ("assistant", turn.answer))]
        return {"id": name, "messages": [{"role": role, "content": content} for role, content in said]}

    async def delete(self, name: str) -> bool:
        """Its runs are stopped first."""
        self.stop(name)
        async with self._turn_on(name):
            if not await to_thread.run_sync(self._exists, name):
                return False
            try:
                await to_thread.run_sync(self.hive.sessions.delete, name)
            except HiveError as error:
                raise Refusal(409, str(error)) from None
            self.held.forget(name)
        return True

    def _exists(self, name: str) -> bool:
        """By its whole name: `hive.sessions` would also take the start of another session's id."""
        configuration = self.hive.configuration()
        return Catalogue(store_at(configuration.db), configuration.project).has_name(name)

    @asynccontextmanager
    async def _turn_on(self, session: str) -> AsyncIterator[None]:
        lock = self._locks.get(session) or self._locks.setdefault(session, anyio.Lock(fast_acquire=True))
        try:
            async with lock:
                yield
        finally:
            if not lock.locked() and not lock.statistics().tasks_waiting:
                self._locks.pop(session, None)
