"""One run from start to end: gather its parts, let the agents work, then apply and record the outcome."""

from __future__ import annotations

import os
from collections.abc import MutableMapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from time import monotonic
from typing import Any

import anyio
from anyio import to_thread

from hive_nb.addons.registry import Registry
from hive_nb.addons.run_setup import RunSetup
from hive_nb.configuration import Configuration
from hive_nb.engine.agent import Agent
from hive_nb.engine.approvals import Approvals
from hive_nb.engine.budget import Budget
from hive_nb.engine.conversation import Conversation, Turn
from hive_nb.engine.events import Level, Notice, RunFinished, RunStarted
from hive_nb.engine.messages import Message
from hive_nb.engine.model import Model
from hive_nb.engine.roles import Role, system_prompt
from hive_nb.engine.run import Run
from hive_nb.engine.tools import Tool
from hive_nb.errors import HiveError, describe_failure
from hive_nb.providers.models import Models
from hive_nb.redaction import Redactor
from hive_nb.runner import instructions, preparation
from hive_nb.runner.announcer import Announcer
from hive_nb.runner.job import Job
from hive_nb.runner.options import Options
from hive_nb.settings import Settings
from hive_nb.store.ledger import DailyCap
from hive_nb.store.recorder import Recorder
from hive_nb.store.sessions import named_conversation
from hive_nb.store.store import store_at
from hive_nb.text import did_you_mean
from hive_nb.tools.builtin import built_in_tools
from hive_nb.tools.cells import CellLog
from hive_nb.workspace.undo import RunChanges, UndoHistory
from hive_nb.workspace.workspace import Workspace

LONGEST_PROMPT = 2_000_000
HOOKS_AFTER_STOP_SECONDS = 0.4


def is_listed(settings: Settings, tool: Tool) -> bool:
    """The visibility gate."""

    def matches(patterns: list[str]) -> bool:
        return any(fnmatchcase(tool.name, pattern) for pattern in patterns)

    if matches(settings.hidden_tools):
        return False
    return matches(settings.visible_tools) if settings.visible_tools else not tool.hidden


def new_conversation() -> Conversation:
    return Conversation(os.urandom(8).hex())


@dataclass
class Parts:
    """What outlives a run."""

    registry: Registry = field(default_factory=Registry)
    workspace: Workspace = field(default_factory=Workspace)
    undo: UndoHistory = field(default_factory=UndoHistory)
    conversation: Conversation = field(default_factory=new_conversation)
    redact: Redactor = field(default_factory=Redactor)


