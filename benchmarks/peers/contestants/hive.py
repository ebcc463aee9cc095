"""Default settings but for `max_workers`. The model is a real one's name, so its price comes from the price table."""

import os

from benchmarks.peers.contestants import KEY, MODEL, MOST_TURNS, URL
from hive_nb import Hive

# With a variable to work on, Hive starts the process from which its python tool forks.
variables = {"prices": [1.5, 2.5]} if os.environ.get("BENCH_VARIABLES") else {}
hive = Hive(model=f"deepseek:{MODEL}", base_url=URL, api_key=KEY, namespace=variables)


def ask(prompt, tools=(), on_text=None):
    return _run(prompt, tools, on_text=on_text, max_turns=MOST_TURNS).text


def ask_all(prompts, tools, at_once):
    """Agents with tools are a coordinator's workers. Those without are the items of `--each`."""
    hive.max_workers = at_once
    if not tools:
        frame = hive.map("Answer the ticket.", prompts)
        assert (frame.hive_cost > 0).all()
        return frame.answer.tolist()
    result = _run(f"Why did revenue fall? <delegate {len(prompts)} tickets>", tools)
    assert result.text == f"{len(prompts)} reports", result.text
    last_words = {step.agent: step.text for step in result.steps}
    return [last_words[f"w{number}"] for number in range(1, len(prompts) + 1)]


def _run(prompt, tools, **options):
    for tool in tools:
        hive.tool(tool)
    result = hive.dispatch(prompt, **options)
    assert result.success, result.error
    assert result.cost.total > 0
    return result
