"""One cap for a whole run. Each call reserves its worst case before it is sent, so the cap holds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import anyio

from hive_nb.engine.model import Model, ModelUnusable
from hive_nb.engine.usage import dollars
from hive_nb.errors import HiveError

ROOMY_REPLY = 1024
"""Output tokens. A call waits for others to settle rather than take less."""
SHORTEST_REPLY = 32
"""Output tokens. With room for less, the cap is reached."""
SMALLEST_SHARE = 0.01
"""Dollars, for an agent that makes its own calls."""
SMALLEST_TOKEN_SHARE = 10_000


class CapReached(HiveError):
    pass


class Cap(Protocol):
    def locked(self) -> AbstractContextManager[object]:
        """While held, `free` is current and nobody else reserves."""

    @property
    def free(self) -> float: ...

    @property
    def has_holds(self) -> bool:
        """Calls are in flight, so more may come free."""

    def hold(self, amount: float) -> None: ...

    def settle(self, held: float, spent: float) -> None: ...

    def explain(self, needed: float) -> str:
        """Why the run ends here, and how to go on."""


class RunCap:
    """A limit in dollars on one run."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0.0
        self._holds: list[float] = []

    def locked(self) -> AbstractContextManager[object]:
        return nullcontext()

    @property
    def free(self) -> float:
        return self.limit - self.spent - sum(self._holds)

    @property
    def has_holds(self) -> bool:
        return bool(self._holds)

    def hold(self, amount: float) -> None:
        self._holds.append(amount)

    def settle(self, held: float, spent: float) -> None:
        self._holds.remove(held)
        self.spent += spent

    def explain(self, needed: float) -> str:
        return (
            f"The budget of {dollars(self.limit)} is reached: {dollars(self.spent)} is spent, and the next call "
            f"could cost {dollars(needed)}. To go on, run it again with a higher --budget."
        )


class TokenCap(RunCap):
    """A limit in tokens, for models with no known price."""

    def explain(self, needed: float) -> str:
        return (
            f"The cap of {self.limit:,.0f} tokens for models with no known price is reached ({self.spent:,.0f} "
            "used). To go on, raise the token_budget setting, or give the model a price in the prices setting."
        )


PROCESS_CAPS: list[Cap] = []
"""Dollar caps over all the runs of this process, by any Hive. A scheduled notebook's kernel has one."""


@dataclass(frozen=True, slots=True)
class Reservation:
    amount: float
    caps: Sequence[Cap]
    output_limit: int = 0
    rates: tuple[float, float] | None = None


class Budget:
    def __init__(self, limit: float, token_limit: int, daily: Cap, *, needs_prices: bool) -> None:
        self._dollar_caps: list[Cap] = [RunCap(limit), *PROCESS_CAPS, daily]
        self._token_caps: list[Cap] = [TokenCap(token_limit)]
        self.needs_prices = needs_prices or bool(PROCESS_CAPS)
        """The user set a cap in dollars, so no spending may go uncounted."""
        self._in_flight = 0
        self._settled = anyio.Event()

    @property
    def in_flight(self) -> int:
        """How many reservations are not settled yet."""
        return self._in_flight

    async def reserve(self, model: Model, input_tokens: int, *, sharers: int, more_than: int = 0) -> Reservation:
        """Room for one call. `sharers` agents want to call at once; the output limit will exceed `more_than`."""
        rates = model.highest_rates(input_tokens)
        caps = self._caps_for(model.name, is_priced=rates is not None)
        input_rate, output_rate = rates or (1.0, 1.0)
        input_cost, wanted = input_tokens * input_rate, model.max_output_tokens
        least = min(wanted, max(SHORTEST_REPLY, more_than * 2))
        roomy = min(wanted, max(ROOMY_REPLY, more_than * 4))

        def output_within(amount: float) -> int:
            if input_cost > max(amount, 0):
                return 0
            return min(wanted, math.floor((amount - input_cost) / output_rate)) if output_rate else wanted

        while True:
            with _tightest(caps) as tightest:
                possible = output_within(tightest.free)
                if possible >= roomy or not tightest.has_holds:
                    if possible < least:
                        raise CapReached(tightest.explain(input_cost + least * output_rate))
                    fair = output_within(tightest.free / max(1, sharers - self._in_flight))
                    limit = min(possible, max(fair, roomy))
                    return self._hold(Reservation(input_cost + limit * output_rate, caps, limit, rates))
            await self._next_settlement()

    async def reserve_share(self, model_name: str, *, is_priced: bool, sharers: int) -> Reservation:
        """An even part of what is free, for an agent that makes its own calls: dollars if priced, else tokens."""
        caps = self._caps_for(model_name, is_priced=is_priced)
        least = SMALLEST_SHARE if is_priced else SMALLEST_TOKEN_SHARE
        while True:
            with _tightest(caps) as tightest:
                if tightest.free >= least:
                    return self._hold(Reservation(max(least, tightest.free / max(1, sharers)), caps))
                if not tightest.has_holds:
                    raise CapReached(tightest.explain(least))
            await self._next_settlement()

    def _caps_for(self, model_name: str, *, is_priced: bool) -> Sequence[Cap]:
        if not is_priced and self.needs_prices:
            raise ModelUnusable(
                f"A dollar budget cannot be enforced: the price of {model_name} is unknown. Set it in USD per "
                f'million input and output tokens: %config Hive.prices = {{"{model_name}": [1.0, 4.0]}}'
            )
        return self._dollar_caps if is_priced else self._token_caps

    def _hold(self, reservation: Reservation) -> Reservation:
        # The shared cap first: it is the one that can fail.
        for cap in reversed(reservation.caps):
            cap.hold(reservation.amount)
        self._in_flight += 1
        return reservation

    async def _next_settlement(self) -> None:
        # Other kernels settle without telling us.
        with anyio.move_on_after(0.2):
            await self._settled.wait()

    def settle(self, reservation: Reservation, spent: float) -> None:
        self._in_flight -= 1
        self._settled.set()
        self._settled = anyio.Event()
        for cap in reservation.caps:
            cap.settle(reservation.amount, spent)


@contextmanager
def _tightest(caps: Sequence[Cap]) -> Iterator[Cap]:
    """The cap with the least free, while nobody else reserves from any."""
    with ExitStack() as locks:
        for cap in caps:
            locks.enter_context(cap.locked())
        yield min(caps, key=lambda cap: cap.free)
