"""Gathers the parts of one run, and gives its agents what they need from outside the engine."""

from __future__ import annotations

import os
from collections.abc import MutableMapping
from dataclasses import replace
from typing import Any

from hive_nb.addons.run_setup import RunSetup
from hive_nb.configuration import Configuration
from hive_nb.engine.agent import Agent
from hive_nb.engine.answers import AnswerFormat
from hive_nb.engine.approvals import Approvals
from hive_nb.engine.budget import Budget
from hive_nb.engine.conversation import Conversation
from hive_nb.engine.events import Level, Notice
from hive_nb.engine.model import Model
from hive_nb.engine.roles import Role, system_prompt
from hive_nb.engine.run import Run
from hive_nb.errors import HiveError
from hive_nb.providers.models import Models
from hive_nb.redaction import MASK
from hive_nb.runner import instructions, preparation
from hive_nb.runner.job import Job
from hive_nb.runner.model_choice import ModelChoice
from hive_nb.runner.options import Options
from hive_nb.runner.parts import Parts, new_conversation
from hive_nb.runner.replay import Shelf, Tape
from hive_nb.store.ledger import DailyCap
from hive_nb.store.recordings import Recordings, Take, digest
from hive_nb.store.sessions import named_conversation
from hive_nb.store.store import store_at
from hive_nb.text import did_you_mean
from hive_nb.threads import Batches, in_thread
from hive_nb.tools.builtin import built_in_tools
from hive_nb.tools.cells import CellLog
from hive_nb.workspace.evidence import Evidence
from hive_nb.workspace.names import misspelt_mention
from hive_nb.workspace.undo import RunChanges

LONGEST_PROMPT = 2_000_000


