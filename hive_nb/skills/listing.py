"""The list of skills in an agent's prompt."""

from __future__ import annotations

from collections.abc import Sequence

from hive_nb.skills.skill import LONGEST_DESCRIPTION, Skill
from hive_nb.text import one_line

LONGEST_LISTING = 8000
SHORTEST_DESCRIPTION = 64


def listing(skills: Sequence[Skill]) -> str:
    """Descriptions are shortened to fit, and only then are skills left out."""
    limit = LONGEST_DESCRIPTION
    while True:
        lines = [f"- {skill.name}: {one_line(skill.description, limit)}\n" for skill in skills]
        if limit <= SHORTEST_DESCRIPTION or sum(map(len, lines)) <= LONGEST_LISTING:
            break
        limit //= 2
    shown = "Skills. If the task is what one describes, load it with `skill` first:\n"
    for count, line in enumerate(lines):
        if len(shown) + len(line) > LONGEST_LISTING + 100:
            return f"{shown}There are {len(lines) - count:,} more: give `skill` a few keywords to find one."
        shown += line
    return shown.rstrip()
