"""The coordinator's workers, and the tools that start and stop them."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from hive_nb.engine.agent import Agent
from hive_nb.engine.budget import CapReached
from hive_nb.engine.tools import Tool, ToolError, ToolResult, parameters
from hive_nb.text import clip

if TYPE_CHECKING:
    from anyio.abc import TaskGroup

    from hive_nb.engine.roles import Role

LONGEST_REPORT = 8000


class Team:
    def __init__(self, tasks: TaskGroup, max_workers: int) -> None:
        self.workers: dict[str, Agent] = {}
        self._tasks = tasks
        self._max_workers = max_workers
        self._places = anyio.Semaphore(max_workers)
        self.lanes = 0
        """In a run over items: how many are worked on at once."""
        self._unfinished = 0
        self._unreported: dict[str, anyio.Event] = {}
        self._cap_error: str | None = None

    @property
    def busy(self) -> int:
        """How many workers are at work, or about to be."""
        return self.lanes or min(self._unfinished, self._max_workers)

    def place_for(self, agent: Agent) -> AbstractAsyncContextManager[object]:
        return self._places if agent.parent else nullcontext()

    async def delegate(
        self,
        lead: Agent,
        role: str,
        task: str,
        model: str = "",
        max_turns: int | None = None,
        background: bool = False,
    ) -> ToolResult:
        run = lead.run
        chosen = run.roles.get(role)
        if chosen is None or role == "coordinator":
            raise ToolError(f"There is no worker role {role!r}. Choose from: {', '.join(_worker_roles(run.roles))}.")
        if not task.strip():
            raise ToolError("The task is empty. Say what the worker should do.")
        # A read-only lead must not gain rights through a worker.
        chosen = replace(
            chosen, max_turns=max_turns or chosen.max_turns, read_only=chosen.read_only or lead.role.read_only
        )
        worker = Agent(run, f"w{len(self.workers) + 1}", chosen, run.redact(task), lead, model)
        self.workers[worker.id] = worker
        self._unfinished += 1
        if background:
            self._unreported[worker.id] = anyio.Event()
            self._tasks.start_soon(self._work, worker)
            return ToolResult(f"Started {worker.id}. Its report will follow.", worker=worker.id)
        await self._work(worker)
        return ToolResult(_report(worker), is_error=worker.status != "done", worker=worker.id)

    async def stop_worker(self, lead: Agent, task_id: str, reason: str = "") -> str:
        worker = self.workers.get(task_id)
        if worker is None:
            raise ToolError(f"There is no worker {task_id!r}. Started so far: {', '.join(self.workers) or 'none'}.")
        if worker.status is not None:
            return f"{task_id} had already ended."
        worker.stop(f"Stopped by the coordinator. {reason}".strip())
        return f"Stopped {task_id}."

    async def reports_for(self, agent: Agent, *, wait: bool, expected: list[str] | None) -> str:
        """What background workers have to report. With `wait`, at least one report if any is due.

        A replay names the `expected` ones, so that it does not matter which finishes first this time.
        """
        if agent.parent or not self.workers:
            return ""
        expected = [name for name in expected if name in self._unreported] if expected is not None else None
        for name in expected or ():
            await self._unreported[name].wait()
        if wait and self._unreported and not expected:
            expected = None
            await self._first_report()
        if self._cap_error:
            raise CapReached(self._cap_error)
        ended = [name for name, finished in self._unreported.items() if finished.is_set()]
        ended = ended if expected is None else expected
        agent.run.tape.note_reports(agent, ended)
        for name in ended:
            del self._unreported[name]
        return "\n\n".join(f"Report from {name}:\n{_report(self.workers[name])}" for name in ended)

    async def _first_report(self) -> None:
        async with anyio.create_task_group() as race:

            async def wait_for(finished: anyio.Event) -> None:
                await finished.wait()
                race.cancel_scope.cancel()

            for finished in self._unreported.values():
                race.start_soon(wait_for, finished)

    async def _work(self, worker: Agent) -> None:
        try:
            await worker.work()
        finally:
            self._unfinished -= 1
            if worker.status == "capped":
                self._cap_error = worker.error
            if worker.id in self._unreported:
                self._unreported[worker.id].set()

    def tools(self, roles: Mapping[str, Role]) -> list[Tool]:
        listing = "\n".join(f"- {name}: {role.description}" for name, role in _worker_roles(roles).items())
        text = {"type": "string"}
        agent = Tool(
            "agent",
            "Give a task to a worker and get its report. Calls in one reply run in parallel. A worker sees the "
            f"variables and its task, not this conversation. Roles:\n{listing}",
            parameters(
                {"role": text, "task": text},
                {
                    "model": text | {"description": "Only if the user named one: provider:name"},
                    "max_turns": {"type": "integer", "minimum": 1, "maximum": 50},
                    "background": {
                        "type": "boolean",
                        "description": "Return its id at once; the report follows",
                    },
                },
            ),
            self.delegate,
            read_only=True,
            repeatable=True,
            parallel=True,
            self_timed=True,
            lead_only=True,
        )
        task_stop = Tool(
            "task_stop",
            "Stop a worker that is no longer needed. Ids are w1, w2, ... in the order started.",
            parameters({"task_id": text}, {"reason": text}),
            self.stop_worker,
            read_only=True,
            repeatable=True,
            lead_only=True,
        )
        return [agent, task_stop]


def _worker_roles(roles: Mapping[str, Role]) -> dict[str, Role]:
    return {name: role for name, role in roles.items() if name == role.name != "coordinator"}


def _report(worker: Agent) -> str:
    text = clip(worker.text, LONGEST_REPORT)
    if worker.status != "done":
        text = f"Worker {worker.id} did not finish ({worker.status}): {worker.error}" + (
            text and f"\nIt last said: {text}"
        )
    return "\n".join([text, *worker.flags])
