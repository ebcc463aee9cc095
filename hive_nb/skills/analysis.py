"""The calculations behind the built-in skills. Agents import them, which costs fewer tokens than writing them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

PLACEHOLDERS = ("", "-", "?", "n/a", "na", "nan", "none", "null", "unknown")


def profile(frame: pd.DataFrame) -> pd.DataFrame:
    """One row a column: type, missing and distinct values, range, and the commonest value."""
    rows = []
    for name, column in frame.items():
        present = _hashable(column.dropna())
        counts = present.value_counts()
        row = {"column": name, "type": str(column.dtype), "missing": len(column) - len(present)}
        row["distinct"] = int((counts > 0).sum())
        if len(present):
            row |= {"commonest": str(counts.index[0])[:40], "commonest_rows": counts.iloc[0]}
            if _is_number(present) or types.is_datetime64_any_dtype(present):
                row |= {"min": present.min(), "median": present.median(), "max": present.max()}
        rows.append(row)
    return pd.DataFrame(rows)


def check_quality(frame: pd.DataFrame, key: str | Sequence[str] = ()) -> pd.DataFrame:
    """One row a suspicion: the column, what is odd, how many rows, and examples. `key` should be unique."""
    comparable = frame.apply(_hashable) if len(frame) else frame
    found: list[tuple[Any, ...]] = [("(all)", "duplicate rows", int(comparable.duplicated().sum()), [])]
    if keys := [key] if isinstance(key, str) else list(key):
        repeated = comparable.loc[comparable.duplicated(keys), keys]
        found.append((", ".join(map(str, keys)), "duplicate key", len(repeated), repeated.head(3).to_numpy().tolist()))
    for name, column in comparable.items():
        found.append((name, "missing", int(column.isna().sum()), []))
        for problem, values in _suspicions(column.dropna()):
            found.append((name, problem, len(values), [str(v)[:40] for v in values.drop_duplicates().head(3)]))
    return pd.DataFrame([row for row in found if row[2]], columns=["column", "problem", "rows", "examples"])


def explain_change(
    before: pd.DataFrame, after: pd.DataFrame, value: str, by: str | Sequence[str], per: str | None = None
) -> pd.DataFrame:
    """Split the change in the sum of `value` by segment into volume, mix and rate, which add up to it exactly.

    The rate is `value` per unit of the column `per`, or per row. Each effect is weighted by the mean of the two
    periods, so no interaction term is left over. The last row is the total.
    """
    segments = [by] if isinstance(by, str) else list(by)
    parts = [
        frame[segments].assign(
            _period=period, _value=frame[value].astype(float), _units=frame[per].astype(float) if per else 1.0
        )
        for period, frame in enumerate((before, after))
    ]
    rows = pd.concat(parts, ignore_index=True)
    sums = pd.DataFrame(
        {
            f"{measure}{period}": rows[f"_{measure}"].where(rows["_period"] == period, 0.0)
            for measure in ("value", "units")
            for period in (0, 1)
        }
    )
    sums = sums.groupby([rows[name] for name in segments], dropna=False, observed=True).sum()
    total0, total1 = sums["units0"].sum(), sums["units1"].sum()
    if not total0 or not total1:
        raise ValueError("One period has no rows or no units. Check the filters that made before and after.")
    share0, share1 = sums["units0"] / total0, sums["units1"] / total1
    rate0, rate1 = (sums[f"value{n}"] / sums[f"units{n}"].replace(0, np.nan) for n in (0, 1))
    # A segment that appears or vanishes has no change of rate.
    rate = ((rate0.fillna(rate1) + rate1.fillna(rate0)) / 2).fillna(0)
    effects = pd.DataFrame({"before": sums["value0"], "after": sums["value1"]})
    effects["change"] = effects["after"] - effects["before"]
    effects["volume"] = (total1 - total0) * (share0 + share1) / 2 * rate
    effects["mix"] = (share1 - share0) * (total0 + total1) / 2 * rate
    effects["rate"] = effects["change"] - effects["volume"] - effects["mix"]
    effects = effects.sort_values("change", key=abs, ascending=False)
    effects.index = pd.Index([" / ".join(map(str, name)) if len(segments) > 1 else str(name) for name in effects.index])
    return pd.concat([effects, effects.sum().to_frame("(total)").T])


def _suspicions(values: pd.Series[Any]) -> Iterator[tuple[str, pd.Series[Any]]]:
    if len(values) > 1 and values.nunique() == 1:
        yield "constant", values
    elif _is_number(values):
        yield "infinite", values[np.isinf(values)]
        finite = values[np.isfinite(values)].astype(float)
        if (finite < 0).mean() < 0.2:
            yield "negative among mostly positive", finite[finite < 0]
        low, high = finite.quantile([0.25, 0.75])
        if high > low:
            yield "far outlier", finite[~finite.between(low - 3 * (high - low), high + 3 * (high - low))]
    elif types.is_datetime64_any_dtype(values):
        yield "date before 1971 or after 2099", values[~values.dt.year.between(1971, 2099)]
    elif types.is_string_dtype(values.dtype) or isinstance(values.dtype, pd.CategoricalDtype):
        yield from _suspicions_of_text(values)


def _suspicions_of_text(values: pd.Series[Any]) -> Iterator[tuple[str, pd.Series[Any]]]:
    if types.infer_dtype(values).startswith("mixed"):
        kinds = values.map(lambda value: type(value).__name__)
        yield "mixed types", values[kinds != kinds.mode().iloc[0]]
    text = values.astype(str)
    tidy = text.str.strip().str.lower()
    yield "stray spaces", text[text != text.str.strip()]
    yield "placeholder for missing", text[tidy.isin(PLACEHOLDERS)]
    spellings = (
        pd.DataFrame({"text": text.str.strip().to_numpy(), "tidy": tidy.to_numpy()}).value_counts().reset_index()
    )
    yield "rarer spelling by case", text[text.str.strip().isin(spellings["text"][spellings["tidy"].duplicated()])]
    is_number = tidy.str.fullmatch(r"[-+]?[$€£]?\d[\d,]*\.?\d*%?")
    if is_number.mean() >= 0.8:
        yield "numbers stored as text", text[is_number]


def _is_number(values: pd.Series[Any]) -> bool:
    return types.is_integer_dtype(values) or types.is_float_dtype(values)


def _hashable(column: pd.Series[Any]) -> pd.Series[Any]:
    if not types.is_object_dtype(column):
        return column
    return column.map(lambda value: repr(value) if isinstance(value, list | dict | set | np.ndarray) else value)
