"""A run as the panel shows it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import Any

from hive_nb.engine.events import RunFinished
from hive_nb.engine.result import Result
from hive_nb.runner.job import Job
from hive_nb.text import clip
from hive_nb.views import html
from hive_nb.views.questions import question_card
from hive_nb.views.state import RunState

LONGEST_PROMPT = 2000
CHARACTERS_A_SECOND = 50_000  # A large run is drawn less often. Its footer and questions are not held back.
Card = dict[str, Any]


@dataclass
class LiveRun:
    job: Job
    state: RunState
    details: Card
    conclude: Callable[[Result], Card] | None = None
    _steps: str = ""
    _redraw_at: float = 0.0

    @property
    def is_cell(self) -> bool:
        return bool(self.details["origin"] == "cell")

    @property
    def is_over(self) -> bool:
        """A chat's last events must have been read. A cell may have been interrupted before it read them."""
        return self.job.finished.is_set() and (self.is_cell or self.state.result is not None)

    def card(self) -> Card:
        # Another thread is updating the state. Items go first, so that each one's agent is among those copied.
        state = copy.copy(self.state)
        state.items = self.state.items.copy()
        state.agents = self.state.agents.copy()
        agents = list(state.agents.values())
        if self.is_over:
            state.apply(RunFinished(self.job.result))
        if state.result or monotonic() >= self._redraw_at:
            self._draw(state)
        return {
            "id": self.job.result.run_id,
            "prompt": clip(agents[0].task, LONGEST_PROMPT) if agents else "",
            "status": "stopping" if self.job.is_stopping else "running",
            "html": self._steps,
            "footer_html": html.footer(state),
            "workers": [agent.id for agent in agents[1:] if agent.status == "running"],
            "questions": [question_card(*entry) for entry in self.state.questions.copy().items()],
            **self.details,
        }

    def last_card(self) -> Card:
        result = self.job.result
        ending = {"status": result.status, "error": result.error, "code": result.code}
        return self.card() | ending | (self.conclude(result) if self.conclude and result.success else {})

    def _draw(self, state: RunState) -> None:
        # A finished cell shows its own answer, and figures are too large to send at every refresh.
        self._steps = "" if state.result and self.is_cell else html.steps(state, with_figures=bool(state.result))
        self._redraw_at = monotonic() + len(self._steps) / CHARACTERS_A_SECOND