class Assembly:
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
        self.job, self.parts, self.configuration, self.options = job, parts, configuration, options
        self.settings, self.redact = configuration.settings, parts.redact
        self.store = store_at(configuration.db)
        for name in configuration.ignored_files:
            self.warn(f"Ignored {configuration.project / name} until you read it and run %hive_trust or hive-nb trust.")
        self._roles = instructions.load_roles(configuration, parts.registry.roles, self.warn)
        self.role = self._lead_role()
        self._instructions = instructions.project_instructions(configuration)
        self.answer_format = self._answer_format()
        self.conversation = self._chosen_conversation()
        self.history = self.conversation.history(options.get("cell_id"))
        self._transcript = self.conversation.transcript(options.get("cell_id"))

        self.changes = RunChanges(job.result.run_id)
        self.is_scratch = "variables" in options or namespace is None
        self.namespace = dict(options.get("variables", {})) if self.is_scratch or namespace is None else namespace
        self.draft = parts.workspace.draft(self._visible_variables(), configuration, self.redact, self.changes)
        self._description = self.draft.describe(prompt)  # This teaches the redactor, so it comes first.
        self._descriptions = Batches()
        self.prompt = self.redact(prompt)
        if self.prompt != prompt:
            self.warn(f"Part of the prompt is a key or password, and was sent as {MASK}.")
        if warning := misspelt_mention(self.prompt, self.draft.ledger.originals):
            self.warn(warning)

        self.recordings = Recordings(configuration.home, configuration.project)
        self.cell = self._cell_key()
        self.own_output = self._own_output()
        self.serves_once = bool(options.get("follow_up")) and "cell_id" not in options
        mode, self.evidence = self._replay_mode(), Evidence(self.draft)
        self._shelf = Shelf(self._takes(mode), self.recordings.sessions_of(self.cell) if mode != "off" else ())
        self.tape = Tape(mode, self._shelf, self.evidence, self.conversation.id)
        recorded = self._shelf.latest["calls"][0] if self._shelf.latest and self._shelf.latest["calls"] else None
        self.models = ModelChoice(
            models, self.settings, self.role, self._wanted_model(), recorded, offline=mode == "only"
        )

        tools = built_in_tools(configuration, self.draft, self.changes, cells, dict(parts.registry.channels))
        self.setup = RunSetup(
            job.result.run_id,
            self.conversation.id,
            self.prompt,
            configuration,
            tools | parts.registry.tools,
            self.notice,
            job.listeners.append,
        )

    def new_run(self) -> Run:
        settings, job = self.settings, self.job
        budget = Budget(
            settings.budget,
            settings.token_budget,
            DailyCap(self.configuration.home, settings.daily_budget),
            needs_prices="budget" in self.configuration.given or settings.daily_budget is not None,
        )
        return Run(
            id=job.result.run_id,
            session_id=self.conversation.id,
            host=self,
            hooks=self.parts.registry.hooks,
            tape=self.tape,
            answer_format=self.answer_format,
            roles=self._roles,
            tools=self.setup.tools,
            budget=budget,
            approvals=Approvals(settings.approve, job, self.redact, self._shelf.approvals),
            redact=self.redact,
            emit=job.emit,
            in_caller=in_thread if self.options.get("tools_on_threads") else job.in_caller,
            max_workers=settings.max_workers,
            stall_timeout=settings.stall_timeout,
            is_listed=lambda tool: tool.is_listed(settings.hidden_tools, settings.visible_tools),
        )

    def warn(self, text: str) -> None:
        self.notice(text, "warning")

    def notice(self, text: str, level: Level = "info") -> None:
        self.job.emit(Notice(None, self.redact(text), level))

    def model_for(self, agent: Agent) -> str:
        return self.models.of_worker(agent.role, agent.requested_model) if agent.parent else self.models.lead

    def open_model(self, name: str) -> Model:
        return self.models.open(name)

    def system_prompt(self, agent: Agent) -> str:
        own = "" if agent.parent else self.options.get("system", "")
        form = agent.answer_format.instructions if agent.answer_format else ""
        wishes = "\n\n".join(filter(None, (own, self._instructions)))
        role_prompt, additions = "" if own else agent.role.prompt, [*self.setup.instructions, form]
        return self.redact(system_prompt(role_prompt, additions, wishes, has_tools=bool(agent.role.tools)))

    async def brief(self, agent: Agent) -> str:
        variables = "" if agent.parent else self._description
        if agent.parent and self.draft.ledger.variables():
            variables = await self._descriptions.call(self.draft.describe, agent.task)
        briefings = await preparation.briefings(self.setup, agent)
        wanted = agent.parent and self.models.worker_wanted(agent.role, agent.requested_model)
        memories = {item: origin for briefing in briefings for item, origin in briefing.items.items()}
        self.tape.begin(agent, () if agent.parent else self._transcript, wanted or self.models.lead_wanted, memories)
        return self.redact("\n\n".join(filter(None, (*(briefing.text for briefing in briefings), variables))))

    async def release(self, agent: Agent, model: Model | None) -> None:
        if model:
            await model.aclose()
        await self.draft.release(agent.id)

    def note_irreversible(self, tool: str) -> None:
        if tool not in self.changes.irreversible:
            self.changes.irreversible.append(tool)

    def _lead_role(self) -> Role:
        name = self.options.get("role", "coordinator")
        if isinstance(name, Role):
            return name
        if name not in self._roles:
            raise HiveError(
                f"There is no role {name!r}.{did_you_mean(name, self._roles)} Roles: {', '.join(self._roles)}."
            )
        role = self._roles[name]
        return replace(role, max_turns=self.options.get("max_turns", role.max_turns))

    def _wanted_model(self) -> str:
        return self.options.get("model", "")

    def _visible_variables(self) -> MutableMapping[str, Any]:
        return self.namespace

    def _replay_mode(self) -> str:
        """Cells replay by default; a program does only when it asks."""
        is_wanted = self.options.get("follow_up") or "replay" in self.configuration.given
        return str(self.settings.replay) if is_wanted else "off"

    def _takes(self, mode: str) -> list[Take]:
        spent = self.parts.served if self.serves_once and mode == "auto" else ()
        return (
            [] if mode == "off" else [take for take in self.recordings.takes(self.cell) if take["run_id"] not in spent]
        )

    def _answer_format(self) -> AnswerFormat | None:
        if "schema" not in self.options:
            return None
        from hive_nb.runner.answer_types import answer_format

        return answer_format(self.options["schema"])

    def _chosen_conversation(self) -> Conversation:
        if "conversation" in self.options:
            return self.options["conversation"]
        if name := self.options.get("session"):
            return named_conversation(self.store, self.configuration.project, str(name))
        return self.parts.conversation if self.options.get("follow_up") else new_conversation()

    def _own_output(self) -> str | None:
        """The `--out` name, if it only holds what this cell bound last time, and so is no input to the run."""
        name = self.options.get("out", "")
        is_own = name not in self.namespace or id(self.namespace[name]) == self.parts.answers.get(self.cell)
        return name if is_own and f"@{name}" not in self.prompt else None

    def _cell_key(self) -> str:
        """What must be the same for a recording to be considered at all. The budget need not be."""
        options = [self.options.get(name) for name in ("model", "worker_model", "system")]
        folder = os.path.relpath(self.configuration.cwd, self.configuration.project)
        schema = self.answer_format and self.answer_format.schema
        is_read_only = self.settings.approve == "never"
        return digest(
            self.prompt,
            "each" in self.options,
            self.role.name,
            options,
            folder,
            schema,
            is_read_only,
            self._instructions,
        )
