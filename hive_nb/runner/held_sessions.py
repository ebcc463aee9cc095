"""Named sessions held in memory, for a server: reading one from DuckDB takes tens of milliseconds, under a lock."""

from __future__ import annotations

import os
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio import to_thread

from hive_nb.configuration import Configuration
from hive_nb.engine.conversation import Conversation
from hive_nb.engine.hooks import HookEvent, Hooks
from hive_nb.store.sessions import named_conversation, named_id
from hive_nb.store.store import store_at

MOST_HELD, MOST_CHARACTERS = 512, 50_000_000
_OTHERS_RUNS = """
SELECT s.id, count(r.id) FILTER (r.journal IS DISTINCT FROM $2 AND r.status <> 'running')
FROM sessions s LEFT JOIN runs r ON r.session_id = s.id WHERE s.project = $1 AND s.name IS NOT NULL GROUP BY s.id
"""
Stamp = tuple[int, int, frozenset[tuple[str, int]]]


class _Held(NamedTuple):
    conversation: Conversation
    others_runs: int
    characters: int


class HeldSessions:
    """For one event loop, and one run at a time on each session. Other processes' turns and deletions are noticed."""

    def __init__(self, configuration: Configuration, hooks: Hooks) -> None:
        self._store, self._project = store_at(configuration.db), configuration.project
        self._journals = Path(f"{configuration.db}.journals")
        self._held: OrderedDict[str, _Held] = OrderedDict()
        self._characters = 0
        self._others_runs: dict[str, int] = {}
        """For every named session that is stored, by id: how many runs other processes have added to it."""
        self._taken: dict[str, int] = {}
        self._outdated: set[str] = set()
        self._addons_runs = 0
        self._stored_while_counting: set[str] | None = None
        self._counted_at: Stamp | None = None
        self._counting = anyio.Lock(fast_acquire=True)
        hooks.on("session:end", self._note_run, description="of the server's sessions")

    async def take(self, name: str) -> Conversation:
        """Each must be followed by `give_back`."""
        await self.refresh()
        id = named_id(self._project, name)
        is_outdated, held, others_runs = id in self._outdated, self._forget(id), self._others_runs.get(id)
        if others_runs is None:
            conversation = Conversation(id, name, is_listed=True)
        elif held and held.others_runs == others_runs and not is_outdated:
            conversation = held.conversation
        else:
            conversation = await to_thread.run_sync(named_conversation, self._store, self._project, name)
        self._taken[id] = others_runs or 0
        return conversation

    def give_back(self, conversation: Conversation) -> None:
        id = conversation.id
        others_runs = self._taken.pop(id)
        if not conversation.is_stored:
            return
        self._others_runs.setdefault(id, 0)
        if self._stored_while_counting is not None:
            self._stored_while_counting.add(id)
        characters = sum(len(message.text) for turn in conversation.turns for message in turn.messages)
        self._held[id] = _Held(conversation, others_runs, characters)
        self._characters += characters
        while len(self._held) > MOST_HELD or self._characters > MOST_CHARACTERS:
            self._forget(next(iter(self._held)))

    def forget(self, name: str) -> None:
        self._forget(named_id(self._project, name))

    def _forget(self, id: str) -> _Held | None:
        self._outdated.discard(id)
        if held := self._held.pop(id, None):
            self._characters -= held.characters
        return held

    async def _note_run(self, event: HookEvent) -> None:
        """On the engine's thread. A channel or a schedule in this process may use a session too."""
        if event.session_id not in self._taken:
            self._addons_runs += 1
            if event.session_id in self._held:
                self._outdated.add(event.session_id)

    async def refresh(self) -> None:
        """One query serves every request that waited for it, and none is made while the files are as they were."""
        earlier = self._counted_at
        if earlier == self._stamp():
            return
        async with self._counting:
            if self._counted_at is not earlier and self._counted_at == self._stamp():
                return
            self._stored_while_counting = stored = set[str]()
            try:
                self._counted_at, counts = await to_thread.run_sync(self._count)
            finally:
                self._stored_while_counting = None
            self._others_runs = dict.fromkeys(stored, 0) | counts

    def _count(self) -> tuple[Stamp, dict[str, int]]:
        before = self._stamp()
        with self._store.reading() as connection:
            counts = connection.execute(_OTHERS_RUNS, [str(self._project), self._store.journal.path.stem]).fetchall()
        # Reading folds the journals in, which itself changes the database's file.
        return (self._stamp()[0], *before[1:]), dict(counts)

    def _stamp(self) -> Stamp:
        """Changes whenever anyone else has written."""
        own, changed_at, journals = self._store.journal.path.name, 0, set()
        with suppress(OSError), os.scandir(self._journals) as entries:
            journals = {(e.name, e.stat().st_size) for e in entries if e.name.endswith(".journal") and e.name != own}
        with suppress(OSError):
            changed_at = self._store.path.stat().st_mtime_ns
        return changed_at, self._addons_runs, frozenset(journals)
