"""Three judgements about a run's memories, made from words alone, so that they cost no model call."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hive_nb.memory.notes import Note
from hive_nb.memory.words import terms

if TYPE_CHECKING:
    from hive_nb.engine.result import Result

_SAID_IN_ANY_TASK = frozenset(
    terms(
        "add always answer calculate check code column compute create data dataframe dataset df explain file find "
        "first frame get give go good hello help know last let like list look make may mean need never new note now "
        "number ok one please print put question remember result row run say see set show start table take tell thank "
        "thing think time top try two use user value want way work write"
    )
)
_FOR_ALL_PROJECTS = (
    r"(?i)\b(?:global(?:ly)?|everywhere|(?:all|every|any|across)\b(?: \w+){0,2} (?:project|notebook)s?)\b"
)
_ABOUT_CHARTS = "chart plot graph histogram visualise visualize visualisation visualization"
_SHORTEST_SHARED_START = 6
_MOST_OUTPUT = 200_000


def with_synonyms(task: str) -> str:
    """How charts should look is the commonest preference, and is seldom put in the task's word."""
    return f"{task} {_ABOUT_CHARTS}" if set(terms(_ABOUT_CHARTS)) & set(terms(task)) else task


def is_relevant(note: Note, asked: set[str]) -> bool:
    """It shares a word that says what the task is about."""
    return any(
        term in asked or any(_start_alike(term, other) for other in asked if other[:2] == term[:2])
        for term in telling_terms(f"{note.text} {note.tags}")
    )


def telling_terms(text: str) -> set[str]:
    return {
        term
        for term in terms(text, is_query=True)
        if term not in _SAID_IN_ANY_TASK and not (term.isascii() and len(term) < (3 if term.isdigit() else 2))
    }


def _start_alike(one: str, other: str) -> bool:
    return min(len(one), len(other)) >= _SHORTEST_SHARED_START and (one.startswith(other) or other.startswith(one))


def used(given: Iterable[Note], prompt: str, result: Result) -> list[str]:
    """The ids of those that an agent cited, or whose words it wrote though the prompt lacked them."""
    calls = (call for step in result.steps for call in step.calls if call.name not in ("remember", "recall"))
    output = " ".join([result.text, *(step.text for step in result.steps), *(str(call.arguments) for call in calls)])
    written, asked = set(terms(output[:_MOST_OUTPUT])), set(terms(prompt[:_MOST_OUTPUT]))

    def is_used(note: Note) -> bool:
        own = set(terms(note.text, is_query=True)) - asked - _SAID_IN_ANY_TASK
        return note.id in written or len(own & written) >= min(4, max(1, len(own) / 3))

    return [note.id for note in given if is_used(note)]


def user_made_it_global(text: str, prompt: str) -> bool:
    """The user asked for that, and wrote its every word. So no page or file can put words into all projects."""
    words = set(terms(text))
    said = {*terms(prompt[:_MOST_OUTPUT]), *terms("user prefers")}
    return bool(words) and words <= said and re.search(_FOR_ALL_PROJECTS, prompt) is not None
