"""A run at the command line: its answer on standard output, and its progress on standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from hive_nb.errors import HiveError
from hive_nb.text import printable

if TYPE_CHECKING:
    from hive_nb.engine.result import Result


def show_run(dispatch: Callable[..., Result], as_json: bool, quiet: bool) -> int:
    from hive_nb.views.terminal import TerminalView

    streamed = sys.stdout.isatty() and sys.stderr.isatty() and not as_json
    result = dispatch(on_event=TerminalView(sys.stderr, show_answer=streamed, quiet=quiet))
    if as_json:
        fields = {name: getattr(result, name) for name in ("success", "text", "error", "model", "duration", "tools")}
        usage = {"input": result.usage.input, "output": result.usage.output}
        print(json.dumps(fields | {"usage": usage, "cost": result.cost.total}, ensure_ascii=False))
    elif result.success and not streamed:
        print(printable(result.text))
    if not result.success:
        raise HiveError(result.error)
    return 0
