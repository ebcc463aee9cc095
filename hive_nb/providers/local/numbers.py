"""Catches a number that the model miscopied or made up."""

from __future__ import annotations

import re
from decimal import Decimal

_PLAIN = re.compile(r"-?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d{1,3}(?!\d))?", re.IGNORECASE)
_WRITTEN = re.compile(
    r"(?<![\w.])(?P<minus>[-−])?[$€£]?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:e[-+]?\d{1,3}(?!\d))?)"
    r"\s?(?P<unit>%|percent|thousand|million|billion)?",
    re.IGNORECASE,
)
_LIST_NUMBER = re.compile(r"^[ \t]*\d+[.)]\s", re.MULTILINE)
_UNITS = {"%": -2, "percent": -2, "thousand": 3, "million": 6, "billion": 9}


def unsupported_numbers(answer: str, evidence: str) -> list[str]:
    """The numbers in `answer` that are no number of `evidence`, even rounded or as a percentage."""
    # Both readings, since "1,234" may be one number or two.
    known = {Decimal(digits) for digits in _PLAIN.findall(evidence)}
    known |= {_value(match) for match in _WRITTEN.finditer(evidence)}
    return [
        match[0].strip()
        for match in _WRITTEN.finditer(_LIST_NUMBER.sub("", answer))
        if not any(_stands_for(match, number) for number in known)
    ]


def _value(match: re.Match[str]) -> Decimal:
    return Decimal(match["digits"].replace(",", "")) * (-1 if match["minus"] else 1)


def _stands_for(match: re.Match[str], number: Decimal) -> bool:
    written = _value(match)
    half_a_last_digit = Decimal(5).scaleb(int(written.as_tuple().exponent) - 1)
    scales = {0, _UNITS.get((match["unit"] or "").lower(), 0)}
    return any(abs(number.scaleb(-scale) - written) <= half_a_last_digit for scale in scales)
