"""Serves recorded replies for as long as nothing that they rest on differs, and records a run for next time."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.roles import BUILT_IN_ROLES
from hive_nb.errors import HiveError
from hive_nb.store.recordings import FORMAT, RecordedCall, RecordedToolCall, Take, digest
from hive_nb.threads import in_thread
from hive_nb.workspace.evidence import Evidence, first_difference, without

if TYPE_CHECKING:
    from hive_nb.engine.agent import Agent

# Said once the variable that the cell makes exists.
_ONLY_ON_A_RERUN = re.compile(r"(?m)^\[Only your copy of .*\]$\n?")


class Shelf:
    """A cell's takes, indexed by call. Later takes win."""

    def __init__(self, takes: Iterable[Take], replayed_in: Iterable[str] = ()) -> None:
        self.replayed_in = set(replayed_in)
        """The sessions that went on from this cell's recordings, as after a restart and Run All."""
        self._calls: dict[str, list[tuple[RecordedCall, Take]]] = defaultdict(list)
        self.approvals: set[str] = set()
        self.latest: Take | None = None
        for take in takes:
            self.latest = take
            self.approvals.update(take["approvals"])
            for call in take["calls"]:
                self._calls[call["key"]].insert(0, (call, take))

    def candidates(self, key: str) -> Sequence[tuple[RecordedCall, Take]]:
        return self._calls.get(key, ())


@dataclass
class _Track:
    """One agent's place in the recording."""

    key: str
    wanted: str
    memories: Mapping[str, str]
    hashed: int = 0
    evidence: set[str] = field(default_factory=set)
    is_live: bool = False
    reports_due: list[str] | None = None
    latest: RecordedCall | None = None


