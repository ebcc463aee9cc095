"""One run from start to end: let the agents work, then apply and record the outcome."""

from __future__ import annotations

from functools import partial
from time import monotonic

import anyio
from anyio import to_thread

from hive_nb.engine.conversation import Turn
from hive_nb.engine.events import RunFinished, RunStarted
from hive_nb.engine.messages import Message
from hive_nb.engine.run import Run
from hive_nb.errors import HiveError, describe_failure
from hive_nb.redaction import MASK
from hive_nb.runner import preparation
from hive_nb.runner.announcer import Announcer
from hive_nb.runner.assembly import Assembly
from hive_nb.store.recorder import Recorder
from hive_nb.workspace.workspace import Draft

HOOKS_AFTER_STOP_SECONDS = 0.4


class Execution:
    def __init__(self, assembly: Assembly) -> None:
        self._assembly, self._job, self._result = assembly, assembly.job, assembly.job.result
        self._result.model = assembly.models.lead

    def launch(self) -> None:
        self._assembly.store.begin_run()
        self._job.launch(self._run_with_hooks)

    async def _run_with_hooks(self, stop: anyio.CancelScope) -> None:
        assembly, job = self._assembly, self._job
        hooks = assembly.parts.registry.hooks
        announcer = Announcer(hooks, assembly.warn, run_id=job.result.run_id, session_id=assembly.conversation.id)
        job.listeners.append(announcer)
        async with anyio.create_task_group() as telling:
            telling.start_soon(announcer.serve)
            try:
                await self._run(stop)
                announcer(RunFinished(job.result))
            finally:
                job.listeners.remove(announcer)
                announcer.close()
            # Slow hooks must not make Stop slow.
            job.when_stopped(partial(_cancel_soon, telling.cancel_scope))

    async def _run(self, stop: anyio.CancelScope) -> None:
        assembly, job, result = self._assembly, self._job, self._result
        cell_id = assembly.options.get("cell_id")
        recorder = Recorder(
            assembly.store.journal,
            assembly.redact,
            assembly.conversation,
            id=result.run_id,
            project=str(assembly.configuration.project),
            cell_id=cell_id,
            prompt=assembly.prompt,
            role=assembly.role.name,
            model=result.model,
            budget=assembly.settings.budget,
        )
        job.listeners.append(recorder)
        job.emit(RunStarted(result.run_id, assembly.prompt, result.model, assembly.settings.budget))
        job.run = run = assembly.new_run()
        try:
            with stop:
                async with anyio.create_task_group() as beside:
                    beside.start_soon(assembly.draft.warm)
                    if assembly.role.tools:
                        await preparation.prepare(assembly.setup, list(assembly.parts.registry.handlers["run"]))
                    await self._work(run)
                    beside.cancel_scope.cancel()
            await self._conclude(run)
        except Exception as error:  # noqa: BLE001 (a failure comes back as a result)
            result.status, result.error = "failed", assembly.redact(describe_failure(error))
        await assembly.draft.aclose()

        result.changes = {change.name: change.summary for change in assembly.changes.reversible}
        result.irreversible = list(assembly.changes.irreversible)
        assembly.parts.undo.add(assembly.changes, assembly.settings.undo_memory * 2**20)
        if turn := self._turn(run):
            assembly.conversation.record(turn)
        self._report_replay()
        result.duration = monotonic() - job.started_at
        recorder.finish(result, turn)
        for problem in await to_thread.run_sync(self._save, run):
            assembly.warn(problem)

    async def _work(self, run: Run) -> None:
        await run.execute(self._assembly.role, self._assembly.prompt, self._assembly.history)

    async def _conclude(self, run: Run) -> None:
        """Only a run that succeeded, with every approval that it needed, changes a variable."""
        assembly, result, lead = self._assembly, self._result, run.lead
        if lead:
            result.text = lead.text
        if lead is None or self._job.is_stopping:
            result.status, result.error = "stopped", "Stopped. No variable was changed."
        elif lead.status != "done":
            result.status = lead.status or "failed"
            result.error = " ".join(filter(None, (lead.error, run.approvals.failure())))
        elif unapproved := run.approvals.failure():
            result.status, result.error = "failed", unapproved
        else:
            await self._bind(assembly.draft, lead.value)
            result.status, result.value, result.code = "done", lead.value, assembly.draft.code()
            if MASK in result.code:
                result.code = f"# Put the real value in place of each {MASK}.\n{result.code}"

    async def _bind(self, draft: Draft, answer: object) -> None:
        assembly = self._assembly
        out = {assembly.options["out"]: answer} if "out" in assembly.options else {}
        files = len(assembly.changes.reversible)
        if out or draft.ledger.kept:
            self._result.variables = await to_thread.run_sync(draft.commit, out)
        if out:
            assembly.parts.answers[assembly.cell] = id(answer)
        if assembly.is_scratch:
            del assembly.changes.reversible[files:]

    def _turn(self, run: Run) -> Turn | None:
        if (lead := run.lead) is None:
            return None
        result, cell_id = self._result, self._assembly.options.get("cell_id")
        if not result.success and any(message.role == "assistant" for message in lead.turn):
            lead.add(Message("assistant", f"[This turn did not succeed, so nothing was kept. {result.error}]"))
        if lead.compacted:
            return Turn(cell_id, tuple(lead.messages), compacted=True, uncompacted=tuple(lead.turn))
        return Turn(cell_id, tuple(lead.turn))

    def _report_replay(self) -> None:
        tape, result = self._assembly.tape, self._result
        result.replayed = result.success and bool(tape.sources) and not tape.has_gone_live
        result.recorded_at = min((take["recorded_at"] for take in tape.sources.values()), default=None)
        if take := tape.shown_from_record:
            self._assembly.warn(
                f"This is the answer recorded on {take['recorded_at'][:10]}. That run used "
                f"{', '.join(take['live_only'])}, so nothing was run again, and no variable of it was made."
            )

    def _save(self, run: Run) -> list[str]:
        """Blocks on the disk. Returns what could not be written."""
        problems = []
        try:
            self._save_recording(run)
        except OSError as error:
            problems.append(f"This run could not be recorded for replay: {error}")
        try:
            self._assembly.store.end_run()
        except HiveError as error:
            problems.append(f"This run is not in the tables yet; it will be once writing works again. {error}")
        return problems

    def _save_recording(self, run: Run) -> None:
        """A failed or stopped run is never replayed. One that reached its cap goes on from where it got to."""
        assembly, result, tape = self._assembly, self._result, self._assembly.tape
        if result.status not in ("done", "capped") or assembly.role.driver:
            return
        if assembly.serves_once:
            assembly.parts.served.update([result.run_id, *tape.sources])
        if tape.has_gone_live or run.approvals.has_asked:
            answer = result.text if result.success else None
            tape.disregard(assembly.own_output)
            take = tape.take(assembly.cell, result.run_id, answer, approvals=run.approvals.granted)
            assembly.recordings.add([take])
        elif tape.sources:
            assembly.recordings.note_replayed(result.run_id, tape.sources)
            assembly.recordings.note_session(assembly.cell, assembly.conversation.id)


def _cancel_soon(scope: anyio.CancelScope) -> None:
    scope.deadline = min(scope.deadline, anyio.current_time() + HOOKS_AFTER_STOP_SECONDS)
