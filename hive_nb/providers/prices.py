"""What tokens cost. The arithmetic is done here so that a priced run need not import genai-prices."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from hive_nb.engine.usage import Cost, Usage
from hive_nb.providers.table import Provider

_MILLION = 1_000_000
_CACHE_FORMAT = 1


class Rates(NamedTuple):
    """USD per million tokens, for requests of more than `above` input tokens."""

    input: float
    output: float
    cached: float
    cache_write: float
    above: int = -1


class Period(NamedTuple):
    """Prices that hold from a date, or between two times of each day, or always. All in UTC, as ISO text."""

    tiers: Sequence[Rates]
    per_request: float = 0.0
    since: str = ""
    daily_from: str = ""
    daily_until: str = ""

    def is_active(self, when: datetime) -> bool:
        if not self.daily_from:
            return when.date().isoformat() >= self.since
        now = when.time().isoformat()
        if self.daily_until < self.daily_from:
            return now >= self.daily_from or now < self.daily_until
        return self.daily_from <= now < self.daily_until

    def tiers_up_to(self, input_tokens: int) -> list[Rates]:
        return [rates for rates in self.tiers if input_tokens > rates.above]


class Price(NamedTuple):
    periods: Sequence[Period]
    """The last active one applies, else the first."""
    context: int | None = None

    def cost(self, usage: Usage, when: datetime) -> Cost:
        period = self._period(when)
        rates = period.tiers_up_to(usage.input)[-1]
        cached = min(usage.cached, usage.input)
        written = min(usage.cache_write, usage.input - cached)
        fresh = usage.input - cached - written
        paid_in = (fresh * rates.input + cached * rates.cached + written * rates.cache_write) / _MILLION
        paid_out = usage.output * rates.output / _MILLION
        return Cost(paid_in + paid_out + period.per_request, paid_in, paid_out)

    def highest_rates(self, input_tokens: int, when: datetime) -> tuple[float, float]:
        """The most that a token can cost at `when` or later, in a request of up to `input_tokens`."""
        settled = [i for i, period in enumerate(self.periods) if not period.daily_from and period.is_active(when)]
        periods = self.periods[max(settled, default=0) :]
        tiers = [rates for period in periods for rates in period.tiers_up_to(input_tokens)]
        fee = max(period.per_request for period in periods) / max(input_tokens, 1)
        return (
            max(max(rates.input, rates.cached, rates.cache_write) for rates in tiers) / _MILLION + fee,
            max(rates.output for rates in tiers) / _MILLION,
        )

    def rates_now(self, input_tokens: int) -> Rates:
        return self._period(datetime.now(UTC)).tiers_up_to(input_tokens)[-1]

    def _period(self, when: datetime) -> Period:
        return next((period for period in reversed(self.periods) if period.is_active(when)), self.periods[0])


def given_price(numbers: Sequence[float]) -> Price:
    """An entry of the `prices` setting. Cache reads and writes cost as much as input unless given."""
    return Price([Period([Rates(*[*numbers, numbers[0], numbers[0]][:4])])])  # type: ignore[arg-type]


class PriceBook:
    """Finds prices: the user's, then those already found, then the copy on disk, then the catalogue."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str], Price | None] = {}

    def find(self, provider: Provider, model: str, overrides: Mapping[str, Any], home: Path) -> Price | None:
        if numbers := _override(provider, model, overrides):
            return given_price(numbers)
        if not provider.catalogue:
            return None
        key = (provider.catalogue, model)
        if key not in self._found:
            self._found[key] = _through_cache(*key, home)
        return self._found[key]

    def listing(self, provider: Provider, also: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, Price | None]:
        """The models named in `also`, then the rest of the provider's catalogue."""
        prices: dict[str, Price | None] = dict.fromkeys(filter(None, also))
        if provider.catalogue:
            from hive_nb.providers import catalogue

            prices = {model: catalogue.look_up(provider.catalogue, model) for model in prices}
            prices |= catalogue.text_models(provider.catalogue)
        for model, listed in prices.items():
            if numbers := _override(provider, model, overrides):
                prices[model] = given_price(numbers)._replace(context=listed.context if listed else None)
        return prices


def _override(provider: Provider, model: str, overrides: Mapping[str, Any]) -> Sequence[float] | None:
    names = (f"{prefix}:{model}" for prefix in (provider.id, *provider.aliases))
    return next((overrides[name] for name in names if name in overrides), None)


def _through_cache(catalogue_id: str, model: str, home: Path) -> Price | None:
    release = _catalogue_release()
    name = hashlib.sha256(ascii((_CACHE_FORMAT, catalogue_id, model)).encode()).hexdigest()[:24]
    path = home / "cache" / "prices" / release / f"{name}.json"
    with suppress(OSError, ValueError, TypeError):
        return _from_json(json.loads(path.read_bytes()))

    from hive_nb.providers import catalogue

    price = catalogue.look_up(catalogue_id, model)
    if release:
        with suppress(OSError):  # Without the copy, the next start is only slower.
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(price), "utf-8")
            draft.replace(path)
    return price


def _from_json(stored: Any) -> Price | None:
    if stored is None:
        return None
    periods, context = stored
    if not periods:
        raise ValueError("no prices")
    return Price([Period([Rates(*rates) for rates in tiers], *rest) for tiers, *rest in periods], context)


@cache
def _catalogue_release() -> str:
    """Such as `genai_prices-0.4.2`, or "". Importing `importlib.metadata` to ask would take 25 ms."""
    spec = find_spec("genai_prices")
    records = Path(spec.origin).parents[1].glob("genai_prices-*.dist-info") if spec and spec.origin else ()
    return "+".join(sorted(record.stem for record in records))
