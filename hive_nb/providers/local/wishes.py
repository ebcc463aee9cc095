"""What kind of request this is, read from the user's own words: a small model cannot be trusted to decide.

The rules know only English. What they do not recognise is a question about the data, and keeps nothing.
"""

from __future__ import annotations

import re

_ORDER = r"(?:^|[.,!?]\s+|\b(?:and|then)\s+)(?:(?:please|now|then|also|can you|could you),?\s+)*"
"""What comes before a verb that is an order: "store it in x", but not "which store is in Leeds"."""
_NAME = r"""\s+[`'"@]?([^\W\d]\w*)[`'"]?"""
_SAVING = re.compile(
    rf"{_ORDER}((?:save|store|keep|assign|put|bind|call|name|make|create|build|load|read)\b[^?!]*)", re.IGNORECASE
)
_NAMING = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b(?:(?:data)?frame|variable|table|list|series|dict|array|it|one)\s(?:called|named){_NAME}",
        rf"\b(?:variable|(?:data)?frame){_NAME}(?=\s+(?:with|of|that|holding|containing|from)\b|\.?\s*$)",
        rf"\b(?:call|name) (?:it|that|them|this|the result){_NAME}",
        rf"\b(?:save|store|assign|put|bind|load|read|keep (?:it|that|them|this|the result))\b.{{0,300}}?"
        rf"\b(?:as|in|into|to){_NAME}(?=\.?\s*$|[.,]\s|\sand\b)",
    )
]
_CHANGES = re.compile(
    rf"{_ORDER}(?:add(?! up)|drop|remove|delete|fill|rename|convert|replace|clean|"
    r"(?:make|create) an? (?:new )?column)\b",
    re.IGNORECASE,
)
_ALSO_ASKS = re.compile(
    r"\b(?:what|which|how|calculate|compute|determine|find|show|report|plot|answer)\b", re.IGNORECASE
)
_FORMAT = re.compile(
    r"\b(?:(?:answer|reply|respond) (?:as|like)|(?:answer|output|this|following|in the) (?:format|form|template))"
    r"(?: this| follows)?:\s*(\S.*)",
    re.IGNORECASE | re.DOTALL,
)
_FIRST_LABEL = re.compile(r"([^\s\[<{]+) ?[\[<{]")
_FOLLOWS_ON = re.compile(
    r"^(?:and|what about|how about|same)\b|\b(?:those|them|their|its)\b|(?<!is )(?<!are )(?<!were )\bthere\b",
    re.IGNORECASE,
)
_FILE_OR_SUM = re.compile(r"\w\.(?:csv|tsv|parquet|xlsx?|json)\b|\d\s*(?:[*/+^×]|\*\*|% of| - )\s*\(?\d")
_SMALL_TALK = re.compile(
    r"(?:(?:hi|hello|hey|thanks|thank you|good (?:morning|afternoon|evening)|there|hive|help|ok(?:ay)?|"
    r"(?:who|what|how) are you|what can you do|how can you help(?: me)?)\b\W*)+",
    re.IGNORECASE,
)
_GENERAL = re.compile(
    r"what(?:'s| is) (?:an?|the difference between) |what does .* (?:mean|do)\b|"
    r"(?:explain|define|how (?:do|can) i|when should i|tell me a|write an?) ",
    re.IGNORECASE,
)
_POINTS_AT_DATA = re.compile(
    r"\b(?:my|our|this|that|these|those|it|here|the (?:data\w*|table|results?))\b", re.IGNORECASE
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_COMMON_WORDS = {
    "variable",
    "dataframe",
    "row",
    "column",
    "imported",
    "panda",
    "numpy",
    "the",
    "of",
    "and",
    "in",
    "to",
    "a",
    "i",
}


def requested_names(question: str) -> list[str]:
    """The names that the user asked for a result to be saved under."""
    found = (name for part in _SAVING.findall(question) for rule in _NAMING for name in rule.findall(part))
    return list(dict.fromkeys(found))


def asks_for_change(question: str) -> bool:
    """As in "drop the empty rows", but not "drop the empty rows and find the mean"."""
    return bool(_CHANGES.search(question)) and not _ALSO_ASKS.search(question)


def dictated_format(question: str) -> str:
    """What follows words such as "reply in this format:". Then a sentence will not do."""
    return found[1] if (found := _FORMAT.search(question)) else ""


def first_label(question: str) -> str:
    """How the answer must begin, if its format begins with a label and a placeholder, as "Total: <n>" does."""
    return found[1] if (found := _FIRST_LABEL.match(dictated_format(question))) else ""


def follows_on(question: str) -> bool:
    return bool(_FOLLOWS_ON.search(question))


def needs_computing(question: str) -> bool:
    """Whether it names a data file or holds a sum, which need code even when nothing is loaded."""
    return bool(_FILE_OR_SUM.search(question))


def is_conversation(question: str, context: str) -> bool:
    """A greeting, or a general question that has no word in common with the variables."""
    question = question.strip()
    if _SMALL_TALK.fullmatch(question):
        return True
    known = {word.removesuffix("s") for word in _WORD.findall(context.lower())} - _COMMON_WORDS
    asked = {word.removesuffix("s") for word in _WORD.findall(question.lower())}
    return bool(_GENERAL.match(question)) and not _POINTS_AT_DATA.search(question) and not asked & known
