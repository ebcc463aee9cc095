"""The table of results, and how far the difference between two agents can be trusted."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence

from benchmarks.answers.outcome import Outcome
from hive_nb.engine.usage import Usage, dollars

Marked = Sequence[tuple[Outcome, bool]]


def table(rows: Mapping[str, Marked]) -> str:
    lines = [
        "| | Right | Input tokens | Of those, uncached | Output tokens | Cost | Seconds: median, most |",
        "|---|---|---|---|---|---|---|",
    ]
    for name, marked in rows.items():
        usage, costs = _usage(marked), [outcome.dollars for outcome, _ in marked]
        seconds = [outcome.seconds for outcome, _ in marked]
        cells = (
            name,
            f"{len(marked) - _errors(marked)} of {len(marked)}",
            *(f"{tokens:,}" for tokens in (usage.input, usage.input - usage.cached, usage.output)),
            dollars(None if None in costs else sum(costs)),
            f"{statistics.median(seconds):.1f}, {max(seconds):.1f}",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def comparison(ours: Marked, theirs: Marked) -> str:
    """Both are in the order of the same questions."""
    own, other = _usage(ours), _usage(theirs)
    marks = [(one, two) for (_, one), (_, two) in zip(ours, theirs, strict=True)]
    wins, losses = marks.count((True, False)), marks.count((False, True))
    return (
        f"Hive made {_errors(ours)} errors to smolagents' {_errors(theirs)}, on {own.total / other.total:.0%} of its "
        f"tokens ({(own.total - own.cached) / (other.total - other.cached):.0%} of the uncached).\n"
        f"Only Hive was right on {wins}, only smolagents on {losses}: p = {sign_test(wins, losses):.3f} (sign test)."
    )


def sign_test(wins: int, losses: int) -> float:
    """How often two equal agents would differ at least this much, either way."""
    tail = sum(math.comb(wins + losses, fewer) for fewer in range(min(wins, losses) + 1))
    return min(1.0, 2 * tail / 2 ** (wins + losses))


def _usage(marked: Marked) -> Usage:
    return sum((outcome.usage for outcome, _ in marked), Usage())


def _errors(marked: Marked) -> int:
    return sum(not is_right for _, is_right in marked)
