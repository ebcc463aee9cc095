"""Who may change what: the approval modes, and questions to the person at the keyboard."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import anyio

from hive_nb.engine.tools import NobodyToAsk, ToolError
from hive_nb.redaction import Redactor

Decision = Literal["yes", "no", "always"]


@dataclass(frozen=True, slots=True)
class Approval:
    kind: str
    """What "Always for this run" covers: `variable`, `file`, `bash`, `fetch:HOST`, ..."""
    action: str
    """Completes "Hive wants to ...", such as `replace the variable sales`."""
    detail: str = ""
    """The command, code or difference, whole."""
    language: Literal["text", "diff", "python", "bash"] = "text"
    contained: bool = False
    """It stays inside the confinement and the project folder, so `auto` says yes."""
    every_time: bool = False
    """"Always for this run" is not offered."""
    identity: str = ""
    """Names this exact change of this exact input, so that a rerun need not ask again."""


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    options: tuple[str, ...] = ()


class Person(Protocol):
    """Both methods return None when nobody is there to ask."""

    async def approve(self, approval: Approval) -> Decision | None: ...

    async def ask(self, question: Question) -> str | None: ...


class Approvals:
    """One run's questions, put one at a time."""

    def __init__(self, mode: str, person: Person, redact: Redactor, remembered: Collection[str] = ()) -> None:
        self.mode = mode
        self.granted: set[str] = set()
        """The identities of what the person has approved, now or in the runs that are `remembered`."""
        self.has_asked = False
        self._remembered = remembered
        self.unasked: list[Approval] = []
        """Refused only because nobody was there. They fail the run at its end."""
        self.auto_flag = "--approve auto"
        """As the command that started the run spells it."""
        self._person = person
        self._redact = redact
        self._always: set[tuple[str, bool]] = set()
        self._one_at_a_time = anyio.Lock()

    @property
    def is_asking(self) -> bool:
        return self._one_at_a_time.locked()

    async def require(self, approval: Approval) -> None:
        """Return if the action may go ahead, else raise `ToolError`."""
        if self.mode == "never":
            raise ToolError(f"Refused to {approval.action}: this run is read-only (--approve never).")
        if self.mode == "auto" and approval.contained:
            return
        if not (approval.identity and approval.identity in self._remembered):
            await self._get_consent(approval)
        if approval.identity:
            self.granted.add(approval.identity)

    async def _get_consent(self, approval: Approval) -> None:
        # "Always" to a contained action must not cover one that leaves the confinement.
        scope = (approval.kind, approval.contained)
        async with self._one_at_a_time:
            if scope in self._always and not approval.every_time:
                return
            shown = replace(approval, action=self._redact(approval.action), detail=self._redact(approval.detail))
            decision, self.has_asked = await self._person.approve(shown), True
            if decision == "always":
                self._always.add(scope)
        if decision is None:
            self.unasked.append(shown)
            raise NobodyToAsk(f"Refused to {approval.action}: nobody is there to approve it. Do not try again.")
        if decision == "no":
            raise ToolError(f"The user declined to {approval.action}. Do not try it another way.")

    async def ask(self, question: Question) -> str | None:
        async with self._one_at_a_time:
            return await self._person.ask(question)

    def failure(self) -> str | None:
        """Why a run that went without its approvals must fail: later cells would use unchanged data."""
        if not self.unasked:
            return None
        actions = "; ".join(dict.fromkeys(approval.action for approval in self.unasked))
        if all(approval.contained for approval in self.unasked):
            way_on = f"Run it where you can answer, or add {self.auto_flag}."
        else:
            way_on = f"Run it where you can answer: {self.auto_flag} does not cover this."
        return f"Nobody could be asked for approval to {actions}. {way_on}"
