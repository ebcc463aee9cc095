"""Tokens and dollars."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input` includes `cached` and `cache_write`; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cached + other.cached,
            self.cache_write + other.cache_write,
        )


@dataclass(frozen=True, slots=True)
class Cost:
    """US dollars. None is unknown, and makes any sum that it is part of unknown."""

    total: float | None = None
    input: float | None = None
    output: float | None = None

    def __add__(self, other: Cost) -> Cost:
        return Cost(_sum(self.total, other.total), _sum(self.input, other.input), _sum(self.output, other.output))


FREE = Cost(0.0, 0.0, 0.0)


def _sum(left: float | None, right: float | None) -> float | None:
    return None if left is None or right is None else left + right


def dollars(amount: float | None) -> str:
    """An amount as people read it. A fraction of a cent never shows as zero."""
    if amount is None:
        return "cost unknown"
    if 0 < amount < 0.00005:
        return "<$0.0001"
    return f"${amount:,.2f}" if amount >= 1 or round(amount, 4) == round(amount, 2) else f"${amount:.4f}"
