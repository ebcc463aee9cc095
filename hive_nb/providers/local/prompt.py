"""What the model reads. Reading is most of the wait, so it is short, and its start rarely changes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hive_nb.providers.local import advice
from hive_nb.providers.local.server import Chat
from hive_nb.providers.local.transcript import Attempt, Exchange, is_table
from hive_nb.providers.local.wishes import dictated_format, follows_on, requested_names
from hive_nb.text import clip, one_line

LONGEST_OUTPUT = 600
LONGEST_INSTRUCTIONS = 1000
_VARIABLES_ROOM, _LONGEST_VARIABLE, _SAMPLE_ROWS = 1800, 2400, 2
_FEWEST_EARLIER, _DROPPED_TOGETHER = 2, 4
_TINY = re.compile(r"(?<![\w.])-?\d(?:\.\d+)?e-\d+\b")

SYSTEM = (
    "You answer questions about pandas data that is already loaded. Never read files or make up data. "
    "pd and np are imported. Count rows with len(). "
    "Reply with one short ```python block that prints the result, and nothing else. "
    "When you have the output, answer in one sentence."
)
SYSTEM_WITHOUT_DATA = (
    "You are Hive, an assistant for data analysis in a Jupyter notebook. The user has loaded no data yet: "
    "for a question about their data, ask them to load it into a DataFrame first. Answer briefly."
)
IN_WORDS = "Answer briefly in words, without code."
ANOTHER_WAY = "That is the code that failed. Solve it in a different way, one step a line."
_IN_A_SENTENCE = "Now answer the question in one sentence, without code."
_IN_FORMAT = "Now write the answer in this format, with each placeholder replaced by its value, and nothing else:"
_EXAMPLE = (
    "pets: DataFrame, 4 rows × 2 columns\ncolumns: kind str, weight float64\ncat,4.5\ndog,20\n\n"
    "Question: What is the largest weight?",
    "```python\nprint(pets['weight'].max())\n```",
    f"Output:\n31.5\n{_IN_A_SENTENCE}",
    "The largest weight is 31.5.",
)


def recent(earlier: Sequence[Exchange]) -> list[Exchange]:
    """The last few answered exchanges. Several go at a time, as each loss means reading the rest again."""
    answered = [e for e in earlier if e.answer and not e.answer.startswith("[This turn did not succeed")]
    return answered[max(0, len(answered) - _FEWEST_EARLIER) // _DROPPED_TOGETHER * _DROPPED_TOGETHER :]


def turns(
    variables: dict[str, list[str]], earlier: Sequence[Exchange], current: Exchange, *, is_answer_due: bool
) -> list[str]:
    """Alternately the user's and the model's, ending with the user's."""
    found: list[str] = []
    last_answer = ""
    for exchange in earlier:
        found.append(_question(clip(exchange.question, LONGEST_OUTPUT), last_answer, variables))
        for attempt in exchange.successes[-1:]:
            found += [fenced(clip(attempt.code, 2 * LONGEST_OUTPUT)), _result(attempt, exchange.question)]
        found.append(last_answer := clip(exchange.answer, LONGEST_OUTPUT))
    asked = _question(current.question, last_answer, variables)
    found.append(f"{clip(current.briefing, LONGEST_INSTRUCTIONS)}\n\n{asked}" if current.briefing else asked)
    for attempt in current.attempts:
        is_answered = is_answer_due and attempt is current.attempts[-1] and not attempt.failed
        found += [
            fenced(attempt.code),
            _result(attempt, current.question) if is_answered else _fault(attempt, variables),
        ]
    if variables:
        found[0] = f"{_described(variables)}\n\n{found[0]}"
    return found


def chat(model: str, system: str, spoken: Sequence[str], *, about_data: bool) -> Chat:
    if "smollm2" in model.lower() and about_data:
        spoken = [*_EXAMPLE, *spoken]  # It helps SmolLM2, and harms SmolLM3.
    if "smollm3" in model.lower():
        system += " /no_think /system_override"  # Else its template adds the date, and leaves the turn open.
    roles = ["system", *(("user", "assistant")[index % 2] for index in range(len(spoken)))]
    return [{"role": role, "content": _inert(text)} for role, text in zip(roles, [system, *spoken], strict=True)]


def _described(variables: dict[str, list[str]]) -> str:
    """The first variables in full, the rest in outline, and sorted so that the text stays the same."""
    shown: dict[str, str] = {}
    room = _VARIABLES_ROOM
    for name, lines in variables.items():
        labels = 1 + sum(line.startswith(("columns: ", "index: ")) for line in lines)
        sample = lines[: labels + _SAMPLE_ROWS] if is_table(lines) else lines
        for text in map("\n".join, (sample, lines[:labels], lines[:1])):
            if text and len(text) <= (room if shown else _LONGEST_VARIABLE):
                shown[name], room = text, room - len(text)
                break
    return "\n".join(text for _, text in sorted(shown.items()))


def fenced(code: str, language: str = "python") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def fix_request(error: str) -> str:
    return f"Error:\n{clip(error, LONGEST_OUTPUT)}\nFix the code."


def _question(question: str, last_answer: str, variables: dict[str, list[str]]) -> str:
    text = f"Question: {question}{advice.for_question(question, variables)}"
    if last_answer and follows_on(question):
        text = f"You just said: {one_line(last_answer, 160)}\nAbout that, a follow-up {text}"
    return text + "".join(f"\nAssign the result to the variable `{name}`." for name in requested_names(question))


def _fault(attempt: Attempt, variables: dict[str, list[str]]) -> str:
    if not attempt.failed:
        return fix_request(advice.doubt(attempt) or "The code printed nothing.")
    # What was printed before, and a library's essay after, cost reading time and hide the cause.
    error = "\n".join(one_line(line, 300) for line in attempt.traceback.splitlines()[:2]) or attempt.output
    return fix_request(error + advice.for_error(attempt.traceback, variables))


def _result(attempt: Attempt, question: str) -> str:
    output = clip(attempt.output, LONGEST_OUTPUT) or " ".join(attempt.notes)
    if not (wanted := clip(dictated_format(question), LONGEST_OUTPUT)):
        return f"Output:\n{output}\n{_IN_A_SENTENCE}"
    # Asked for two decimals, the model takes 1.07e-16 for 1.07.
    output = _TINY.sub(lambda number: f"{float(number[0]):.6f} ({number[0]})", output)
    return f"Output:\n{output}\n{_IN_FORMAT}\n{wanted}"


def _inert(text: str) -> str:
    """The server would read `<|im_end|>` in a cell of data as the end of the turn."""
    return text.replace("<|", "< |")
