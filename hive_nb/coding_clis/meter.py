"""A CLI's share of the run's cap, and what it has reported against it."""

from __future__ import annotations

from datetime import UTC, datetime
from time import monotonic
from typing import TYPE_CHECKING

from anyio import to_thread

from hive_nb.engine.budget import CapReached, Reservation
from hive_nb.engine.events import ModelCalled
from hive_nb.engine.usage import Cost, Usage, dollars
from hive_nb.errors import HiveError

if TYPE_CHECKING:
    from hive_nb.coding_clis.kinds import Kind
    from hive_nb.engine.agent import Agent
    from hive_nb.providers.prices import Price
    from hive_nb.runner.assembly import Assembly


class Meter:
    def __init__(self, agent: Agent, assembly: Assembly, kind: Kind) -> None:
        self._agent, self._assembly, self._kind = agent, assembly, kind
        self.model = agent.model_name
        self.price: Price | None = None
        self.usage, self.dollars, self.calls = Usage(), 0.0, 0
        """Reported so far. The dollars leave out what is unknown."""
        self._reservation: Reservation | None = None
        self._in_dollars = self._has_all = True
        self._spent = self._latest_spent = 0.0
        self._latest: Usage | None = None
        self._is_owed = False
        self._since = monotonic()

    @property
    def share(self) -> float:
        return self._reservation.amount if self._reservation else 0.0

    async def use_model(self, name: str) -> None:
        configuration, providers = self._assembly.configuration, self._assembly.parts.registry.providers
        if (model := f"{self._kind.provider}:{name}") != self.model:
            arguments = providers.table[self._kind.provider], name, configuration.settings.prices, configuration.home
            self.model, self.price = model, await to_thread.run_sync(providers.prices.find, *arguments)

    async def reserve(self, *, in_dollars: bool) -> None:
        """The workers that hold nothing yet get a part each, and one is left for their lead."""
        run, is_worker = self._agent.run, self._agent.parent is not None
        sharers = max(1, run.team.busy - run.budget.in_flight) + is_worker
        self._in_dollars, self._has_all = in_dollars, sharers == 1
        self._reservation = await run.budget.reserve_share(self.model, is_priced=in_dollars, sharers=sharers)

    def expect(self, usage: Usage | None = None) -> None:
        """A call may be under way. If its report never comes, it is charged this, or as much as the last."""
        self._is_owed, self._latest = True, usage or self._latest

    def expect_nothing(self) -> None:
        self._is_owed = False

    def charge(self, usage: Usage, cost: Cost | None = None, *, estimated: bool = False) -> None:
        """With no `cost`, the tokens are priced."""
        agent, now = self._agent, monotonic()
        cost = cost or (self.price.cost(usage, datetime.now(UTC)) if self.price else Cost())
        self.usage, self.dollars, self.calls = self.usage + usage, self.dollars + (cost.total or 0.0), self.calls + 1
        self._latest, self._latest_spent = usage, (cost.total or 0.0) if self._in_dollars else usage.total
        self._spent += self._latest_spent
        agent.run.emit(
            ModelCalled(agent.id, agent.role.name, self.model, usage, cost, estimated, now - self._since, None)
        )
        self._is_owed, self._since = False, now

    def count_at_least(self, amount: float) -> None:
        """Against the cap only."""
        self._spent = max(self._spent, amount)

    def check(self) -> None:
        """Raise if one more call like the last would pass its share."""
        if self._spent + self._latest_spent > self.share:
            raise self.used_up()

    def used_up(self) -> HiveError:
        """The run is capped only if this share was all that it had."""
        if self._in_dollars:
            amounts, setting = f"{dollars(self._spent)} of {dollars(self.share)}", "--budget"
        else:
            amounts, setting = f"{self._spent:,.0f} of {self.share:,.0f} tokens", "token_budget"
        return (CapReached if self._has_all else HiveError)(
            f"{self._kind.title} was stopped at its share of the budget, having spent {amounts}. Its edits so far "
            f"remain. To go on, run it again with a higher {setting}."
        )

    def close(self) -> None:
        if self._is_owed:
            self.charge(self._latest or Usage(), None if self._latest else Cost(), estimated=True)
            if self._in_dollars and self.usage.total and not self.price:
                self.count_at_least(self.share)  # Only its own total would have priced these tokens.
        if self._reservation:
            self._agent.run.budget.settle(self._reservation, self._spent)


def since(total: Usage, earlier: Usage) -> Usage:
    """What a running total has gained."""
    return Usage(
        max(0, total.input - earlier.input),
        max(0, total.output - earlier.output),
        max(0, total.cached - earlier.cached),
        max(0, total.cache_write - earlier.cache_write),
    )
