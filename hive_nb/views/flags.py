"""The options of `%%hive` and `hive-nb run`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple


class Flag(NamedTuple):
    name: str
    value: str
    """What follows it, as the help calls that. Empty for a switch."""
    help: str
    convert: Callable[[str], Any] = str
    in_notebook_only: bool = False

    @property
    def option(self) -> str:
        return self.name[2:].replace("-", "_")


def amount(text: str) -> float:
    return float(text.removeprefix("$"))


FLAGS = (
    Flag("--model", "PROVIDER:NAME", "The model, such as anthropic, ollama:qwen3:8b or local."),
    Flag("--worker-model", "PROVIDER:NAME", "The workers' model. Default: the same."),
    Flag("--role", "ROLE", "Run one role with no coordinator: explore, plan, reviewer, general, coder, ..."),
    Flag("--budget", "USD", "The most that this run may spend.", amount),
    Flag("--approve", "ask|auto|never", "Ask before changes, allow the confined ones, or be read-only."),
    Flag("--out", "NAME", "Bind the answer to this variable.", in_notebook_only=True),
    Flag(
        "--schema", "TYPE", "Validate the answer as this type: a pydantic model, list[str], ...", in_notebook_only=True
    ),
    Flag(
        "--each", "ITEMS", "One worker for each row, value or file. The answer is a DataFrame.", in_notebook_only=True
    ),
    Flag("--client", "NAME", "With --each: make the calls from this Dask client's cluster.", in_notebook_only=True),
    Flag("--replay", "auto|only|off", "Reuse recorded replies while nothing differs, only those, or none."),
    Flag("--fresh", "", "Ask the model again: the same as --replay off.", in_notebook_only=True),
    Flag("--session", "NAME", "Use a separate conversation that lasts across restarts."),
    Flag("--max-turns", "N", "The most model replies that the lead agent may take.", int),
    Flag("--system", "TEXT", "Replace the lead agent's role prompt."),
    Flag("--cwd", "FOLDER", "The folder that the agents work in."),
    Flag("--fix", "", "Offer a correction of the cell that failed last. A prompt is a hint.", in_notebook_only=True),
    Flag("--background", "", "Free the kernel while the run goes on.", in_notebook_only=True),
    Flag("--quiet", "", "Show no progress or tool calls; with --out, not the answer either."),
)