class Tape:
    """One run's replay and recording. `mode` is `auto`, `only` or `off`. With `resumes`, no finished work is redone."""

    def __init__(self, mode: str, shelf: Shelf, evidence: Evidence, session_id: str, *, resumes: bool = False) -> None:
        self._shows_live_only = mode == "only" or resumes
        self.mode, self._shelf, self._evidence, self._session_id = mode, shelf, evidence, session_id
        self._tracks: dict[str, _Track] = {}
        self._calls: list[RecordedCall] = []
        self._live_only: dict[str, None] = {}
        self._kept: set[str] = set()
        self.sources: dict[str, Take] = {}
        """The takes that replies came from, by run id."""
        self.has_gone_live = False
        self.refusal: str | None = None
        """Under `only`: the first difference, which fails the run whichever agent met it."""
        self.shown_from_record: Take | None = None
        """Under `only`: a live-only take whose answer stands in for the run."""

    def begin(self, agent: Agent, history: Sequence[Message], wanted: str, memories: Mapping[str, str]) -> None:
        """`wanted` is the agent's model as the user named it."""
        role = agent.role
        # Hive's own prompts are left out, so that an upgrade does not void a committed recording.
        prompt = "" if role.name in BUILT_IN_ROLES and role.prompt == BUILT_IN_ROLES[role.name].prompt else role.prompt
        key = digest(agent.id, role.name, prompt, [_said(message) for message in history])
        self._tracks[agent.id] = _Track(key, wanted, memories)

    async def replay(self, agent: Agent) -> Message | None:
        if self.refusal:
            raise HiveError(self.refusal)
        track = self._tracks[agent.id]
        track.key = digest(track.key, [_said(message) for message in agent.turn[track.hashed :]])
        track.hashed, track.reports_due = len(agent.turn), None
        reply = await self._recorded(agent, track)
        if reply is None:
            track.is_live = self.has_gone_live = True
        return reply

    def reports_due(self, agent: Agent) -> list[str] | None:
        return self._tracks[agent.id].reports_due

    def note_reports(self, agent: Agent, workers: list[str]) -> None:
        if call := self._tracks[agent.id].latest:
            call["reports"] = workers

    def note_memories(self, agent: Agent, memories: Mapping[str, str]) -> None:
        track = self._tracks[agent.id]
        track.memories = {**track.memories, **memories}

    async def _recorded(self, agent: Agent, track: _Track) -> Message | None:
        # The lead's next words rest on its workers', so it goes live with the first of them.
        if self.mode == "off" or track.is_live or (self.has_gone_live and not agent.parent):
            return None
        difference = "this cell, with these options and earlier turns, is not recorded"
        if track.hashed > 1:
            difference = "a tool returned something else"
        for call, take in self._shelf.candidates(track.key):
            if found := await self._difference(track, call, take):
                difference = found
            elif take["live_only"] and not (self._shows_live_only and take["answer"]):
                break
            elif take["live_only"]:
                if not (found := await self._changed({k: v for c in take["calls"] for k, v in c["depends"].items()})):
                    self.shown_from_record = self.sources[take["run_id"]] = take
                    return Message("assistant", take["answer"] or "", model=call["model"])
                difference = found
            else:
                self.sources[take["run_id"]], track.reports_due = take, call["reports"]
                calls = tuple(ToolCall(c["id"], c["name"], c["arguments"]) for c in call["tool_calls"])
                return Message("assistant", call["text"], tool_calls=calls, model=call["model"])
        if self.mode == "only":
            self.refusal = f"--replay only calls no model, and {difference}. Run it with a model, and export again."
            raise HiveError(self.refusal)
        return None

    async def record(self, agent: Agent, reply: Message) -> None:
        track, evidence = self._tracks[agent.id], self._evidence
        calls: list[RecordedToolCall] = [
            {"id": c.id, "name": c.name, "arguments": agent.run.redact.nested(c.arguments)} for c in reply.tool_calls
        ]
        # Masked code is other code, and could give other data.
        if any(masked["arguments"] != call.arguments for masked, call in zip(calls, reply.tool_calls, strict=True)):
            self._live_only["code that holds a secret"] = None

        def rests_on() -> dict[str, str | None]:
            said = "\n".join(
                [agent.task * (track.hashed == 1), reply.text, *(str(c.arguments) for c in reply.tool_calls)]
            )
            track.evidence.update(evidence.read_by(agent.id), evidence.echoed(said))
            if track.hashed == 1:
                track.evidence.update(evidence.mentioned(agent.task))
            if not (reply.tool_calls or agent.parent):
                track.evidence.update(evidence.shown(agent.task))
            depends = evidence.fingerprints(sorted(track.evidence))
            # The files that its calls name count from the next reply on, as they were before those calls ran.
            track.evidence.update(
                evidence.fingerprints([p for c in reply.tool_calls for p in self._note_call(agent, c)])
            )
            return depends

        # Only what may read a file or a large value is worth a thread.
        may_block = (
            track.hashed == 1
            or not (reply.tool_calls or agent.parent)
            or any(c.name in ("python", "read_file") for c in reply.tool_calls)
            or evidence.has_read_any(agent.id)
        )
        track.latest = RecordedCall(
            key=track.key,
            wanted=track.wanted,
            model=reply.model,
            text=reply.text,
            tool_calls=calls,
            depends=(await in_thread(rests_on) if may_block else rests_on()) if agent.role.tools else {},
            memories=dict(track.memories),
            reports=[],
        )
        self._calls.append(track.latest)

    def disregard(self, out: str | None) -> None:
        """A name that the run only wrote, as in "save it as summary", is no input to it."""
        written = {name for name in {*self._kept, out} if name and not self._evidence.was_read(name)}
        for call in self._calls:
            call["depends"] = without(call["depends"], written)

    def take(
        self, cell: str, run_id: str, answer: str | None, *, approvals: Iterable[str] = (), item: str = ""
    ) -> Take:
        return Take(
            format=FORMAT,
            cell=cell,
            item=item,
            run_id=run_id,
            session_id=self._session_id,
            recorded_at=datetime.now(UTC).isoformat(timespec="seconds"),
            answer=answer,
            live_only=list(self._live_only),
            approvals=sorted(approvals),
            is_foreign=False,
            calls=self._calls,
        )

    def _note_call(self, agent: Agent, call: ToolCall) -> list[str]:
        """The files that the call names."""
        tool, arguments = agent.toolbox.offered.get(call.name), call.arguments
        if tool is None or isinstance(arguments, str):
            return []
        if arguments.get("in_kernel") or arguments.get("channel") or not tool.repeatable:
            self._live_only["in_kernel" if tool.name == "python" else tool.name] = None
        worker = agent.run.roles.get(str(arguments.get("role"))) if tool.name == "agent" else None
        if worker and worker.driver:
            self._live_only[worker.name] = None
        if tool.name == "python":
            self._kept.update(map(str, keep) if isinstance(keep := arguments.get("keep"), list) else ())
            return self._evidence.in_code(str(arguments.get("code")))
        return self._evidence.files([str(arguments.get("path"))]) if tool.name == "read_file" else []

    async def _difference(self, track: _Track, call: RecordedCall, take: Take) -> str | None:
        if not same_model(track.wanted, call):
            return f"it was recorded with {call['model']}"
        own = {self._session_id, take["session_id"], *self._shelf.replayed_in} - {""}
        given, recorded = (
            {item for item, session in memories.items() if session not in own}
            for memories in (track.memories, call["memories"])
        )
        # One that the conversation saved may come or go, but one that it was given must still be there.
        if not take["is_foreign"] and (given != recorded or not call["memories"].keys() <= track.memories.keys()):
            return "its memories differ"
        return await self._changed(call["depends"])

    async def _changed(self, depends: Mapping[str, str | None]) -> str | None:
        now = await in_thread(self._evidence.fingerprints, depends) if depends else {}
        return first_difference(depends, now)


def same_model(wanted: str, call: RecordedCall) -> bool:
    """With no model named, any recorded one will do: a colleague needs none of your settings."""
    return wanted in ("", call["wanted"], call["model"])


def _said(message: Message) -> tuple[object, ...]:
    """Without ids, reasoning, the description of variables and what was remembered, none of which is compared."""
    if message.call and message.call.name == "recall":
        return (message.role,)
    calls = [(call.name, None if call.name == "remember" else call.arguments) for call in message.tool_calls]
    return message.role, _ONLY_ON_A_RERUN.sub("", message.text).strip().removesuffix("(no output)"), calls
