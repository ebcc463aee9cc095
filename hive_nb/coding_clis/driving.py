"""Has a CLI do an agent's task."""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, cast

from hive_nb.coding_clis.session import Session
from hive_nb.engine.answers import InvalidAnswer
from hive_nb.errors import HiveError, describe_failure
from hive_nb.text import clip, one_line

if TYPE_CHECKING:
    from hive_nb.coding_clis.launch import CliLaunch
    from hive_nb.engine.agent import Agent
    from hive_nb.runner.assembly import Assembly

LONGEST_HISTORY = 20_000


def assembly_of(agent: Agent) -> Assembly:
    return cast("Assembly", agent.run.host)


async def drive(agent: Agent, launch: CliLaunch) -> None:
    launch = replace(launch, read_only=launch.read_only or agent.read_only)
    session = Session(agent, assembly_of(agent), launch, _prompt(agent))
    if not launch.read_only:
        agent.run.host.note_irreversible(session.title)
    try:
        await import_module(f"{__package__}.{launch.kind.driver}").work(session)
    except Exception as error:  # noqa: BLE001 (raised again, as one line)
        raise _explained(error, session.title) from None
    finally:
        session.transcript.close()
        session.meter.close()
    try:
        agent.value = agent.answer_format.parse(agent.text) if agent.answer_format else agent.text
    except InvalidAnswer as problems:
        raise HiveError(
            f"The answer of {session.title} did not fit the schema ({one_line(str(problems), 300)}). Loosen the schema."
        ) from None


def _prompt(agent: Agent) -> str:
    """Each task is a new session of the CLI's, so the earlier turns go with it."""
    said = [f"{each.role}: {each.text}" for each in agent.messages[:-1] if each.role != "tool" and each.text]
    history = clip("\n\n".join(said), LONGEST_HISTORY)
    parts = (
        history and f"The conversation so far:\n\n{history}",
        # At the very start, a slash would make it one of the CLI's commands.
        "The task:" * bool(history or agent.task.lstrip().startswith("/")),
        agent.task,
        agent.answer_format and agent.answer_format.instructions,
    )
    return agent.run.redact("\n\n".join(part for part in parts if part))


def _explained(error: BaseException, title: str) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, LookupError | TypeError | AttributeError | ValueError | RecursionError):
        return HiveError(
            f"{title} sent a message that Hive does not understand ({one_line(describe_failure(error))}). "
            "Update both, or use the version named in docs/coding-clis.md."
        )
    return error
