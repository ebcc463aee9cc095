"""What DABench does not ask: follow-ups, several frames, plots and saving. For Hive alone.

An answer is right when code ran and the answer's text holds every expected value.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from benchmarks.answers.outcome import Outcome
from hive_nb import Hive
from hive_nb.engine.result import Result


@dataclass
class Question:
    text: str
    expected: list[Any] | Callable[[Result], bool]


@dataclass
class Conversation:
    variables: dict[str, Any]
    questions: list[Question] = field(default_factory=list)


def holds(answer: str, value: Any) -> bool:
    """A number may be given to more decimals than `value`, or rounded to as few as two."""
    try:
        number = float(value)
    except ValueError:
        words, wanted = (re.sub(r"[\W_]+", " ", text.lower()) for text in (answer, str(value)))
        if re.sub(r"^(non|not) ", "", wanted) == "normal":  # A sentence does not use the label's spelling.
            return "normal" in words and bool(re.search(r"\b(non|not)\b", words)) == (wanted != "normal")
        return f" {wanted.strip()} " in f" {words} "
    decimals = len(value.partition(".")[2]) if isinstance(value, str) else 2
    written = re.findall(r"-?\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", answer))
    return any(abs(float(each) - number) <= 0.501 * 10**-decimals for each in written)


def is_right(question: Question, result: Result) -> bool:
    if not result.success:
        return False
    if callable(question.expected):
        return question.expected(result)
    return "python" in result.tools and all(holds(result.text, value) for value in question.expected)


def shop() -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(0)
    customers = pd.DataFrame(
        {
            "customer_id": range(1, 61),
            "country": random.choice(["France", "Japan", "Kenya", "Peru"], 60),
            "age": random.integers(18, 80, 60),
        }
    )
    orders = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 180, 240), "D"),
            "customer_id": random.integers(1, 61, 240),
            "product": random.choice(["lamp", "desk", "chair", "shelf", "rug"], 240),
            "quantity": random.integers(1, 9, 240),
            "price": random.uniform(5, 300, 240).round(2),
        }
    )
    return orders, customers


def plain() -> Iterator[Conversation]:
    df, _ = shop()
    for question in (
        Question("How many rows are there?", [len(df)]),
        Question("What is the mean price for each product?", [*df.groupby("product").price.mean()]),
        Question(
            "Which 3 products sold the largest total quantity?",
            [*df.groupby("product").quantity.sum().nlargest(3).index],
        ),
        Question("How many orders have a price above 200?", [(df.price > 200).sum()]),
    ):
        yield Conversation({"df": df}, [question])


def follow_ups() -> Iterator[Conversation]:
    orders, customers = shop()
    lamps, desks = (orders[orders["product"] == name] for name in ("lamp", "desk"))
    yield Conversation(
        {"orders": orders},
        [
            Question("What is the mean price of lamp orders?", [lamps.price.mean()]),
            Question("And for desk?", [desks.price.mean()]),
            Question("What about the median?", [desks.price.median()]),
            Question("How many of those orders have a quantity above 4?", [(desks.quantity > 4).sum()]),
        ],
    )
    largest = customers.country.value_counts().idxmax()
    there = customers[customers.country == largest]
    yield Conversation(
        {"customers": customers},
        [
            Question("Which country has the most customers?", [largest]),
            Question("What is the average age there?", [there.age.mean()]),
            Question("And the median?", [there.age.median()]),
        ],
    )


def fresh() -> Iterator[Conversation]:
    """Follow-ups and two frames on other data, written after the prompt was settled."""
    random = np.random.default_rng(1)
    teams = pd.DataFrame({"team": list("ABCDEF"), "city": ["Oslo", "Lima", "Oslo", "Pune", "Lima", "Pune"]})
    staff = pd.DataFrame(
        {
            "name": [f"person{number}" for number in range(90)],
            "team": random.choice(teams.team, 90),
            "salary": random.integers(30_000, 120_000, 90),
            "years": random.integers(0, 30, 90),
        }
    )
    both, veterans = staff.merge(teams), staff[staff.years > 20]
    best = staff.loc[staff.salary.idxmax()]
    for questions in (
        [
            Question("How many people have more than 20 years?", [len(veterans)]),
            Question("What is their lowest salary?", [veterans.salary.min()]),
        ],
        [
            Question("Who earns the most?", [best["name"]]),
            Question("How many years does that person have?", [best.years]),
        ],
        [
            Question("How many staff work in Lima?", [(both.city == "Lima").sum()]),
            Question("And in Oslo?", [(both.city == "Oslo").sum()]),
        ],
        [Question("What is the highest salary in each city?", [*both.groupby("city").salary.max()])],
        [Question("How many different cities are there?", [teams.city.nunique()])],
    ):
        yield Conversation({"staff": staff, "teams": teams}, questions)


def several_frames() -> Iterator[Conversation]:
    orders, customers = shop()
    both = orders.merge(customers)
    for question in (
        Question("How many rows do orders and customers each have?", [len(orders), len(customers)]),
        Question("What is the average age?", [customers.age.mean()]),
        Question("What is the total quantity ordered from Japan?", [both[both.country == "Japan"].quantity.sum()]),
        Question("How many orders came from each country?", [*both.country.value_counts()]),
        Question("What is the mean price paid by customers older than 50?", [both[both.age > 50].price.mean()]),
        Question("In which month were the most orders placed?", [orders.day.dt.month_name().mode()[0]]),
    ):
        yield Conversation({"orders": orders, "customers": customers, "limit": 10}, [question])


def tasks() -> Iterator[Conversation]:
    orders, _ = shop()

    def kept(name: str, check: Callable[[Any], Any]) -> Callable[[Result], bool]:
        return lambda result: name in result.variables and bool(check(result.variables[name]))

    def drew(result: Result) -> bool:
        return any(outcome.images for step in result.steps for outcome in step.results)

    def only_talked(result: Result) -> bool:
        return not result.tools

    dear, totals = orders[orders.price > 250], orders.groupby("product").quantity.sum()
    for questions in (
        [Question("Plot a histogram of price.", drew)],
        [Question("Make a frame dear with the orders whose price is above 250.", kept("dear", dear.equals))],
        [
            Question("Total quantity by product?", [*totals]),
            Question("Save it as totals.", kept("totals", lambda value: {*totals} <= {*np.ravel(value)})),
            Question("Show that as a bar chart.", drew),
        ],
        [
            Question(
                "Add a column revenue, quantity times price.",
                kept("orders", lambda df: np.allclose(df.get("revenue", 0), orders.quantity * orders.price)),
            )
        ],
        [Question("What is a p-value?", only_talked)],
    ):
        yield Conversation({"orders": orders}, questions)
    yield Conversation({}, [Question("Hello!", only_talked), Question("What is 1234 * 5678?", [1234 * 5678])])


def measure(hive: Hive, conversation: Conversation) -> list[tuple[Outcome, bool]]:
    chat_id, marked = uuid4().hex, []
    for question in conversation.questions:
        result = hive.dispatch(question.text, variables=conversation.variables, chat_id=chat_id)
        marked.append((Outcome.of(result), is_right(question, result)))
    return marked


SETS = {"plain": plain, "follow-ups": follow_ups, "several-frames": several_frames, "tasks": tasks, "fresh": fresh}
