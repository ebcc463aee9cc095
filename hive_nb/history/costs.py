"""`hive.costs`: what was spent, from the `calls` table. docs/cost.md explains each column."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hive_nb.errors import HiveError
from hive_nb.history.repricing import PRICED_CALLS, cost_sql, savings_sql
from hive_nb.providers.prices import Price, given_price
from hive_nb.store.store import store_at
from hive_nb.text import did_you_mean, one_line

if TYPE_CHECKING:
    import duckdb
    from matplotlib.figure import Figure

    from hive_nb.hive import Hive

GROUPINGS = ("model", "role", "session", "cell", "day", "project", "run", "call")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# Every time zone's midnight falls on a quarter of an hour, so Python need only place these in its local days.
_QUARTER_MS = 900_000
# A replayed call was not sent, so it used no token and would have cost nothing anywhere.
_MEASURES = {
    "cost": "sum(cost)",
    "calls": "count(*)",
    "input_tokens": "coalesce(sum(input_tokens) FILTER (NOT replayed), 0)",
    "cached_tokens": "coalesce(sum(cached_tokens) FILTER (NOT replayed), 0)",
    "output_tokens": "coalesce(sum(output_tokens) FILTER (NOT replayed), 0)",
    "cache_savings": "sum(saved)",
    "unpriced_calls": "count(*) - count(cost)",
    "estimated_calls": "count(*) FILTER (estimated)",
    "replayed_calls": "count(*) FILTER (replayed)",
}
_AMOUNTS = ("cost", "cache_savings", "cost_on")
_IN_CALLS = {
    "model": "model",
    "role": "role",
    "day": f"epoch_ms(started_at) // {_QUARTER_MS}",
    "call": "id",
}
_THROUGH_RUNS = {
    "project": ("r.project", ""),
    "session": ("r.session_id", "any_value(s.name) AS name, left(arg_min(r.prompt, r.started_at), 200) AS prompt, "),
    # Where the front end sends no cell ids, the prompt stands for its cell.
    "cell": (
        "r.project, r.cell_id, CASE WHEN r.cell_id IS NULL THEN r.prompt END",
        "left(arg_max(r.prompt, r.started_at), 200) AS prompt, ",
    ),
}
_CALL_DETAILS = "".join(f"any_value({c}) AS {c}, " for c in ("started_at", "agent", "model", "duration", "error"))
_FILTERS = {
    "model": "model = $model",
    "role": "role = $role",
    "run": "run_id = $run",
    "project": "run_id IN (SELECT id FROM runs WHERE project = $project)",
    "search": "run_id IN (SELECT id FROM runs WHERE contains(lower(prompt), lower($search)))",
    "since": "epoch_ms(started_at) >= $since",
    "until": "epoch_ms(started_at) < $until",
    "day": "epoch_ms(started_at) >= $day",
    "next_day": "epoch_ms(started_at) < $next_day",
}
Moment = str | date | timedelta


class Costs:
    def __init__(self, hive: Hive) -> None:
        self._hive = hive

    def table(
        self,
        by: str = "model",
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        day: str | date | None = None,
        on: str | None = None,
        model: str | None = None,
        role: str | None = None,
        project: str | None = None,
        run: str | None = None,
        search: str | None = None,
    ) -> pd.DataFrame:
        """Spending in every project, one row a group: the dearest first, but days and calls in order of time.

        `on` adds `cost_on`, what the same tokens would have cost on that model. The other options choose calls.
        """
        if by not in GROUPINGS:
            raise HiveError(f"Cannot group by {by!r}.{did_you_mean(by, GROUPINGS)} Use {', '.join(GROUPINGS)}.")
        filters = _filters(since, until, day, model=model, role=role, run=run, project=project, search=search)
        other, other_price = self._other_model(on) if on else (None, None)
        with self.reading() as connection:
            query, parameters = self._query(connection, by, filters, other_price)
            table: pd.DataFrame = connection.sql(query, params=filters | parameters).to_arrow_table().to_pandas()
        if by == "day":
            days = _local_days(table.pop("day") * _QUARTER_MS)
            table = table.groupby(days.rename("day")).sum(min_count=1).reset_index()
        table.attrs = {"by": by, "on": other}
        return table

    __call__ = table

    def choices(self, **options: Any) -> dict[str, list[str]]:
        """The models, roles and projects of the calls that `table` would count with these options."""
        filters = _filters(**{name: value for name, value in options.items() if name != "on"})
        calls = f"calls WHERE {_condition(filters)}"
        sources = {"model": calls, "role": calls, "project": f"runs WHERE id IN (SELECT run_id FROM {calls})"}
        found = {}
        with self.reading() as connection:
            for name, source in sources.items():
                rows = connection.execute(f"SELECT DISTINCT {name} FROM {source} ORDER BY 1", filters).fetchall()
                found[name] = [value for (value,) in rows if value is not None]
        return found

    def reading(self) -> AbstractContextManager[duckdb.DuckDBPyConnection]:
        """For front ends: the tables made inside it share one opening of the store."""
        return store_at(self._hive.configuration().db).reading()

    def plot(self, by: str = "model", **options: Any) -> Figure:
        """A chart of `table`, which takes the same options."""
        from hive_nb.history.cost_plot import draw

        return draw(self.table(by, **options))

    def _query(
        self, connection: duckdb.DuckDBPyConnection, by: str, filters: Mapping[str, Any], other: Price | None
    ) -> tuple[str, dict[str, str]]:
        """Only numbers and fixed words go into its text."""
        cached = connection.execute("SELECT DISTINCT model FROM calls WHERE cached_tokens + cache_write_tokens > 0")
        prices = {name: price for (name,) in cached.fetchall() if (price := self._price(name)[1])}
        cases = "".join(f"WHEN model = $m{i} THEN {savings_sql(price)} " for i, price in enumerate(prices.values()))
        saved = f"CASE WHEN replayed OR cached_tokens + cache_write_tokens = 0 THEN 0e0 {cases}END"
        measures = dict(_MEASURES)
        if other:
            unbilled = "replayed OR input_tokens + output_tokens = 0"
            measures["cost_on"] = f"sum(CASE WHEN {unbilled} THEN 0e0 ELSE {cost_sql(other)} END)"
        columns = sorted(measures, key=lambda name: name not in ("cost", "cost_on"))
        parts = (
            f"SELECT {_IN_CALLS.get(by, 'run_id')} AS key, {_CALL_DETAILS * (by == 'call')}"
            f"{_select({name: measures[name] for name in columns})} "
            f"FROM (SELECT *, {saved} AS saved FROM {PRICED_CALLS} WHERE {_condition(filters)}) GROUP BY 1"
        )
        if by == "run":
            labels = "r.started_at, left(r.prompt, 200) AS prompt, r.status"
            parts = f"SELECT key, {labels}, part.* EXCLUDE (key) FROM ({parts}) part LEFT JOIN runs r ON r.id = key"
        elif by in _THROUGH_RUNS:
            keys, labels = _THROUGH_RUNS[by]
            key = "r.cell_id" if by == "cell" else keys
            parts = (
                f"SELECT {key} AS key, {labels}{_select({name: f'sum(part.{name})' for name in columns})} "
                f"FROM ({parts}) part LEFT JOIN runs r ON r.id = part.key "
                f"LEFT JOIN sessions s ON s.id = r.session_id GROUP BY {keys}"
            )
        order = "started_at, key" if by == "call" else "cost DESC NULLS LAST, calls DESC, key"
        query = f'SELECT key AS "{by}", * EXCLUDE (key) FROM ({parts}) ORDER BY {order}'
        return query, {f"m{index}": name for index, name in enumerate(prices)}

    def _other_model(self, name: str) -> tuple[str, Price]:
        full_name, price = self._price(name)
        if price is None:
            raise HiveError(
                f"No price is known for {one_line(name, 80)}. `current().list_models()` lists those that are, as "
                "provider:name, and the prices setting adds others."
            )
        return full_name, price

    def _price(self, name: str) -> tuple[str, Price | None]:
        """With the model's full name. Unlike opening the model, this needs no key."""
        configuration, providers = self._hive.configuration(), self._hive.addons.registry.providers
        prefix, _, model = name.partition(":")
        if prefix == "local":
            return name, given_price([0, 0])
        for provider in providers.table.values():
            if prefix.lower() in (provider.id, *provider.aliases):
                defaults = {"": provider.strong, "strong": provider.strong, "cheap": provider.cheap or provider.strong}
                model, overrides = defaults.get(model) or model, configuration.settings.prices
                price = providers.prices.find(provider.for_model(model), model, overrides, configuration.home)
                return f"{provider.id}:{model}", price
        return name, None


