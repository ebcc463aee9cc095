"""Reads prices from the data bundled with genai-prices. Importing this takes about 0.4 s."""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from typing import Any

from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import (
    ConditionalPrice,
    ModelInfo,
    StartDateConstraint,
    TieredPrices,
    TimeOfDateConstraint,
)

from hive_nb.providers.prices import Period, Price, Rates


def look_up(catalogue_id: str, model: str) -> Price | None:
    try:
        return _price(get_snapshot().find_provider_model(model, None, catalogue_id, None)[1])
    except LookupError:
        return None


def text_models(catalogue_id: str) -> dict[str, Price]:
    """A provider's current models that charge for the text that they write."""
    models = get_snapshot().find_provider(None, catalogue_id, None).models
    prices = {model.id.lower(): _price(model) for model in models if not model.deprecated}
    return {name: price for name, price in prices.items() if price and price.rates_now(0).output}


def _price(model: ModelInfo) -> Price | None:
    entries = model.prices if isinstance(model.prices, list) else [ConditionalPrice(prices=model.prices)]
    return Price([_period(entry) for entry in entries], model.context_window) if entries else None


def _period(entry: ConditionalPrice) -> Period:
    prices = entry.prices
    columns = [
        prices.input_mtok,
        prices.output_mtok,
        prices.input_mtok if prices.cache_read_mtok is None else prices.cache_read_mtok,
        prices.input_mtok if prices.cache_write_mtok is None else prices.cache_write_mtok,
    ]
    starts = {tier.start for rate in columns if isinstance(rate, TieredPrices) for tier in rate.tiers}
    tiers = [Rates._make([*(_rate(rate, start) for rate in columns), start]) for start in (-1, *sorted(starts))]
    period = Period(tiers, per_request=_rate(prices.requests_kcount, -1) / 1000)
    match entry.constraint:
        case StartDateConstraint(start_date=since):
            return period._replace(since=since.isoformat())
        case TimeOfDateConstraint(start_time=start, end_time=end):
            return period._replace(daily_from=_in_utc(start), daily_until=_in_utc(end))
    return period


def _rate(rate: Any, above: int) -> float:
    if isinstance(rate, TieredPrices):
        return float([rate.base, *(tier.price for tier in rate.tiers if tier.start <= above)][-1])
    return float(rate or 0)


def _in_utc(moment: time) -> str:
    return datetime.combine(date(2000, 1, 1), moment, moment.tzinfo or UTC).astimezone(UTC).time().isoformat()
