"""Turns a model that can only write fenced code into one that makes `python` calls and checked answers."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from hive_nb.engine.messages import Message, ToolCall
from hive_nb.engine.model import Listener, ModelError, Request
from hive_nb.engine.roles import INSTRUCTIONS_HEADING
from hive_nb.providers.local import advice, mending, prompt, transcript, wishes
from hive_nb.providers.local.numbers import unsupported_numbers
from hive_nb.providers.local.server import CONTEXT_TOKENS, Completion, Connection
from hive_nb.providers.local.transcript import Attempt
from hive_nb.providers.wire.schemas import strict
from hive_nb.text import clip, one_line

LONGEST_REPLY = 700
MOST_ATTEMPTS = 3
_LESS_GREEDY = {"temperature": 0.6, "seed": 1}
"""For when it repeats code that failed, which it would go on doing."""
_LONGEST_SENTENCE = 240
_LONGEST_SHOWN = 4000
_FENCE = "```"
_OPENING = f"{_FENCE}python\n"
_TOO_LONG = (
    f"The prompt is too long for the embedded model, which reads {CONTEXT_TOKENS:,} tokens. "
    "Shorten it, or set a key such as ANTHROPIC_API_KEY."
)
# Only known names: a module that the model made up may be a stranger's package.
_MISSING_LIBRARY = re.compile(r"(?:No module named '|ImportError: )(scipy|matplotlib|sklearn)(?:'| is)")


class Dialect:
    """One reply. All that it knows of the run so far is in the request."""

    def __init__(self, model: str, request: Request, connection: Connection, listener: Listener) -> None:
        self._model, self._request, self._connection, self._listener = model, request, connection, listener
        *self._earlier, self._current = transcript.exchanges(request.messages)
        self._question = self._current.question
        # Shown a function that it was not asked about, a small model writes it out again, and makes up data.
        self._variables = {
            name: lines
            for name, lines in transcript.variables(self._current.context).items()
            if name in self._question or not transcript.is_code(lines)
        }
        self._python = next((tool for tool in request.tools if tool.name == "python"), None)
        self._limit = min(LONGEST_REPLY, request.max_output_tokens)
        self._instructions = request.system.partition(INSTRUCTIONS_HEADING)[2].strip()

    async def reply(self) -> Message:
        if len(self._question) > 8 * CONTEXT_TOKENS:
            raise ModelError(_TOO_LONG)
        if self._request.schema and (self._request.is_answer_due or not self._python):
            return await self._typed(self._request.schema)
        if not self._python:
            return await self._in_words()
        attempts = self._current.attempts
        if not attempts:
            if len(self._instructions) > prompt.LONGEST_INSTRUCTIONS and not self._earlier:
                self._listener.notice(
                    "Your instructions are too long for the embedded model, and were left out.", "warning"
                )
            return await self._call() if self._needs_code() else await self._in_words()
        last = attempts[-1]
        if last.failed and not last.traceback:  # Declined or out of time: new code is no cure.
            if last.keeps:
                return self._say("Nothing was saved, and your variables are as they were.")
            raise ModelError(f"The code did not run to its end: {one_line(last.output)}")
        if not last.failed and (last.output or last.drew or last.keeps):
            if len(attempts) < MOST_ATTEMPTS and advice.doubt(last) and not any(map(advice.doubt, attempts[:-1])):
                with contextlib.suppress(_NoWorkingCodeError):
                    return await self._call()
            return await self._answer(last)
        if missing := _MISSING_LIBRARY.search(last.output):
            package = missing[1].replace("sklearn", "scikit-learn")
            raise ModelError(f"This needs {package}. Run `%pip install {package}`, then ask again.")
        if len(attempts) >= MOST_ATTEMPTS:
            raise _NoWorkingCodeError(_reason(last))
        return await self._call()

    def _needs_code(self) -> bool:
        """Code is the rule when there is data: words alone would be a guess about it."""
        if wishes.needs_computing(self._question):
            return True
        if not self._variables:
            return False
        return not wishes.is_conversation(self._question, self._current.context)

    async def _call(self) -> Message:
        earlier_code = [attempt.code for exchange in self._earlier for attempt in exchange.successes]
        earlier_code += [attempt.code for attempt in self._current.attempts]
        corrections: list[str] = []
        sampling: dict[str, Any] = {}
        for _ in range(2):
            written = await self._complete(corrections, self._limit, _OPENING, stop=[_FENCE], **sampling)
            try:
                if written.is_cut:
                    raise ValueError("the code is too long")
                code = mending.mended(written.text, self._question, self._variables, earlier_code)
            except mending.UNREADABLE as error:
                problem = f"{type(error).__name__}: {error}"
                corrections += [prompt.fenced(clip(written.text.strip(), 300)), prompt.fix_request(problem)]
                continue
            keep = self._to_keep(code)
            code = code if keep else mending.with_echo(code)
            if tried := [attempt for attempt in self._current.attempts if mending.is_same(code, attempt.code)]:
                problem, sampling = _reason(tried[0]), _LESS_GREEDY
                corrections += [prompt.fenced(clip(code, 300)), prompt.ANOTHER_WAY]
                continue
            arguments: dict[str, Any] = {"code": code, "keep": keep} if keep else {"code": code}
            call = ToolCall(f"local_{os.urandom(6).hex()}", "python", arguments)
            return Message("assistant", tool_calls=(call,))
        raise _NoWorkingCodeError(problem)

    def _to_keep(self, code: str) -> list[str]:
        if not (self._python and "keep" in self._python.parameters["properties"]):
            return []
        changed = mending.names_changed(code)
        if requested := wishes.requested_names(self._question):
            return [name for name in requested if name in changed]
        return sorted(changed & self._variables.keys()) if wishes.asks_for_change(self._question) else []

    async def _answer(self, attempt: Attempt) -> Message:
        """What is known for certain is said without the model, which might misreport it."""
        used = {name for each in self._current.attempts for name in mending.names_used(each.code)}
        if self._variables and not used & self._variables.keys():
            self._listener.notice("The code used none of your variables.", "warning")
        if self._request.schema:
            return await self._typed(self._request.schema, evidence=f"{attempt.output}\n{attempt.code}")
        output = prompt.fenced(clip(attempt.output, _LONGEST_SHOWN), "text")
        if attempt.keeps:
            return self._say(" ".join(note for note in attempt.notes if note.startswith("Kept ")) or output)
        if wishes.requested_names(self._question) or wishes.asks_for_change(self._question):
            self._listener.notice("Nothing was saved: the code worked on a copy of your variables.", "warning")
            return self._say(output)
        if attempt.drew and "print" not in mending.names_used(attempt.code):
            return self._say("Here is the plot.")
        if len(attempt.output) > prompt.LONGEST_OUTPUT:
            return self._say(output)

        # Not streamed: it may have to be withdrawn.
        start = wishes.first_label(self._question)  # Left to itself, it copies the output.
        sentence = await self._complete([], min(self._limit, _LONGEST_SENTENCE), start, stop=[_FENCE])
        text = (start + sentence.text).strip()
        evidence = "\n".join((attempt.output, attempt.code, self._question))
        if unsupported := unsupported_numbers(text, evidence):
            self._listener.notice(
                f"The model's answer gave {', '.join(unsupported[:3])}, which its code did not print. "
                "The output is shown instead.",
                "warning",
            )
        if unsupported or text == start or sentence.is_cut or text.endswith(":"):
            return self._say(output)
        only_points_at_table = attempt.output.count("\n") > 1 and not re.search(r"\d", text)
        return self._say(f"{text}\n\n{output}" if only_points_at_table else text)

    async def _in_words(self) -> Message:
        if self._variables:
            self._listener.notice("No code was run, so this answer does not come from your data.")
        if self._request.schema:
            return await self._typed(self._request.schema)
        said = await self._complete([], self._limit, in_words=True, on_text=self._listener.text)
        if not said.text.strip():
            raise ModelError("The embedded model gave no answer. Reword the request.")
        if said.is_cut:
            self._listener.notice(f"The answer was cut off at {self._limit} tokens.", "warning")
        return Message("assistant", said.text.strip() + " …" * said.is_cut)

    async def _typed(self, schema: dict[str, Any], evidence: str | None = None) -> Message:
        """The server's grammar holds the reply to the schema. With `evidence`, its numbers must come from there."""
        said = await self._complete([], self._limit, json_schema=strict(schema) or schema)
        if said.is_cut:
            raise ModelError(f"The embedded model's answer was cut off at {self._limit} tokens. Ask for less.")
        if evidence and (unsupported := unsupported_numbers(said.text, f"{evidence}\n{self._question}")):
            raise ModelError(f"The embedded model answered {unsupported[0]}, which its code did not print. Ask again.")
        return self._say(said.text.strip())

    def _say(self, text: str) -> Message:
        self._listener.text(text)
        return Message("assistant", text)

    async def _complete(
        self, corrections: Sequence[str], limit: int, start: str = "", in_words: bool = False, **options: Any
    ) -> Completion:
        """The model's next turn, which begins with `start`. Earlier exchanges go until the prompt fits."""
        if not self._python:
            system = clip(self._request.system, 2 * prompt.LONGEST_INSTRUCTIONS)
        else:
            system = prompt.SYSTEM_WITHOUT_DATA if in_words and not self._variables else prompt.SYSTEM
            if 0 < len(self._instructions) <= prompt.LONGEST_INSTRUCTIONS:
                system += f"\n{self._instructions}"
        earlier = prompt.recent(self._earlier)
        if wishes.follows_on(self._question):
            earlier = earlier[-1:]  # Given more, it follows on from the wrong one.
        for dropped in range(len(earlier) + 1):
            spoken = prompt.turns(self._variables, earlier[dropped:], self._current, is_answer_due=start != _OPENING)
            spoken += corrections
            if in_words and self._python and self._variables:
                spoken[-1] += f"\n{prompt.IN_WORDS}"
            if self._python and "json_schema" in options:
                spoken[-1] += f"\nGive the answer as JSON of this schema: {json.dumps(options['json_schema'])}"
            chat = prompt.chat(self._model, system, spoken, about_data=bool(self._variables))
            text = await self._connection.render(chat) + start
            if await self._connection.count(text) + limit <= CONTEXT_TOKENS:
                self._listener.sent()
                return await self._connection.complete(text, limit, **options)
        raise ModelError(_TOO_LONG)


class _NoWorkingCodeError(ModelError):
    def __init__(self, reason: str) -> None:
        super().__init__(
            f"The embedded model could not write working code ({one_line(reason)}). Ask for one step at a time, "
            "naming the variable and columns, or set a key such as ANTHROPIC_API_KEY for a stronger model."
        )


def _reason(attempt: Attempt) -> str:
    return attempt.traceback.partition("\n")[2] or attempt.output or "The code printed nothing."
