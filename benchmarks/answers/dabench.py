"""InfiAgent-DABench (Hu et al., 2024): its questions, their split, and its rule for a right answer."""

from __future__ import annotations

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

TUNED_ON = {24, 26, 28, 71, 72, 114, 243, 372, 425, 506, 507, 542, 719, 729, 736, 737, 743}
"""Their transcripts shaped the embedded model's prompt, so they are never held out, whatever their draw."""


@dataclass(frozen=True)
class Question:
    id: int
    level: str
    text: str
    table: Path
    expected: dict[str, str]

    @property
    def draw(self) -> float:
        """The same whatever other questions the folder holds."""
        return random.Random(f"0:{self.id}").random()

    @property
    def split(self) -> str:
        return "held-out" if self.draw < 0.5 and self.id not in TUNED_ON else "tuning"


def questions(folder: Path) -> list[Question]:
    """In a seeded random order, so that the first few of a split are a fair sample of it."""
    lines = (folder / "questions.jsonl").read_text("utf-8-sig").split("\n")
    found = [
        Question(
            entry["id"],
            entry["level"],
            f"{entry['question']}\nConstraints: {entry['constraints']}\nAnswer format: {entry['format']}",
            folder.absolute() / "tables" / entry["file_name"],
            dict(entry["answers"]),
        )
        for entry in map(json.loads, filter(str.strip, lines))
    ]
    return sorted(found, key=lambda question: question.draw)


def is_right(answer: str, expected: dict[str, str]) -> bool:
    """The last `@name[value]` of each name is the label's text, or a number within a millionth of it."""
    given = dict(re.findall(r"@(\w+)\[(.*?)\]", answer))
    return all(name in given and _is_equal(given[name], label) for name, label in expected.items())


def _is_equal(given: str, label: str) -> bool:
    try:
        return given == label or abs(float(given) - float(label)) < 1e-6
    except ValueError:
        return False