class Execution:
    """Made on the caller's thread, where whatever is wrong with the request raises before anything starts."""

    def __init__(
        self,
        job: Job,
        parts: Parts,
        configuration: Configuration,
        models: Models,
        prompt: str,
        options: Options,
        namespace: MutableMapping[str, Any] | None,
        cells: CellLog | None,
    ) -> None:
        if not isinstance(prompt, str) or not prompt.strip():
            raise HiveError("The prompt is empty. Write a question or a task.")
        if len(prompt) > LONGEST_PROMPT:
            raise HiveError(f"The prompt is over {LONGEST_PROMPT:,} characters. Put the text in a variable or file.")
        self._job, self._parts, self._configuration, self._options = job, parts, configuration, options
        self._settings, self._redact = configuration.settings, parts.redact
        self._store = store_at(configuration.db)
        for name in configuration.ignored_files:
            self._warn(
                f"Ignored {configuration.project / name} until you read it and run %hive_trust or hive-nb trust."
            )

        self._roles = instructions.load_roles(configuration, parts.registry.roles, self._warn)
        self._role = self._lead_role()
        self._models = models
        preferred = options.get("model") or self._model_for(self._role) or self._settings.model
        job.result.model = self._models.resolve(preferred)
        if self._settings.worker_model:
            self._models.resolve(self._settings.worker_model)
        self._instructions = instructions.project_instructions(configuration)
        self._conversation = self._chosen_conversation()

        self._changes = RunChanges()
        self._is_scratch = "variables" in options or namespace is None
        self._namespace = dict(options.get("variables", {})) if self._is_scratch or namespace is None else namespace
        self._draft = parts.workspace.draft(self._namespace, configuration, self._redact, self._changes)
        built_in = built_in_tools(configuration, self._draft, self._changes, cells, dict(parts.registry.channels))
        self._context = self._redact(self._draft.describe(prompt))
        self._prompt = self._redact(prompt)
        self._setup = RunSetup(
            job.result.run_id,
            self._conversation.id,
            self._prompt,
            configuration,
            built_in | parts.registry.tools,
            self._notice,
            job.listeners.append,
        )
        self._store.begin_run()

    async def run(self, stop: anyio.CancelScope) -> None:
        job = self._job
        announcer = Announcer(
            self._parts.registry.hooks, self._warn, run_id=job.result.run_id, session_id=self._conversation.id
        )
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
        job, result, settings = self._job, self._job.result, self._settings
        recorder = Recorder(
            self._store.journal,
            self._redact,
            self._conversation,
            id=result.run_id,
            project=str(self._configuration.project),
            cell_id=self._options.get("cell_id"),
            prompt=self._prompt,
            role=self._role.name,
            model=result.model,
            budget=settings.budget,
        )
        job.listeners.append(recorder)
        job.emit(RunStarted(result.run_id, self._prompt, result.model, settings.budget))
        job.run = run = self._new_run()
        history = self._conversation.history(self._options.get("cell_id"))
        try:
            with stop:
                async with anyio.create_task_group() as beside:
                    beside.start_soon(self._draft.warm)
                    if self._role.tools:
                        await preparation.prepare(self._setup, list(self._parts.registry.handlers["run"]))
                    await run.execute(self._role, self._models.open(result.model), self._prompt, history)
                    beside.cancel_scope.cancel()
            await self._conclude(run)
        except Exception as error:  # noqa: BLE001 (a failure comes back as a result)
            result.status, result.error = "failed", self._redact(describe_failure(error))
        await self._draft.aclose()

        result.changes = {change.name: change.summary for change in self._changes.reversible}
        result.irreversible = list(self._changes.irreversible)
        self._parts.undo.add(self._changes, settings.undo_memory * 2**20)
        turn = self._turn(run.lead, len(history)) if run.lead else None
        if turn:
            self._conversation.record(turn)
        result.duration = monotonic() - job.started_at
        recorder.finish(result, turn)
        try:
            await to_thread.run_sync(self._store.end_run)
        except HiveError as error:
            self._warn(f"This run is not in the tables yet; it will be once writing works again. {error}")

    async def _conclude(self, run: Run) -> None:
        """Only a run that succeeded, with every approval that it needed, changes a variable."""
        result, lead = self._job.result, run.lead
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
            out = {self._options["out"]: result.text} if "out" in self._options else {}
            files = len(self._changes.reversible)
            result.variables = await to_thread.run_sync(self._draft.commit, out)
            if self._is_scratch:
                del self._changes.reversible[files:]
            result.status, result.value, result.code = "done", result.text, self._draft.code()

    def _turn(self, lead: Agent, history_length: int) -> Turn:
        result, start = self._job.result, 0 if lead.compacted else history_length
        if not result.success and any(message.role == "assistant" for message in lead.messages[start:]):
            lead.add(Message("assistant", f"[This turn did not succeed, so nothing was kept. {result.error}]"))
        return Turn(self._options.get("cell_id"), tuple(lead.messages[start:]), lead.compacted)

    def _new_run(self) -> Run:
        settings, job = self._settings, self._job
        budget = Budget(
            settings.budget,
            settings.token_budget,
            DailyCap(self._configuration.home, settings.daily_budget),
            needs_prices="budget" in self._configuration.given or settings.daily_budget is not None,
        )
        return Run(
            id=job.result.run_id,
            session_id=self._conversation.id,
            host=self,
            hooks=self._parts.registry.hooks,
            roles=self._roles,
            tools=self._setup.tools,
            budget=budget,
            approvals=Approvals(settings.approve, job, self._redact),
            redact=self._redact,
            emit=job.emit,
            in_caller=job.in_caller,
            max_workers=settings.max_workers,
            stall_timeout=settings.stall_timeout,
            is_listed=partial(is_listed, settings),
        )

    def _lead_role(self) -> Role:
        name = self._options.get("role", "coordinator")
        if isinstance(name, Role):
            return name
        if name not in self._roles:
            raise HiveError(
                f"There is no role {name!r}.{did_you_mean(name, self._roles)} Roles: {', '.join(self._roles)}."
            )
        role = self._roles[name]
        return replace(role, max_turns=self._options.get("max_turns", role.max_turns))

    def _chosen_conversation(self) -> Conversation:
        if name := self._options.get("session"):
            return named_conversation(self._store, self._configuration.project, str(name))
        return self._parts.conversation if self._options.get("follow_up") else new_conversation()

    def _model_for(self, role: Role) -> str:
        return self._settings.role_models.get(role.name) or role.model

    def _warn(self, text: str) -> None:
        self._notice(text, "warning")

    def _notice(self, text: str, level: Level = "info") -> None:
        self._job.emit(Notice(None, self._redact(text), level))

    def open_model(self, role: Role, requested: str) -> Model:
        return self._models.open(
            requested or self._model_for(role) or self._settings.worker_model or self._job.result.model
        )

    def system_prompt(self, agent: Agent) -> str:
        own = "" if agent.parent else self._options.get("system", "")
        wishes = "\n\n".join(filter(None, (own, self._instructions)))
        return self._redact(system_prompt("" if own else agent.role.prompt, self._setup.instructions, wishes))

    async def brief(self, agent: Agent) -> str:
        variables = await to_thread.run_sync(self._draft.describe, agent.task) if agent.parent else self._context
        briefings = await preparation.briefings(self._setup, agent)
        return self._redact("\n\n".join(filter(None, (*(briefing.text for briefing in briefings), variables))))

    async def release(self, agent: Agent) -> None:
        await self._draft.release(agent.id)

    def note_irreversible(self, tool: str) -> None:
        if tool not in self._changes.irreversible:
            self._changes.irreversible.append(tool)


def _cancel_soon(scope: anyio.CancelScope) -> None:
    scope.deadline = min(scope.deadline, anyio.current_time() + HOOKS_AFTER_STOP_SECONDS)
