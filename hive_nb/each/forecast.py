"""What a run over items will cost and how long it will take, judged by the items so far."""

from __future__ import annotations

from time import monotonic

from hive_nb.engine.usage import dollars
from hive_nb.text import counted

ITEMS_BEFORE_A_FORECAST = 5


class Forecast:
    def __init__(self, total: int, budget: float) -> None:
        self._total, self._budget, self._began = total, budget, monotonic()
        self._has_warned = False
        self.asked = 0
        """The items that went to the model."""
        self.cost: float | None = None
        self.seconds_left: float | None = None

    def update(self, spent: float | None, done: int, distinct: int, recorded_ahead: int) -> None:
        """`distinct` counts the different items seen, and `recorded_ahead` the recorded ones not yet reached."""
        if self.asked and self.asked >= min(ITEMS_BEFORE_A_FORECAST, self._total):
            # What is left repeats itself as often as what was seen, and earlier runs have done their share of it.
            to_ask = max(0.0, (self._total - done) * distinct / max(done, distinct) - recorded_ahead)
            self.cost = None if spent is None else spent + spent / self.asked * to_ask
            self.seconds_left = (monotonic() - self._began) / self.asked * to_ask

    def new_warning(self) -> str | None:
        """Once, when the budget clearly will not do."""
        if self._has_warned or not self.cost or self.cost <= 1.2 * self._budget:
            return None
        self._has_warned = True
        return (
            f"At this rate the {counted(self._total, 'item')} will cost about {dollars(self.cost)}, and the run "
            f"will stop at its budget of {dollars(self._budget)}. Finished items are kept: raise --budget and run "
            "again."
        )
