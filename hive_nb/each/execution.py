"""Runs one worker for each distinct item, `max_workers` at a time."""

from __future__ import annotations

from time import monotonic

import anyio
from anyio import to_thread

from hive_nb.each.assembly import EachAssembly
from hive_nb.each.forecast import Forecast
from hive_nb.each.outcomes import Outcomes
from hive_nb.engine import events
from hive_nb.engine.agent import Agent
from hive_nb.engine.conversation import Turn
from hive_nb.engine.model import ModelError, ModelUnusable
from hive_nb.engine.run import Run
from hive_nb.errors import describe_failure
from hive_nb.redaction import MASK
from hive_nb.runner.execution import Execution
from hive_nb.store.recordings import Take, digest
from hive_nb.text import counted

ALIKE_FAILURES = 20
REPORT_SECONDS = 0.1
_SHOWN = (events.Notice, events.FileSent, events.Progress)
_RESUME = "Running it again pays only for what is missing."


class EachExecution(Execution):
    def __init__(self, assembly: EachAssembly) -> None:
        super().__init__(assembly)
        self._each = assembly
        form = assembly.answer_format
        self._outcomes = Outcomes(assembly.items.index, form.fields if form else None)
        self._total = len(assembly.items.index)
        self._first_position: dict[bytes, int] = {}
        self._positions: dict[str, int] = {}
        self._done = self._failed = self._succeeded = 0
        self._first_error: str | None = None
        self._halt: tuple[events.Status, str] | None = None
        self._sources: set[str] = set()
        self._has_masked = False
        self._forecast = Forecast(self._total, assembly.settings.budget)
        self._reported_at = 0.0
        assembly.job.tally.keeps_steps = False

    async def _work(self, run: Run) -> None:
        run.emit = self._hear
        lanes = min(self._each.settings.max_workers, self._total)
        send, receive = anyio.create_memory_object_stream[tuple[int, str, str]](lanes)

        async def lane() -> None:
            async for position, item, text in receive:
                await self._ask(run, position, item, text)

        try:
            with receive:
                async with run.supervised(), anyio.create_task_group() as workers:
                    run.team.lanes = lanes
                    for _ in range(lanes):
                        workers.start_soon(lane)
                    with send:
                        position = 0
                        async for value in self._each.items.values():
                            if distinct := self._distinct(position, value):
                                await send.send(distinct)
                            elif position % 256 == 0:
                                await anyio.lowlevel.checkpoint()
                            position += 1
        finally:
            with anyio.CancelScope(shield=True):
                await self._each.close_models()

    def _distinct(self, position: int, value: object) -> tuple[int, str, str] | None:
        """The work for an item, unless it repeats another, is unfit, or can no longer be asked."""
        each = self._each
        try:
            raw = each.items.text(value, has_tools=bool(each.role.tools))
        except Exception as error:  # noqa: BLE001 (any object's own __str__ may raise anything)
            self._fail(position, describe_failure(error))
            return None
        item, text = digest(raw), each.redact(raw)
        if MASK in text and not self._has_masked:
            self._has_masked = True
            each.warn(f"Item {position} holds a key or password. It and any others like it are sent with {MASK} there.")
        if (first := self._first_position.setdefault(bytes.fromhex(item), position)) != position:
            self._outcomes.repeats(position, first)
            self._done += 1
            return None
        return None if self._halt and item not in each.recorded else (position, item, text)

    async def _ask(self, run: Run, position: int, item: str, text: str) -> None:
        each = self._each
        if self._halt and item not in each.recorded:
            return
        agent = Agent(run, f"item-{item[:16]}", each.role, f"{each.prompt}\n\nItem:\n{text}")
        each.tapes[agent.id], self._positions[agent.id] = each.tape_for(item), position
        try:
            await agent.work()
        finally:
            del self._positions[agent.id]
            tape = each.tapes.pop(agent.id)
        if agent.unapproved:
            self._fail(position, f"Nobody could be asked to approve {agent.unapproved}.")
        elif agent.status == "done":
            self._outcomes.succeeded(position, agent.value)
            self._done, self._succeeded = self._done + 1, self._succeeded + 1
        elif agent.status == "capped" or isinstance(agent.failure, ModelUnusable) or tape.refusal:
            self._halt = self._halt or (agent.status or "failed", str(agent.error))
        else:
            self._fail(position, str(agent.error))
            if self._failed >= ALIKE_FAILURES and not self._succeeded and isinstance(agent.failure, ModelError):
                self._halt = "failed", f"The first {self._failed} items all failed: {agent.error}"
        self._sources.update(tape.sources)
        self._result.recorded_at = self._result.recorded_at or next(
            (t["recorded_at"] for t in tape.sources.values()), None
        )
        if tape.has_gone_live:
            each.tape.has_gone_live = True
            self._forecast.asked += agent.status != "capped"
            if agent.status in ("done", "capped") and not agent.unapproved:
                self._keep(tape.take(each.cell, run.id, agent.text if agent.status == "done" else None, item=item))
        self._report()

    def _keep(self, take: Take) -> None:
        """At once, so that a crash loses no finished item."""
        try:
            self._each.recordings.add([take])
        except OSError as error:
            self._halt = "failed", f"The finished items cannot be recorded ({error}). Make room on the disk."

    def _fail(self, position: int, error: str) -> None:
        self._outcomes.failed(position, error)
        self._done, self._failed = self._done + 1, self._failed + 1
        self._first_error = self._first_error or error

    def _hear(self, event: events.Event) -> None:
        """Hooks and the store hear of everything. The caller gets progress, not a million events."""
        if isinstance(event, events.ModelCalled):
            self._outcomes.charge(self._positions[event.agent], event.cost.total)
        (self._job.emit if isinstance(event, _SHOWN) else self._job.note)(event)

    def _report(self, *, is_last: bool = False) -> None:
        now, result, forecast = monotonic(), self._result, self._forecast
        forecast.update(result.cost.total, self._done, len(self._first_position), self._each.recorded.unread)
        if not is_last and (warning := forecast.new_warning()):
            self._each.warn(warning)
        if is_last or now - self._reported_at >= REPORT_SECONDS:
            self._reported_at = now
            counts = self._done, self._failed, self._total
            self._job.emit(events.ItemsDone(*counts, result.usage, result.cost, forecast.cost, forecast.seconds_left))

    async def _conclude(self, run: Run) -> None:
        """However it ended, the finished rows are delivered."""
        each, result = self._each, self._result
        self._report(is_last=True)
        progress = f"{self._done:,} of {counted(self._total, 'item')} done."
        if self._job.is_stopping and self._done < self._total:
            result.status, result.error = "stopped", f"Stopped. {progress} {_RESUME}"
        elif self._halt:
            result.status, result.error = self._halt[0], f"{self._halt[1]} {progress} {_RESUME}"
        elif unapproved := run.approvals.failure():
            result.status, result.error = "failed", unapproved
        elif self._failed and not self._succeeded:
            result.status, result.error = "failed", f"Every item failed. The first: {self._first_error}"
        else:
            result.status = "done"
        unfinished = "Not done: the run " + {"stopped": "was stopped.", "capped": "reached its cap."}.get(
            result.status, "failed."
        )
        result.value = await to_thread.run_sync(self._outcomes.frame, unfinished)
        failed = int(result.value["hive_error"].notna().sum())
        result.text = f"{self._total - failed:,} of {counted(self._total, 'item')} answered."
        if failed and result.success:
            each.warn(f"{counted(failed, 'item')} failed: see hive_error. The first: {self._first_error}")
        # Unfinished, it must not replace the very items that the next run needs.
        is_over_source = each.namespace.get(each.options.get("out", "")) is each.options["each"]
        if "out" in each.options and (result.success or (self._succeeded and not is_over_source)):
            await self._bind(
                each.parts.workspace.draft(each.namespace, each.configuration, each.redact, each.changes), result.value
            )

    def _turn(self, run: Run) -> Turn:
        return Turn(self._each.options.get("cell_id"), ())

    def _report_replay(self) -> None:
        result = self._result
        result.replayed = result.success and bool(self._sources) and not self._each.tape.has_gone_live

    def _save_recording(self, run: Run) -> None:
        each = self._each
        if self._sources:
            each.recordings.note_replayed(run.id, self._sources)
        if self._result.success and each.tape.has_gone_live:
            each.recordings.add([each.tape.take(each.cell, run.id, self._result.text)])
