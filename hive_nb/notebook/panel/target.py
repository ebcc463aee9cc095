"""The comm target. `%load_ext` imports this, so the rest of the panel waits for a run or a request."""

from __future__ import annotations

import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hive_nb import __version__
from hive_nb.errors import HiveError, describe_failure
from hive_nb.notebook.clicks import Send, serve_target
from hive_nb.notebook.panel.shortcut import take_messages

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from hive_nb.hive import Hive
    from hive_nb.notebook.panel.runs import Runs

TARGET = "hive_nb.panel"


class Panel:
    def __init__(self, kernel: Any, hive: Hive) -> None:
        self._hive = hive
        self._broadcast = serve_target(kernel, TARGET, self._hear)
        self._first_use = threading.Lock()
        self._runs: Runs | None = None
        self._queue: Executor | None = None
        take_messages(kernel, TARGET, self._hear)

    def follow_cells(self) -> None:
        """Call before a cell's run starts."""
        from hive_nb.notebook.cell_run import observers

        if (add := self._all_runs().add) not in observers:
            observers.append(add)

    def _all_runs(self) -> Runs:
        from hive_nb.notebook.panel.runs import Runs

        with self._first_use:
            self._runs = self._runs or Runs(self._broadcast)
            return self._runs

    def _hear(self, message: Any, reply: Send) -> None:
        """Stop and answers take effect at once, ahead of whatever is being read from the disk."""
        match message:
            case {"do": "hello"}:
                reply({"version": __version__})
            case {"do": "stop", "run": str(run)} if self._runs:
                self._runs.stop(run, message.get("worker"))
            case {"do": "answer", "run": str(run), "question": int(question), "answer": str(answer)} if self._runs:
                self._runs.answer(run, question, answer)
            case {"do": "watch", "page": str(page), "visible": bool(visible)}:
                self._in_turn().submit(lambda: self._all_runs().watch(page, visible))
            case {"id": int(number), "ask": str(name), "with": dict(arguments)}:
                self._in_turn().submit(lambda: reply({"id": number, **self._outcome(name, arguments)}))

    def _in_turn(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor

        with self._first_use:
            self._queue = self._queue or ThreadPoolExecutor(1, "hive-panel")
            return self._queue

    @cached_property
    def _services(self) -> tuple[object, ...]:
        from hive_nb.notebook.panel.chat import Chat
        from hive_nb.notebook.panel.records import Records

        return Chat(self._hive, self._all_runs()), Records(self._hive)

    def _outcome(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            for service in self._services:
                if not name.startswith("_") and hasattr(service, name):
                    return {"result": getattr(service, name)(**arguments)}
            raise HiveError(f"This kernel's hive-nb {__version__} cannot do {name!r}. Upgrade it, and restart.")
        except Exception as error:  # noqa: BLE001 (the page waits for an answer)
            return {"error": describe_failure(error)}
