"""Each module drives one library, in the way that its own manual shows, through two functions.

`ask(prompt, tools, on_text)` returns one agent's answer. It streams if `on_text` is given, and else may do whatever
is cheapest. `ask_all(prompts, tools, at_once)` returns the answers of one agent for each prompt, in order.
"""

import os

URL = os.environ.get("BENCH_URL", "")
MODEL, KEY = "deepseek-flash", "dummy-key"
MOST_TURNS = 1000


async def in_lanes(answer, prompts, at_once):
    """`answer(prompt, lane)` for every prompt, with `at_once` of them under way."""
    import asyncio

    answers, waiting = [None] * len(prompts), enumerate(prompts)

    async def work(lane):
        for place, prompt in waiting:
            answers[place] = await answer(prompt, lane)

    await asyncio.gather(*map(work, range(at_once)))
    return answers