def _filters(
    since: Moment | None = None, until: Moment | None = None, day: Moment | None = None, **texts: str | None
) -> dict[str, Any]:
    filters: dict[str, Any] = {name: str(text) for name, text in texts.items() if text}
    filters |= {name: _milliseconds(at) for name, at in (("since", since), ("until", until)) if at is not None}
    if day is not None:
        first = datetime.fromtimestamp(_milliseconds(day) / 1000).date()
        filters |= {"day": _milliseconds(first), "next_day": _milliseconds(first + timedelta(1))}
    return filters


def _condition(filters: Mapping[str, Any]) -> str:
    return " AND ".join(_FILTERS[name] for name in filters) or "true"


def _local_days(moments: pd.Series[int]) -> pd.DatetimeIndex:
    """From milliseconds. Each midnight is worked out once, since a year has 35,000 quarters of an hour."""
    first, last = (date.fromtimestamp(at / 1000) for at in ((moments.min(), moments.max()) if len(moments) else (0, 0)))
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    return pd.to_datetime(days)[np.searchsorted([*map(_milliseconds, days[1:])], moments, side="right")]


def _select(expressions: Mapping[str, str]) -> str:
    kinds = {name: "DOUBLE" if name in _AMOUNTS else "BIGINT" for name in expressions}
    return ", ".join(f"({expression})::{kinds[name]} AS {name}" for name, expression in expressions.items())


def _milliseconds(moment: Moment) -> int:
    """A time with no zone is local."""
    try:
        if isinstance(moment, str):
            text = moment.strip()
            if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhdw])", text.lower()):
                moment = timedelta(**{_UNITS[found[2]]: float(found[1])})
            else:
                days_ago = {"today": 0, "yesterday": 1}.get(text.lower())
                moment = datetime.fromisoformat(text) if days_ago is None else date.today() - timedelta(days_ago)
        if isinstance(moment, timedelta):
            return int((datetime.now().timestamp() - moment.total_seconds()) * 1000)
        return int((moment if isinstance(moment, datetime) else datetime.combine(moment, time())).timestamp() * 1000)
    except (ValueError, OverflowError, TypeError):
        raise HiveError(
            f"{one_line(str(moment), 60)!r} is not a time. Give an age such as 30m, 12h, 7d or 4w, a date such as "
            "2027-01-31, today or yesterday."
        ) from None
