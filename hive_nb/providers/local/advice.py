"""What a small model does not work out for itself from a description or a traceback."""

from __future__ import annotations

import re
from difflib import get_close_matches

from hive_nb.providers.local import joins
from hive_nb.providers.local.transcript import Attempt, columns, first_row

_DRESSED_NUMBER = re.compile(r"-?(?:[$€£]\d[\d.]*|[$€£]?\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d[\d.]*%)")
_TO_NUMBERS = "pd.to_numeric({}.str.replace('[,%$€£]', '', regex=True), errors='coerce')"
_MISSING_COLUMN = re.compile(r"KeyError: .*?'([^']+)'")
_DROP_MISSING = "Some values are missing. First drop those rows with dropna(subset=[the columns that you use])."
_CURES = (
    (r"contains NaN|must not contain infs or NaNs", _DROP_MISSING),
    (
        r"could not convert string|Unable to parse string|with (?:string )?dtype|dtype 'str'|'str' and|and 'str'",
        f"A column holds text. Leave it out, or convert it with {_TO_NUMBERS.format('column')}.",
    ),
    (r"use \.dt accessor", "Convert the column with pd.to_datetime first."),
    (r"Expected (?:2D array|a 2-dimensional)", "Select the features with double brackets, as in X = data[['a']]."),
    (r"argument 'squared'", "Use np.sqrt(mean_squared_error(...))."),
    (r"\w+Result\b", "A SciPy test takes whole columns, and its result has .statistic and .pvalue."),
    (r"Read-only file system|Permission denied", "Save no file. Remove that line, and print the results."),
    (r"No module named", "That library is not installed. Use pandas, numpy, scipy or sklearn."),
)


def for_question(question: str, variables: dict[str, list[str]]) -> str:
    """Numbers written as "1,200" or "5%" are text, which sorts and adds up wrongly without any error."""
    asked = _words(question)
    conversions = [
        f"\n{name}[{label!r}] = {_TO_NUMBERS.format(f'{name}[{label!r}]')}"
        for name, lines in variables.items()
        for label, cell in first_row(lines).items()
        if _DRESSED_NUMBER.fullmatch(cell) and any(word.startswith(tuple(_words(label))) for word in asked)
    ]
    converting = "\nStart with:" + "".join(conversions[:3]) if conversions else ""
    return converting + joins.for_question(question, variables)


def for_error(error: str, variables: dict[str, list[str]]) -> str:
    if merging := joins.for_error(error, variables):
        return merging
    tables = {name: labels for name, lines in variables.items() if (labels := columns(lines))}
    if "FileNotFoundError" in error and tables:
        return f"\nRead no file. The data is already in {', '.join(tables)}."
    if missing := _MISSING_COLUMN.search(error):
        known = {label.lower(): label for labels in tables.values() for label in labels}
        close = [known[label] for label in get_close_matches(missing[1].lower(), known, cutoff=0.5)]
        if close and missing[1] not in close:
            return f"\nThere is no column {missing[1]!r}. The nearest: {', '.join(map(repr, close))}."
    return next((f"\n{cure}" for sign, cure in _CURES if re.search(sign, error)), "")


def doubt(attempt: Attempt) -> str:
    """Why code that ran is worth writing again. SciPy answers nan, with no error, if one value is missing."""
    said, meant = (re.search(r"\bnan\b", text) for text in (attempt.output, attempt.code))
    return f"The result is nan. {_DROP_MISSING}" if said and not (meant or attempt.keeps or attempt.drew) else ""


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]{3,}", text.lower())
