"""Scores a model on DABench-format questions, through Hive and through smolagents' CodeAgent.

    python -m benchmarks.answers FOLDER --model local:SmolLM3-3B --count 20

FOLDER holds `questions.jsonl` and `tables/`. Each result is added to --results as it comes, and a question that is
there already is not asked again: after changing Hive or --steps, name a new file. smolagents runs the model's code
in this process, unconfined. With no FOLDER, Hive alone answers the built-in everyday conversations.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from benchmarks.answers import dabench, everyday, report
from benchmarks.answers.outcome import Outcome
from hive_nb import Hive
from hive_nb.engine.usage import Usage
from hive_nb.errors import HiveError

AGENTS = ("hive", "smolagents")
_PATIENCE = 3600  # Seconds: a busy machine must not turn a right answer into a wrong one.


class Results:
    """One model's outcomes in a JSON Lines file, by agent and question."""

    def __init__(self, path: Path, model: str) -> None:
        self._path, self._model = path.absolute(), model
        self.outcomes: dict[tuple[str, int], Outcome] = {}
        for row in map(json.loads, path.read_text("utf-8").splitlines() if path.exists() else ()):
            if row.pop("model") == model:
                key = row.pop("agent"), row.pop("id")
                self.outcomes[key] = Outcome(**row | {"usage": Usage(**row["usage"])})

    def add(self, agent: str, question_id: int, outcome: Outcome) -> None:
        self.outcomes[agent, question_id] = outcome
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"model": self._model, "agent": agent, "id": question_id, **asdict(outcome)}) + "\n")


def answerer(agent: str, hive: Hive, steps: int) -> Callable[[str, pd.DataFrame], Outcome]:
    if agent == "smolagents":
        from benchmarks.answers.peer import Peer

        return Peer(hive, steps).answer

    def answer(question: str, frame: pd.DataFrame) -> Outcome:
        result = hive.dispatch(question, variables={"df": frame})
        if result.error and not result.usage.total:  # The model was never reached, so this is no wrong answer.
            raise HiveError(result.error)
        return Outcome.of(result)

    return answer


def score(
    hive: Hive, questions: Sequence[dabench.Question], agents: Sequence[str], steps: int, results: Results
) -> None:
    for agent in agents:
        if open_questions := [question for question in questions if (agent, question.id) not in results.outcomes]:
            answer = answerer(agent, hive, steps)
            for question in open_questions:
                outcome = answer(question.text, pd.read_csv(question.table))
                results.add(agent, question.id, outcome)
                print(f"{agent} answered {question.id} in {outcome.seconds:.0f} s", file=sys.stderr)

    levels = Counter(question.level for question in questions)
    print(f"{len(questions)} questions: {', '.join(f'{count} {level}' for level, count in sorted(levels.items()))}\n")
    marked, loosely = {}, {}
    for agent in agents:
        answered = [(results.outcomes[agent, question.id], question.expected) for question in questions]
        marked[agent] = [(outcome, dabench.is_right(outcome.answer, expected)) for outcome, expected in answered]
        loosely[agent] = sum(
            all(everyday.holds(outcome.answer, value) for value in expected.values()) for outcome, expected in answered
        )
    print(report.table(marked))
    print(f"\nAnswers that hold the right values in any format: {', '.join(f'{a} {n}' for a, n in loosely.items())}.")
    if set(agents) == set(AGENTS):
        print(report.comparison(marked["hive"], marked["smolagents"]))


def score_everyday(hive: Hive, names: Sequence[str]) -> None:
    marked = {name: [each for talk in everyday.SETS[name]() for each in everyday.measure(hive, talk)] for name in names}
    print(report.table(marked))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", metavar="FOLDER")
    parser.add_argument("--model", default="local", help="any model that Hive takes (default: local)")
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--split", choices=("held-out", "tuning", "all"), default="held-out")
    parser.add_argument("--count", type=int, help="only the first so many, in a seeded random order")
    parser.add_argument("--steps", type=int, default=3, help="smolagents' limit (default: 3)")
    parser.add_argument("--results", type=Path, default=Path("answers.jsonl"), help="default: answers.jsonl")
    parser.add_argument("--sets", nargs="+", choices=everyday.SETS, default=list(everyday.SETS), help="with no FOLDER")
    arguments = parser.parse_args(argv)
    if arguments.folder:
        if not (arguments.folder / "questions.jsonl").is_file():
            parser.error(f"{arguments.folder} has no questions.jsonl")
        if "smolagents" in arguments.agents and not find_spec("smolagents"):
            parser.error("smolagents is not installed: install it, or pass --agents hive")
        chosen = [each for each in dabench.questions(arguments.folder) if arguments.split in ("all", each.split)]
        if not (questions := chosen[: arguments.count]):
            parser.error("no question is left: try --split all")
        results = Results(arguments.results, arguments.model)

    # An empty project and store: the user's instructions, memories and recordings take no part.
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(tempfile.mkdtemp(dir=scratch)),
        Hive(
            model=arguments.model,
            db=f"{scratch}/hive.duckdb",
            replay="off",
            approve="auto",
            stall_timeout=_PATIENCE,
            python_timeout=_PATIENCE,
        ) as hive,
    ):
        try:
            if arguments.folder:
                score(hive, questions, arguments.agents, arguments.steps, results)
            else:
                score_everyday(hive, arguments.sets)
        except HiveError as error:
            raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
