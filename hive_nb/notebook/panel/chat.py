"""Runs that the panel starts. Each public method is a request.

A chat is a session of its own. As turns of the cells' conversation, its messages would be missing after a restart,
and every later cell would stop replaying.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any

from hive_nb.engine.events import ToolFinished
from hive_nb.engine.result import Result
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.notebook.fixing import EXPLAINER, FIXER, MaskedCell
from hive_nb.notebook.panel.cards import Card
from hive_nb.notebook.panel.records import Records
from hive_nb.notebook.panel.runs import Runs
from hive_nb.runner.job import Job
from hive_nb.views import markup
from hive_nb.views.state import RunState


class Chat:
    def __init__(self, hive: Hive, runs: Runs) -> None:
        self._hive, self._runs = hive, runs
        self._session: str | None = None

    def chat(self, prompt: str) -> None:
        self._start(prompt, {})

    def explain(self, source: str) -> None:
        cell = MaskedCell(self._hive, source)
        self._start(cell.asking_to_explain(), {"prompt": "Explain this cell", "quoted": cell.text}, role=EXPLAINER)

    def fix(self, source: str, traceback: str, cell_id: str) -> None:
        cell = MaskedCell(self._hive, source)

        def offer(result: Result) -> Card:
            if (fix := cell.fix_in(result.text)) is None:
                return {}
            difference = markup.block(fix.difference, "diff")
            return {"fix": {"cell": cell_id, "before": source, "after": fix.source, "html": difference}}

        self._start(cell.asking_to_fix(traceback), {"prompt": "Fix this error", "quoted": cell.text}, offer, role=FIXER)

    def settle_fix(self, run: str, verdict: str) -> None:
        self._runs.update(run, verdict=verdict)

    def open_chat(self, name: str | None) -> None:
        """Continue the session of this name, or start afresh."""
        self._refuse_if_busy()
        turns = Records(self._hive).turns(name) if name else []
        self._session = name
        self._runs.replace_chat(turns)

    def delete_session(self, session: str) -> None:
        """If it is the chat's own, its text leaves the screen too."""
        self._refuse_if_busy()
        self._hive.sessions.delete(session)
        if self._session and not self._hive.sessions.exists(self._session):
            self.open_chat(None)

    def _start(
        self, prompt: str, details: Card, conclude: Callable[[Result], Card] | None = None, **options: Any
    ) -> None:
        self._refuse_if_busy()
        session = self._session or f"Chat {datetime.now():%Y-%m-%d %H:%M:%S.%f}"[:-3]
        job, state = self._hive.start(prompt, session=session, **options), RunState()
        if job.was_refused:
            raise HiveError(job.result.error)
        self._session = session
        self._runs.add(job, state, conclude, origin="chat", **details)
        threading.Thread(target=_follow, args=(job, state), name="hive-chat", daemon=True).start()

    def _refuse_if_busy(self) -> None:
        if self._runs.is_chatting():
            raise HiveError("Hive is still answering. Wait for it, or press Stop.")


def _follow(job: Job, state: RunState) -> None:
    for event in job.events():
        if event:
            state.apply(event)
        if isinstance(event, ToolFinished) and event.call.name == "python":
            for image in event.result.images:
                state.add_figure(image)
