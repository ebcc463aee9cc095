"""Mounts schedules: `hive.schedules`, the `schedule` role with its tool, and the service that fires them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

from hive_nb.engine.tools import parameters
from hive_nb.schedule.schedules import Schedules

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.engine.agent import Agent

_PROMPT = """\
You manage schedules, with your one tool. Call `list` first: it gives the time, the user's time zone and the channels.
Use `cron` for clock times, `every` for plain intervals, `at` for once. A scheduled prompt runs with no variables, no \
conversation and nobody to ask, so write it to stand alone and name its files. Work that needs the notebook's data \
must be a notebook schedule. Set `budget`, `approve` and `deliver` only as the user asked. The user confirms each \
change. Report what was done, when it runs next, and any warning."""


def _text(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


_PARAMETERS = parameters(
    {"action": {"type": "string", "enum": ["create", "list", "remove", "pause", "resume", "history"]}},
    {
        "name": _text("The schedule's short name"),
        "prompt": _text("The task to run"),
        "notebook": _text("Or the path of a notebook to run"),
        "cron": _text("Five fields, such as 0 9 * * MON"),
        "every": _text("Such as 30m, 2h or 1d"),
        "at": _text("Such as 2030-01-31 09:00"),
        "timezone": _text("Such as Europe/Paris. Default: the user's"),
        "budget": {"type": "number", "description": "USD for each run"},
        "approve": {"type": "string", "enum": ["ask", "auto", "never"]},
        "deliver": _text("A channel for the answer"),
    },
)


class ScheduleAddon:
    manifest: ClassVar = {"id": "schedule", "description": "Prompts and notebooks that run by the clock"}

    def initialize(self, host: AddonHost) -> None:
        self._host, self._schedules = host, Schedules(host)
        host.expose("schedules", self._schedules)
        host.extend("service", self._serve)
        host.add_role(
            "schedule",
            _PROMPT,
            description="Creates and manages schedules.",
            tools=["schedule"],
            read_only=False,
            max_turns=10,
        )
        host.add_tool(
            self._tool,
            name="schedule",
            description="Manage this project's schedules. create takes one of cron, every and at.",
            parameters=_PARAMETERS,
            named_only=True,
            with_agent=True,
            self_timed=True,
        )

    def health(self) -> dict[str, str]:
        count, problems = len(self._schedules.entries()), self._schedules.problems()
        details = " ".join([f"{count:,} in this project.", *problems[:5]])
        return {"status": "degraded" if problems else "ok", "details": details}

    async def _serve(self) -> None:
        from hive_nb.schedule.service import serve

        await serve(self._host, self._schedules)

    async def _tool(self, agent: Agent, **arguments: Any) -> str:
        from hive_nb.schedule.tool import carry_out

        return await carry_out(self._host, agent, **arguments)
