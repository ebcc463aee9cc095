"""The `schedule` tool. A schedule spends and acts long after its run, so the user confirms every change."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from anyio import to_thread

from hive_nb.engine.approvals import Approval
from hive_nb.engine.tools import ToolError
from hive_nb.schedule import timing
from hive_nb.schedule.schedules import Schedules
from hive_nb.text import one_line
from hive_nb.workspace.files import ProjectFiles

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent

_DONE = {"create": "Created", "remove": "Removed", "pause": "Paused", "resume": "Resumed"}


async def carry_out(host: AddonHost, agent: Agent, action: str, name: str = "", **details: Any) -> str:
    if agent.role.name != "schedule":
        raise ToolError("Refused: only the schedule role can use schedule.")
    configuration: Configuration = agent.run.host.configuration  # type: ignore[attr-defined]
    schedules = Schedules(host, configuration)
    if action == "list":
        return await to_thread.run_sync(_listing, schedules)
    if action == "history":
        return await to_thread.run_sync(_history, schedules, name)
    if action == "create":
        if details.get("notebook"):
            details["notebook"] = ProjectFiles(configuration).resolve(details["notebook"])
        entry = await to_thread.run_sync(partial(schedules.draft, name=name, source="agent", **details))
    else:
        entry = await to_thread.run_sync(schedules.find, name)
    question = Approval("schedule", f"{action} the schedule {entry.name}", entry.described(), every_time=True)
    await agent.run.approvals.require(question)
    if action == "create":
        entry = await to_thread.run_sync(schedules.keep, entry)
    else:
        change = {"remove": schedules.delete, "pause": schedules.pause, "resume": schedules.restart}[action]
        await to_thread.run_sync(change, entry.id)
    problems = await to_thread.run_sync(schedules.problems)
    for problem in problems:
        agent.notice(problem, "warning")
    return "\n".join([f"{_DONE[action]} {entry.name}.", *[entry.described()] * (action == "create"), *problems])


def _listing(schedules: Schedules) -> str:
    zone = timing.zone_named("")
    heading = (
        f"It is {timing.now().astimezone(zone):%A %Y-%m-%d %H:%M} in the user's time zone, {zone}.\n"
        f"Channels: {', '.join(schedules.channels()) or 'none'}."
    )
    entries = [f"{entry.name} ({entry.status}): {one_line(entry.described(), 500)}" for entry in schedules.entries()]
    return "\n".join([heading, *(entries or ["There are no schedules."]), *schedules.problems()])


def _history(schedules: Schedules, name: str) -> str:
    rows = schedules.history(name, limit=20)[["name", "started_at", "status", "cost", "error", "answer"]]
    shortened = rows.map(lambda value: one_line(value, 300) if isinstance(value, str) else value)
    return "There are no finished runs." if rows.empty else shortened.to_csv(index=False)
