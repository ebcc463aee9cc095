"""A model behind HTTP: the same steps for every protocol."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any

import anyio

from hive_nb.engine.model import Listener, ModelError, Reply, Request
from hive_nb.engine.usage import Cost, Usage
from hive_nb.providers.corrections import correction
from hive_nb.providers.failures import Complaint, RateLimited, explain
from hive_nb.providers.pace import Pace, delay_after, spread

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.providers.connection import Connection
    from hive_nb.providers.endpoint import Endpoint
    from hive_nb.providers.prices import Price, PriceBook
    from hive_nb.providers.table import Provider
    from hive_nb.providers.wire.request import Wire
    from hive_nb.redaction import Redactor


_WORTH_A_NOTICE = 3.0  # Seconds.


@dataclass
class Route:
    """What the agents of one run share when they use the same model."""

    endpoint: Endpoint
    configuration: Configuration
    redact: Redactor
    prices: PriceBook
    pace: Pace
    learned: dict[str, Any]
    _is_prepared: bool = False
    _preparing: anyio.Lock = field(default_factory=anyio.Lock)

    @cached_property
    def price(self) -> Price | None:
        overrides, home = self.configuration.settings.prices, self.configuration.home
        return self.prices.find(self.endpoint.provider, self.endpoint.model, overrides, home)

    @property
    def provider(self) -> Provider:
        return replace(self.endpoint.provider, **self.learned) if self.learned else self.endpoint.provider

    async def prepare(self) -> None:
        """Do the slow first steps off the event loop, where they would hold up Stop and the other agents."""
        if not self._is_prepared:
            async with self._preparing:
                if not self._is_prepared:
                    await anyio.to_thread.run_sync(self._load, abandon_on_cancel=True)

    def _load(self) -> None:
        from hive_nb.providers.http import tls_context

        import_module("hive_nb.providers.connection")
        tls_context(self.endpoint.base_url, self.configuration.environ)
        _ = self.price
        self._is_prepared = True


class RemoteModel:
    def __init__(self, route: Route) -> None:
        self._route = route
        self._own_pace = Pace()
        self._has_backed_off = False
        self._wire: Wire | None = None
        self._connection: Connection | None = None

    @property
    def name(self) -> str:
        return self._route.endpoint.name

    @property
    def max_output_tokens(self) -> int:
        wanted: int = self._route.configuration.settings.max_output_tokens
        return min(wanted, self._route.provider.max_output or wanted)

    @property
    def settings(self) -> dict[str, Any]:
        """What another process needs to open this model."""
        endpoint = self._route.endpoint
        return {"model": self.name, "base_url": endpoint.base_url, "api_key": endpoint.key}

    def cost(self, usage: Usage) -> Cost:
        price = self._route.price
        return price.cost(usage, datetime.now(UTC)) if price else Cost()

    def highest_rates(self, input_tokens: int) -> tuple[float, float] | None:
        price = self._route.price
        return price.highest_rates(input_tokens, datetime.now(UTC)) if price else None

    async def ready(self, listener: Listener) -> None:
        await self._route.prepare()
        if self._wait > _WORTH_A_NOTICE and not self._has_backed_off:
            who = self._route.endpoint.provider.name
            listener.notice(f"Waiting {self._wait:.0f} s for the rate limit of {who}.")
        self._has_backed_off = False
        while wait := self._wait:  # Another agent may extend the pause meanwhile.
            await anyio.sleep(spread(wait))

    def back_off(self, error: ModelError, attempt: int) -> float | None:
        delay = delay_after(error, attempt)
        if delay is None or attempt > self._route.configuration.settings.max_retries:
            return None
        (self._route.pace if isinstance(error, RateLimited) else self._own_pace).hold(delay)
        self._has_backed_off = True  # The engine says why this agent waits.
        return self._wait

    async def reply(self, request: Request, listener: Listener) -> Reply:
        route, wire = self._route, self._current_wire()
        if self._connection is None:
            self._connection = _connect(route, wire)
        limit = min(request.max_output_tokens, wire.provider.max_output or request.max_output_tokens)
        body, reader = wire.body(request, limit), wire.reader(listener)
        try:
            return await self._connection.exchange(body, reader)
        except Complaint as complaint:
            sent_images = any(message.images for message in request.messages)
            sent_schema = wire.schema_for(request) is not None
            if found := correction(complaint, wire.provider, limit, sent_images=sent_images, sent_schema=sent_schema):
                route.learned.update(found[0])
                error = ModelError(f"{self.name} {found[1]}. Try again.", retryable=True, retry_after=0)
            else:
                error = explain(complaint, route.endpoint, self._connection.url, route.redact)
                error.billed |= reader.has_begun
                error.usage = reader.final_usage
        raise error

    async def aclose(self) -> None:
        if self._connection:
            self._connection.close()

    @property
    def _wait(self) -> float:
        return max(self._route.pace.remaining, self._own_pace.remaining)

    def _current_wire(self) -> Wire:
        provider = self._route.provider
        if self._wire is None or (self._wire.provider is not provider and self._wire.provider != provider):
            adapter = import_module(f"hive_nb.providers.wire.{provider.protocol}")
            self._wire = adapter.WIRE(provider, self._route.endpoint.model)
        return self._wire


def _connect(route: Route, wire: Wire) -> Connection:
    from hive_nb.providers.connection import Connection

    return Connection(route.endpoint, wire, route.configuration.environ, route.redact)
