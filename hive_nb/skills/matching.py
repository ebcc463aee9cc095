"""Which skill a request is about, with no model call."""

from __future__ import annotations

import re
from collections.abc import Iterable

from hive_nb.skills.skill import Skill

LONGEST_REQUEST = 10_000
_QUOTED = re.compile(r'["“「]([^"“”「」]{2,100})["”」]')
_EMPTY_WORDS = re.compile(
    r"an?|the|and|or|of|to|in|on|for|with|by|from|at|as|is|are|be|it|its|this|that|my|me|i|you|use|used|when|what"
    r"|how|do|does|did|can|please|user|asks?|skill|s"
)


def best_match(text: str, skills: Iterable[Skill]) -> Skill | None:
    request = " ".join(text[:LONGEST_REQUEST].casefold().split())
    words = _stems(request)
    scored = [(score, skill) for skill in skills if any(score := _score(skill, request, words))]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _score(skill: Skill, request: str, words: set[str]) -> tuple[int, int]:
    """The longest trigger met, then the words shared. One shared word is chance."""
    description = skill.description.casefold()
    triggers = [skill.name.casefold(), *_QUOTED.findall(description)]
    met = [len(trigger) for trigger in triggers if _is_met(trigger, request, words)]
    shared = len(words & _stems(f"{skill.name} {description} {' '.join(skill.tags)}".casefold()))
    return max(met, default=0), shared if shared > 1 else 0


def _is_met(trigger: str, request: str, words: set[str]) -> bool:
    # ASCII word edges, since Chinese and Japanese put no space between words.
    if trigger in request and re.search(rf"(?<!\w){re.escape(trigger)}(?!\w)", request, re.ASCII):
        return True
    wanted = _stems(trigger)
    return len(wanted) > 1 and len(wanted & words) >= 0.8 * len(wanted)


def _stems(text: str) -> set[str]:
    from Stemmer import Stemmer

    words = [word for word in re.findall(r"[^\W_]+", text) if not _EMPTY_WORDS.fullmatch(word)]
    return set(Stemmer("english").stemWords(words))
