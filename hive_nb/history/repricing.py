"""A `Price` as SQL, so that a million calls are repriced in one scan. A test holds it to `Price.cost`."""

from __future__ import annotations

from datetime import date, time

from hive_nb.providers.prices import Period, Price, Rates

_DAY_SECONDS = 86_400
PRICED_CALLS = """(
    SELECT *, least(cached_tokens, input_tokens)::DOUBLE AS cache_read,
        least(cache_write_tokens::DOUBLE, input_tokens - cache_read) AS cache_written FROM calls
)"""
"""The rows that the SQL below is for."""


def cost_sql(price: Price) -> str:
    """What a row of `calls` costs at this price, at the time that it was made."""
    return _by_period(price, savings=False)


def savings_sql(price: Price) -> str:
    """What cache reads saved, less the surcharge on cache writes."""
    return _by_period(price, savings=True)


def _by_period(price: Price, *, savings: bool) -> str:
    def amount(period: Period) -> str:
        tiers = [(f"input_tokens > {rates.above:d}", _amount(rates, savings)) for rates in period.tiers]
        return f"({_last_that_holds(tiers)}) / 1e6 + {0 if savings else period.per_request:.17e}"

    return _last_that_holds([(_is_active(period), amount(period)) for period in price.periods])


def _amount(rates: Rates, savings: bool) -> str:
    saved = f"cache_read * {rates.input - rates.cached:.17e} + cache_written * {rates.input - rates.cache_write:.17e}"
    return saved if savings else f"input_tokens * {rates.input:.17e} + output_tokens * {rates.output:.17e} - ({saved})"


def _last_that_holds(cases: list[tuple[str, str]]) -> str:
    """Else the first."""
    later = "".join(f"WHEN {condition} THEN {value} " for condition, value in reversed(cases[1:]))
    return f"CASE {later}ELSE {cases[0][1]} END" if later else cases[0][1]


def _is_active(period: Period) -> str:
    seconds = "epoch_ms(started_at) // 1000"
    if not period.daily_from:
        days = (date.fromisoformat(period.since or "1970-01-01") - date(1970, 1, 1)).days
        return f"{seconds} >= {days * _DAY_SECONDS}"
    start, end = (_seconds(time.fromisoformat(text)) for text in (period.daily_from, period.daily_until))
    return f"({seconds} - {start}) % {_DAY_SECONDS} < {(end - start) % _DAY_SECONDS}"


def _seconds(moment: time) -> int:
    return moment.hour * 3600 + moment.minute * 60 + moment.second
