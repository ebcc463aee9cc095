"""One memory, and what makes it valid."""

from __future__ import annotations

import re
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from hive_nb.errors import HiveError
from hive_nb.redaction import MASK, Redactor
from hive_nb.text import did_you_mean, one_line

TYPES = ("fact", "decision", "pattern", "error", "preference", "architecture")
GLOBAL = ""
"""The project of a global memory."""
LONGEST_TEXT = 10_000
DAY = 86_400
_LATEST_TIME = 9_000_000_000  # pandas' dates end in 2262.
_SPOKEN_SECRET = (
    r"(?i)\b(?:password|passwd|passphrase|pwd|api[ _-]?key|(?:access|secret|private)[ _-]?key|secret|token)\b"
    r"""(?: (?:for|of|to)(?: [\w.-]+){1,4}?)?\s*(?:is\b:?|[:=])\s*["'`]?(?P<value>[^\s"'`]{6,})"""
)
Time = str | date | timedelta | None


class Note(NamedTuple):
    """A row of `memories`, with times in Unix seconds."""

    id: str
    text: str
    type: str
    importance: int
    tags: str
    project: str
    source: str
    session_id: str | None
    run_id: str | None
    created_at: float
    last_used_at: float
    uses: int
    expires_at: float | None

    def strength(self, now: float) -> float:
        """The memory skill's score: important, recent and often used."""
        return self.importance / 10 / (1 + max(0, now - self.last_used_at) / DAY) * (1 + self.uses)


class Hit(NamedTuple):
    memory: Note
    score: float
    contradicts: tuple[Note, ...] = ()


class SecretRefused(HiveError):
    pass


def new_note(
    text: str,
    project: str,
    redact: Redactor,
    *,
    type: str = "fact",
    importance: int = 5,
    tags: str | Iterable[str] = (),
    expires: Time = None,
    source: str = "user",
) -> Note:
    """It gets its id when it is saved."""
    if not isinstance(text, str) or not text.strip():
        raise HiveError("A memory needs some text, such as 'active means an order in the last 90 days'.")
    if len(text) > LONGEST_TEXT:
        raise HiveError(f"A memory holds up to {LONGEST_TEXT:,} characters, not {len(text):,}. Split or shorten it.")
    if importance not in range(1, 11):
        raise HiveError(f"Importance is a whole number from 1 to 10, not {importance!r}.")
    tags = " ".join(split_tags(tags))
    text, tags, source = (_storable(part, redact) for part in (text, tags[:1000], source[:1000]))
    now = time.time()
    return Note(
        "", text, checked_type(type), int(importance), tags, project, source, None, None, now, now, 0, seconds(expires)
    )


def split_tags(tags: str | Iterable[str]) -> list[str]:
    return [*dict.fromkeys((tags if isinstance(tags, str) else " ".join(tags)).replace(",", " ").split())]


def checked_type(name: str) -> str:
    spelled = str(name).strip().lower().removesuffix("s")
    if spelled not in TYPES:
        raise HiveError(f"There is no type {name!r}.{did_you_mean(spelled, TYPES)} Types: {', '.join(TYPES)}.")
    return spelled


def seconds(when: Time) -> float | None:
    """Unix time, from a date, a span from now or Unix time. A time with no zone is local."""
    if when is None:
        return None
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(when, timedelta):
            moment = time.time() + when.total_seconds()
        elif span := re.fullmatch(r"(\d+) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)", str(when)):
            moment = time.time() + int(span[1]) * {"h": 3600, "d": DAY, "w": 7 * DAY}[span[2][0]]
        elif re.fullmatch(r"\d{9,10}(?:\.\d+)?", str(when)):
            moment = float(str(when))
        else:
            moment = _date(str(when)).timestamp()
        if 0 <= moment < _LATEST_TIME:
            return moment
    raise HiveError(
        f"{one_line(str(when), 40)!r} is not a time. Write a date as 2030-12-31, or a span as 12h, 30d or 8w."
    )


def _date(text: str) -> datetime:
    """Not 01/02/2030, which is two dates."""
    for form in ("%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d.%m.%Y") if "-" not in text else ():
        with suppress(ValueError):
            return datetime.strptime(text, form)
    return datetime.fromisoformat(text)


def gist(text: str) -> str:
    """What two wordings must share to be one memory."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).rstrip(".!。")


def _storable(text: str, redact: Redactor) -> str:
    text = text.replace("\r\n", "\n").replace("\0", "").encode(errors="replace").decode().strip()
    spoken = (found["value"].rstrip(".,;)") for found in re.finditer(_SPOKEN_SECRET, text))
    if MASK in text or redact.code(text) != text or any(map(_looks_like_a_password, spoken)):
        raise SecretRefused("Not saved: the text seems to hold a key or password. Say where that is kept instead.")
    return text


def _looks_like_a_password(value: str) -> bool:
    """Not a word, a path or a variable's name, which say only where a secret is."""
    return not re.match(r"[$~/.]|\w+://|[A-Z]+_[A-Z_\d]+$", value) and bool(re.search(r"[\d!@#%^&*]", value))
