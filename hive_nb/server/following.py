"""Reading a job on a loop that many clients share."""

from __future__ import annotations

from collections.abc import Callable

from hive_nb.engine.approvals import Approval, Question
from hive_nb.engine.events import Asked, Event
from hive_nb.runner.job import Job


async def follow(job: Job, on_event: Callable[[Event], None]) -> None:
    """To the job's end. Leaving early stops it."""
    try:
        async for event in job.aevents():
            if isinstance(event, Asked) and isinstance(event.about, Approval) and event.about.kind == "in_kernel":
                # There is no kernel here: the code would run in the server itself, and halt every other client.
                job.answer(event.id, "no")
            elif event:
                on_event(event)
    finally:
        job.stop()


def wording(about: Approval | Question) -> tuple[str, list[str]]:
    """What to ask a person, and the answers to offer."""
    if isinstance(about, Question):
        return about.text, list(about.options)
    text = f"Hive wants to {about.action}.\n\n{about.detail}".strip()
    return text, ["yes", "no"] if about.every_time else ["yes", "no", "always"]
