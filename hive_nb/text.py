"""Small helpers for text that people and models read."""

from __future__ import annotations

import re
from collections.abc import Iterable

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def clip(text: str, limit: int) -> str:
    """At most about `limit` characters: the start and the end, with a note of what was cut."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit * 2 // 3], text[len(text) - limit // 3 :]
    return f"{head}\n[... {len(text) - len(head) - len(tail):,} characters cut ...]\n{tail}"


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing."""
    from difflib import get_close_matches

    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, list(known), n=1))


def as_typed(text: str) -> str:
    """Command-line text, with UTF-8 that was typed under an ASCII locale put right."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def printable(text: str) -> str:
    """With control characters spelled out, so that text cannot redraw a terminal or reorder what is approved."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
