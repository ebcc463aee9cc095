"""A run as its caller sees it: events to read, questions to answer, and a way to stop it."""

from __future__ import annotations

import asyncio
import itertools
import os
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

import anyio

from hive_nb.engine.approvals import Approval, Decision, Question
from hive_nb.engine.events import Answered, Asked, Event, ReasoningDelta, RunFinished, TextDelta
from hive_nb.engine.result import Result, Tally
from hive_nb.engine.run import Run
from hive_nb.errors import HiveError
from hive_nb.portal import portal
from hive_nb.runner.keyboard import on_interrupt

TICK_SECONDS = 0.05


class Job:
    """Every public method may be called from any thread. One thread reads the events."""

    def __init__(self) -> None:
        self.result = Result(os.urandom(8).hex())
        """Complete once the job has finished."""
        self.tally = Tally(self.result)
        self.listeners: list[Callable[[Event], None]] = [self.tally]
        """Called on the engine's thread with every event but the deltas. They must be quick."""
        self.all_events = True
        """False delivers only `Asked` and `RunFinished`, which spares the reader being woken."""
        self.finished = threading.Event()
        self.started_at = monotonic()
        self.is_stopping = False
        self.run: Run | None = None
        self._reactions: list[Callable[[], None]] = []
        self._loop: asyncio.AbstractEventLoop | None = None
        self._inbox: SimpleQueue[Event | _Errand] = SimpleQueue()
        self._wake_reader: Callable[[], object] | None = None
        self._question_ids = itertools.count(1)
        self._open_questions: dict[int, Future[Any]] = {}

    def stop(self, worker: str | None = None) -> None:
        """Stop one worker, or the whole run."""
        self.is_stopping |= worker is None
        if self._loop and not self.finished.is_set():
            self._loop.call_soon_threadsafe(self._stop, worker)

    def stopped_by_interrupts(self) -> AbstractContextManager[None]:
        """For the reader: in this block an interrupt stops the run and is not raised, so that no event is lost."""
        return on_interrupt(self._hear_interrupt)

    def answer(self, question_id: int, answer: str | None) -> None:
        """Reply to an `Asked` event: `yes`, `no` or `always` for an approval. None means nobody is there."""
        waiting = self._open_questions.pop(question_id, None)
        if waiting and waiting.set_running_or_notify_cancel():
            waiting.set_result(answer)

    def when_stopped(self, react: Callable[[], None]) -> None:
        """On the engine's thread: call this at a stop of the whole run, or now if that has happened."""
        self._reactions.append(react)
        if self.is_stopping:
            react()

    @property
    def was_refused(self) -> bool:
        """The request was wrong, so nothing ran. `result.error` says why."""
        return self.finished.is_set() and not self.result.duration

    def is_waiting_for(self, question_id: int) -> bool:
        return question_id in self._open_questions

    def events(self) -> Iterator[Event | None]:
        """The events up to `RunFinished`, with None in quiet moments. May be called again after an interrupt."""
        while not (self.finished.is_set() and self._inbox.empty()):
            try:
                item = self._inbox.get(timeout=TICK_SECONDS)
            except Empty:
                yield None
                continue
            if isinstance(item, _Errand):
                yield None  # A view's chance to draw before this thread gets busy.
                is_muffled = signal.getsignal(signal.SIGINT) == self._hear_interrupt
                with on_interrupt(signal.default_int_handler) if is_muffled else nullcontext():
                    item.run()
                continue
            if isinstance(item, RunFinished):
                self.finished.wait()
            yield item

    async def aevents(self) -> AsyncIterator[Event | None]:
        """`events` for a reader on an asyncio loop."""
        loop, arrived = asyncio.get_running_loop(), asyncio.Event()
        self._wake_reader = lambda: arrived.is_set() or loop.call_soon_threadsafe(arrived.set)
        while not (self.finished.is_set() and self._inbox.empty()):
            arrived.clear()
            if self._inbox.empty():
                timer = loop.call_later(TICK_SECONDS * 2, arrived.set)
                await arrived.wait()
                timer.cancel()
                yield None
            elif isinstance(item := self._inbox.get(), _Errand):
                item.run()
            else:
                if isinstance(item, RunFinished):
                    self.finished.wait()
                yield item

    def launch(self, work: Callable[[anyio.CancelScope], Awaitable[None]]) -> None:
        """Start `work` on the engine's thread. Stop cancels the scope that it is given."""

        async def run() -> None:
            scope, self._loop = anyio.CancelScope(), asyncio.get_running_loop()
            self.when_stopped(scope.cancel)
            try:
                await work(scope)
            finally:
                self.finish()

        portal().start_task_soon(run)

    def finish(self) -> None:
        self.emit(RunFinished(self.result))
        self.run = None
        self.listeners.clear()
        self._reactions.clear()
        self.finished.set()

    def note(self, event: Event) -> None:
        """Tell the listeners, but not the reader."""
        if type(event) is not TextDelta and type(event) is not ReasoningDelta:
            for listener in self.listeners:
                listener(event)

    def emit(self, event: Event) -> None:
        self.note(event)
        if self.all_events or type(event) is Asked or type(event) is RunFinished:
            self._deliver(event)

    async def approve(self, approval: Approval) -> Decision | None:
        answer = await self._ask(approval)
        if answer is None:
            return None
        return "always" if answer == "always" else "yes" if answer == "yes" else "no"

    async def ask(self, question: Question) -> str | None:
        return await self._ask(question)

    async def in_caller(self, function: Callable[[], Any]) -> Any:
        errand = _Errand(function)
        self._deliver(errand)
        try:
            return await asyncio.wrap_future(errand.outcome)
        finally:
            errand.interrupt()

    async def _ask(self, about: Approval | Question) -> str | None:
        question_id, answer = next(self._question_ids), None
        self._open_questions[question_id] = waiting = Future[Any]()
        self.emit(Asked(question_id, about))
        try:
            answer = await asyncio.wrap_future(waiting)
            return None if answer is None else str(answer)
        finally:
            self._open_questions.pop(question_id, None)
            self.emit(Answered(question_id, about, answer))

    def _deliver(self, item: Event | _Errand) -> None:
        self._inbox.put(item)
        if self._wake_reader:
            with suppress(RuntimeError):  # The reader's loop has closed.
                self._wake_reader()

    def _hear_interrupt(self, *_: object) -> None:
        self.stop()

    def _stop(self, worker: str | None) -> None:
        if worker is None:
            for react in self._reactions:
                react()
        elif self.run and self.run.lead and worker in self.run.team.workers:
            self.run.team.workers[worker].stop("Stopped by the user. Do not start it again.")


class _Errand:
    """A function to run on the reader's thread."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.outcome: Future[Any] = Future()
        self._function = function
        self._can_interrupt = self._interrupted = False

    def run(self) -> None:
        if not self.outcome.set_running_or_notify_cancel():
            return
        try:
            self._can_interrupt = (
                threading.current_thread() is threading.main_thread()
                and signal.getsignal(signal.SIGINT) is signal.default_int_handler
            )
            try:
                value = self._function()
            finally:
                self._can_interrupt = False
            self.outcome.set_result(value)
        except KeyboardInterrupt:
            if not self._interrupted:
                raise
        except (SystemExit, StopIteration) as error:  # Neither may cross into a coroutine.
            self.outcome.set_exception(HiveError(f"The code raised {error!r}."))
        except Exception as error:  # noqa: BLE001 (raised again where it is awaited)
            self.outcome.set_exception(error)

    def interrupt(self) -> None:
        """If it is still running, break into it as the kernel's interrupt would."""
        self.outcome.cancel()
        if self._can_interrupt and hasattr(signal, "pthread_kill"):
            self._interrupted = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
