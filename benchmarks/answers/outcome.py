"""What one agent made of one question."""

from __future__ import annotations

from dataclasses import dataclass

from hive_nb.engine.result import Result
from hive_nb.engine.usage import Usage


@dataclass(frozen=True)
class Outcome:
    answer: str
    usage: Usage
    dollars: float | None
    seconds: float
    transcript: list[str]

    @classmethod
    def of(cls, result: Result) -> Outcome:
        transcript = [
            text
            for step in result.steps
            for call, outcome in zip(step.calls, step.results, strict=False)
            for text in (str(call.arguments), outcome.text)
        ]
        transcript += filter(None, [result.error])
        return cls(result.text * result.success, result.usage, result.cost.total, result.duration, transcript)
