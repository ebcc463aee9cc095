"""Runs one of Hive's own functions in a process that can be killed.

A thread would not do: a regular expression or a parser can hold the GIL for hours on the wrong input.
"""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

from hive_nb.errors import HiveError

SECONDS = 30
_MEMORY = 4 << 30
_INHERITED = ("PYTHON", "LC_", "LANG", "LD_", "DYLD_", "HOME", "XDG_CONFIG_HOME", "USERPROFILE", "SYSTEMROOT")

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


def own_program(module: str) -> list[str]:
    """The command that calls a module's `main`. `-P` keeps a project's own `json.py` from being imported."""
    installed_in = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({installed_in!r}); from {module} import main; main()"
    return [sys.executable, "-P", "-c", code]


def own_program_environment() -> dict[str, str]:
    """What the interpreter needs to start as the kernel did, and no key."""
    return {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}


async def run_subtask(
    advice: str, function: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Value:
    """The function's value. `advice` tells the model what to do if it runs out of time or memory."""
    # Imported here, since the child process loads this module too.
    import anyio

    from hive_nb.engine.tools import ToolError

    with anyio.move_on_after(SECONDS):
        finished = await anyio.run_process(
            own_program(__name__),
            input=pickle.dumps((function, args, kwargs)),
            cwd=Path(__file__).anchor,  # Not the project, which a relative PYTHONPATH would name.
            env=own_program_environment(),
            check=False,
            start_new_session=True,  # An interrupt meant for the kernel must not look like a crash.
        )
        if finished.returncode:
            cause = finished.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise ToolError(f"That failed ({cause or f'exit code {finished.returncode}'}). {advice}")
        value = pickle.loads(finished.stdout)
        if isinstance(value, HiveError):
            raise ToolError(str(value))
        return cast(Value, value)
    raise ToolError(f"Stopped after {SECONDS} seconds. {advice}")


def main() -> None:
    import faulthandler

    # This watchdog needs no GIL, so the process ends even if the kernel died and cannot kill it.
    faulthandler.dump_traceback_later(SECONDS + 5, exit=True)
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, hard))
    function, args, kwargs = pickle.load(sys.stdin.buffer)
    try:
        value = function(*args, **kwargs)
    except HiveError as error:
        value = error
    pickle.dump(value, sys.stdout.buffer)
