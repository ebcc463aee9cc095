"""One run of a schedule: claim it, run it, deliver the answer, and count the outcome."""

from __future__ import annotations

import logging
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import anyio
from filelock import Timeout

from hive_nb.engine.calling import called
from hive_nb.errors import HiveError, describe_failure
from hive_nb.schedule.timing import now

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.schedule.book import Book
    from hive_nb.schedule.entry import Entry

MOST_FAILURES = 3
TIME_LIMIT_SECONDS = 3600
log = logging.getLogger(__name__)


@dataclass
class Outcome:
    status: str = "stopped"
    answer: str | None = None
    error: str | None = None
    cost: float | None = None
    run_id: str | None = None
    output: str | None = None

    def fail(self, error: str) -> None:
        self.status, self.error = "failed", error


class Firing:
    """The trigger is `clock` or `manual`."""

    def __init__(self, host: AddonHost, book: Book, entry: Entry, trigger: str) -> None:
        self._host, self._book, self._entry, self._trigger = host, book, entry, trigger

    async def fire(self) -> bool:
        """False if it is running elsewhere, or another process got to this time first."""
        turn = self._book.turn_of(self._entry)
        try:
            turn.acquire()
        except Timeout:
            return False
        try:
            if (left := self._book.get(self._entry.id)) and left.running_since:
                self._entry = left
                await self._tell(self._count(Outcome("crashed", error="Its process ended while it ran.")))
            if not self._claim():
                return False
            outcome = Outcome()
            try:
                await self._run(outcome)
                await self._deliver(outcome)
            finally:
                news = self._count(outcome)
            level = logging.WARNING if outcome.error else logging.INFO
            if self._trigger == "clock":
                log.log(level, "The schedule %s: %s", self._entry.name, self._host.redact(outcome.error or "done"))
            await self._tell(news)
            return True
        finally:
            turn.release()

    def _claim(self) -> bool:
        """The next time is saved before anything runs, so that no crash can make one time run twice."""
        with self._book.locked():
            entry = self._book.get(self._entry.id)
            if entry is None or not (entry.is_due() or self._trigger == "manual"):
                return False
            entry.running_since = now()
            if self._trigger == "clock":
                entry.next_run_at = entry.next_time(entry.running_since)
                entry.status = "active" if entry.next_run_at else "done"
            self._book.save(entry)
        self._entry = entry
        return True

    async def _run(self, outcome: Outcome) -> None:
        try:
            limit = float(self._host.config.get("time_limit", TIME_LIMIT_SECONDS))
            with anyio.move_on_after(limit) as clock:
                await (self._run_notebook if self._entry.notebook else self._run_prompt)(outcome)
            if clock.cancelled_caught:
                outcome.fail(f"It was stopped after {limit:g} s. Raise time_limit in the schedule addon's settings.")
        except Exception as error:  # noqa: BLE001 (it is counted, shown and delivered)
            outcome.fail(describe_failure(error))

    async def _run_prompt(self, outcome: Outcome) -> None:
        entry = self._entry
        result = await self._host.hive.adispatch(
            entry.prompt or "",
            variables={},
            tools_on_threads=True,
            cwd=entry.folder,
            budget=entry.budget,
            approve=entry.approve,
            replay="off",
            on_approve=lambda _: None,
            on_ask=lambda _: None,
            **{"model": entry.model} if entry.model else {},  # type: ignore[arg-type]
        )
        outcome.status, outcome.answer, outcome.error = (
            "done" if result.success else "failed",
            result.text,
            result.error,
        )
        outcome.cost, outcome.run_id = result.cost.total, result.run_id

    async def _run_notebook(self, outcome: Outcome) -> None:
        from hive_nb.schedule.notebooks import run_notebook

        await run_notebook(self._entry, self._host.hive.configuration(self._entry.folder), outcome)

    async def _deliver(self, outcome: Outcome) -> None:
        name = self._entry.name
        try:
            await self._send(f"{name} failed: {outcome.error}" if outcome.error else f"{name}:\n{outcome.answer}")
        except Exception as error:  # noqa: BLE001 (other people's code)
            outcome.fail(f"{outcome.error or 'It ran.'} Delivery failed: {describe_failure(error)}")

    async def _tell(self, news: str) -> None:
        if news:
            log.warning(news)
            try:
                await self._send(news)
            except Exception as error:  # noqa: BLE001 (other people's code)
                log.warning("That could not be delivered: %s", self._host.redact(describe_failure(error)))

    async def _send(self, text: str) -> None:
        if name := self._entry.deliver:
            if name not in self._host.channels:
                raise HiveError(f"the process that ran it has no channel {name}. See docs/channels.md.")
            await called(self._host.channels[name].send, self._host.redact(text))

    def _count(self, outcome: Outcome) -> str:
        """Returns what to say if this paused the schedule. It does not wait on the loop, so a shutdown is counted."""
        ran, book, news = self._entry, self._book, ""
        started, row = ran.running_since or now(), self._host.redact.nested(asdict(outcome))
        if outcome.status != "crashed":
            row |= {"trigger": self._trigger, "duration": (now() - started).total_seconds()}
        with book.locked():
            book.record_run(schedule_id=ran.id, name=ran.name, project=ran.project, started_at=started, **row)
            if (entry := book.get(ran.id)) is None:
                return news
            entry.running_since, entry.last_run_at, entry.runs = None, started, entry.runs + 1
            if outcome.status != "stopped":
                entry.error, entry.failures = row["error"], 0 if outcome.status == "done" else entry.failures + 1
            if entry.status == "active" and entry.failures >= MOST_FAILURES:
                entry.status, entry.next_run_at = "paused", None
                news = (
                    f"The schedule {entry.name} is paused after {entry.failures} failures in a row. Fix the cause, "
                    f"then run `%hive_schedule resume {entry.name}`. The last one: {entry.error}"
                )
            elif row.get("trigger") == "clock" and entry.is_due():
                # Else one that takes longer than its interval would run without a break.
                entry.next_run_at = entry.next_time(now())
            book.save(entry)
        return news
