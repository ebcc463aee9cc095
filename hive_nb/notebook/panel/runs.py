"""The kernel's runs as cards, sent to the pages that watch them, and what they have spent."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hive_nb.engine.usage import dollars

if TYPE_CHECKING:
    from hive_nb.engine.result import Result
    from hive_nb.notebook.clicks import Send
    from hive_nb.notebook.panel.cards import Card, LiveRun
    from hive_nb.runner.job import Job
    from hive_nb.views.state import RunState

REFRESH_SECONDS = 0.25
_GLANCE_SECONDS = 0.025  # An answer need not wait for the next refresh.
MOST_KEPT = 50


class Runs:
    """A finished run is kept only as its card, since its result holds the user's data."""

    def __init__(self, broadcast: Send) -> None:
        self._broadcast = broadcast
        self._lock = threading.RLock()
        self._live: dict[str, LiveRun] = {}
        self._cards: dict[str, Card] = {}
        self._watchers: set[str] = set()
        self._spent, self._has_unpriced, self._finished = 0.0, False, 0
        self._last_summary: Card = {}
        self._is_ticking = False

    def add(self, job: Job, state: RunState, conclude: Callable[[Result], Card] | None = None, **details: Any) -> None:
        """Someone else reads the job's events into `state`. `conclude` adds to the card of a finished run."""
        from hive_nb.notebook.panel.cards import LiveRun

        with self._lock:
            self._live[job.result.run_id] = LiveRun(job, state, {"origin": "cell", **details}, conclude)
            self._cards[job.result.run_id] = {}
            if not self._is_ticking:
                self._is_ticking = True
                threading.Thread(target=self._tick, name="hive-panel-runs", daemon=True).start()

    def stop(self, run: str, worker: str | None) -> None:
        if live := self._live.get(run):
            live.job.stop(worker)

    def answer(self, run: str, question: int, answer: str) -> None:
        if live := self._live.get(run):
            live.job.answer(question, answer)

    def is_chatting(self) -> bool:
        return any(not live.is_cell for live in list(self._live.values()))

    def watch(self, page: str, visible: bool) -> None:
        """Runs are drawn only while some page shows them."""
        with self._lock:
            (self._watchers.add if visible else self._watchers.discard)(page)
            self._send(everything=True)

    def update(self, run: str, **details: Any) -> None:
        with self._lock:
            if run in self._cards and run not in self._live:
                self._cards[run] |= details
                self._send(everything=True)

    def replace_chat(self, turns: list[Card]) -> None:
        with self._lock:
            self._cards = {run: card for run, card in self._cards.items() if card.get("origin") != "chat"}
            self._cards |= {turn["id"]: turn | {"origin": "chat"} for turn in turns}
            self._send(everything=True)

    def _tick(self) -> None:
        while True:
            due = time.monotonic() + REFRESH_SECONDS
            time.sleep(_GLANCE_SECONDS)
            while time.monotonic() < due and not any(live.is_over for live in list(self._live.values())):
                time.sleep(_GLANCE_SECONDS)
            with self._lock:
                self._is_ticking = False
                self._send()
                self._is_ticking = bool(self._live)
                if not self._is_ticking:
                    return

    def _send(self, *, everything: bool = False) -> None:
        changed = {}
        for run, live in list(self._live.items()):
            known = self._cards[run]
            card = self._retire(run) if live.is_over else live.card() if self._watchers else known
            changed[run] = {name: value for name, value in card.items() if name not in known or known[name] != value}
            self._cards[run] = card
        for run in [run for run in self._cards if run not in self._live][:-MOST_KEPT]:
            del self._cards[run]
        summary, cards = self._summary(), self._cards if everything else changed
        cards = {run: card for run, card in cards.items() if card and self._watchers}
        if everything or cards or summary != self._last_summary:
            self._last_summary = summary
            self._broadcast({"summary": summary, "order": list(self._cards), "cards": cards})

    def _retire(self, run: str) -> Card:
        live = self._live.pop(run)
        result = live.job.result
        self._finished += 1
        self._spent += result.cost.total or 0
        self._has_unpriced |= result.cost.total is None
        return live.last_card()

    def _summary(self) -> Card:
        costs = [live.job.result.cost.total for live in self._live.values()]
        spent = self._spent + sum(filter(None, costs))
        is_partial = self._has_unpriced or None in costs
        return {
            "spend": dollars(None) if is_partial and not spent else dollars(spent) + " + unknown" * is_partial,
            "running": len(self._live),
            "waiting": sum(len(live.state.questions) for live in self._live.values()),
            "finished": self._finished,
        }
