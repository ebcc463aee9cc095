"""What can be chosen for one run."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

from hive_nb.errors import HiveError
from hive_nb.text import did_you_mean

if TYPE_CHECKING:
    from hive_nb.engine.approvals import Approval, Question
    from hive_nb.engine.conversation import Conversation
    from hive_nb.engine.events import Event
    from hive_nb.engine.roles import Role


class Signal(Protocol):
    def is_set(self) -> bool: ...


class Options(TypedDict, total=False):
    """docs/api.md explains each."""

    variables: Mapping[str, Any]
    model: str
    worker_model: str
    role: str | Role
    budget: float
    approve: str
    replay: str
    schema: Any
    each: Any
    client: Any
    out: str
    session: str
    max_turns: int
    system: str
    cwd: str | os.PathLike[str]
    cell_id: str
    follow_up: bool
    tools_on_threads: bool
    conversation: Conversation

    # The Hive SDK's names for `model`, `session` and `system`.
    model_id: str
    chat_id: str
    system_prompt: str

    abort_signal: Signal
    on_event: Callable[[Event], Any]
    on_phase: Callable[[str, str], Any]
    on_text: Callable[[str], Any]
    on_reasoning: Callable[[str], Any]
    on_tool: Callable[[str, Any], Any]
    on_tool_result: Callable[[str, str], Any]
    on_approve: Callable[[Approval], Any]
    on_ask: Callable[[Question], Any]


SETTINGS = ("model", "worker_model", "budget", "approve", "replay")
"""The options that override the setting of the same name."""
_SDK_NAMES = {"model_id": "model", "chat_id": "session", "system_prompt": "system"}


def normalised(options: Options) -> Options:
    """Under our own names, without the ones given as None."""
    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"There is no option {name!r}.{did_you_mean(name, Options.__annotations__)}")
    given: Any = {_SDK_NAMES.get(name, name): value for name, value in options.items() if value is not None}
    if isinstance(given.get("replay"), bool):
        given["replay"] = "auto" if given["replay"] else "off"
    return given  # type: ignore[no-any-return]


def check(options: Options) -> None:
    from keyword import iskeyword

    if "out" in options and (not options["out"].isidentifier() or iskeyword(options["out"])):
        raise HiveError(f"--out needs a name for a Python variable, not {options['out']!r}.")
    if "client" in options and "each" not in options:
        raise HiveError("--client spreads the items of --each over a Dask cluster. Add --each, or leave it out.")
    turns = options.get("max_turns", 1)
    if not isinstance(turns, int) or turns < 1:
        raise HiveError(f"--max-turns needs a whole number of 1 or more, not {turns!r}.")
