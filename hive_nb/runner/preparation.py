"""Lets addons add to a run. One that fails costs a warning, not the run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hive_nb.addons.run_setup import Briefing, RunSetup
from hive_nb.engine.agent import Agent
from hive_nb.engine.calling import called
from hive_nb.errors import describe_failure


async def prepare(setup: RunSetup, handlers: Sequence[tuple[str, Callable[..., Any]]]) -> None:
    for addon_id, handler in handlers:
        await _guarded(setup, f"The addon {addon_id}", handler, setup)


async def briefings(setup: RunSetup, agent: Agent) -> list[Briefing]:
    given = [await _guarded(setup, "An addon's briefing", briefer, agent) for briefer in setup.briefers]
    return [each if isinstance(each, Briefing) else Briefing.of(str(each)) for each in given if each]


async def _guarded(setup: RunSetup, who: str, function: Callable[..., Any], argument: Any) -> Any:
    try:
        return await called(function, argument)
    except (Exception, SystemExit) as error:  # noqa: BLE001 (other people's code)
        setup.notice(f"{who} failed, and the run goes on without it: {describe_failure(error)}", "warning")
        return None
