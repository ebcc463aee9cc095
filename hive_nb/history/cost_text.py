"""A cost table in words. An unknown or estimated amount always says so."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from hive_nb.engine.usage import dollars
from hive_nb.text import counted


def amount(row: Mapping[Any, Any], column: str) -> str:
    if pd.isna(row[column]):
        return "unknown"
    unknown = " + unknown" if column == "cost" and row["unpriced_calls"] else ""
    return "~" * bool(row["estimated_calls"]) + dollars(row[column]) + unknown


def total(table: pd.DataFrame, column: str = "cost") -> float | None:
    """The sum of what is known, or None if nothing is."""
    return None if len(table) and table[column].isna().all() else float(table[column].sum())


def summary(table: pd.DataFrame) -> list[str]:
    """The total of a cost table, then each thing to know about it."""
    if table.empty:
        return ["No model call is recorded for this selection."]
    calls, unpriced, estimated, replayed = (
        int(table[f"{kind}calls"].sum()) for kind in ("", "unpriced_", "estimated_", "replayed_")
    )
    known = "About " * bool(estimated) + dollars(total(table)) + " plus an unknown amount" * bool(unpriced)
    lines = [f"{'An unknown amount' if unpriced == calls else known} on {counted(calls, 'call')}."]
    if unpriced:
        lines.append(f"No price is known for {counted(unpriced, 'call')}: see the prices setting.")
    if estimated:
        lines.append(f"An upper estimate was charged for {counted(estimated, 'call')} that reported no usage.")
    if replayed:
        lines.append(f"Replay answered {counted(replayed, 'call')} for free.")
    if saved := total(table, "cache_savings"):
        lines.append(f"Caching {'saved' if saved > 0 else 'cost an extra'} {dollars(abs(saved))}.")
    if "cost_on" in table:
        lines.append(f"The same tokens on {table.attrs['on']}: {dollars(total(table, 'cost_on'))}.")
    return lines
