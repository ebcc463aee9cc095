"""Turns a run's events into rows."""

from __future__ import annotations

import itertools
import json
from datetime import UTC, datetime
from functools import lru_cache
from time import monotonic, time
from typing import Any

from hive_nb.engine import events
from hive_nb.engine.conversation import Conversation, Turn
from hive_nb.engine.result import Result
from hive_nb.redaction import Redactor
from hive_nb.store.journal import Journal, to_json
from hive_nb.store.sessions import message_row


class Recorder:
    def __init__(self, journal: Journal, redact: Redactor, conversation: Conversation, **run_row: Any) -> None:
        self._journal, self._redact = journal, redact
        self._run = run_row | {
            "session_id": conversation.id,
            "started_at": _ago(0),
            "journal": journal.path.stem,
        }
        self._agents: dict[str, tuple[dict[str, Any], float]] = {}
        self._positions = itertools.count(1)
        if not conversation.is_stored:
            session = {"id": conversation.id, "name": conversation.name, "project": run_row["project"]}
            journal.append("sessions", session | {"created_at": _ago(0)})
            conversation.is_stored = True
        journal.append("runs", self._run | {"status": "running", "replayed": False})

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.MessageAdded(agent, message):
                row = self._row(agent) | message_row(message)
                row |= {"session_id": self._run["session_id"], "created_at": _ago(0)}
                self._journal.append("messages", row | {"details": self._masked(row["details"])})
            case events.ModelCalled():
                self._journal.append(
                    "calls",
                    self._row(event.agent, event.duration)
                    | {
                        "role": event.role,
                        "model": event.model,
                        "input_tokens": event.usage.input,
                        "cached_tokens": event.usage.cached,
                        "cache_write_tokens": event.usage.cache_write,
                        "output_tokens": event.usage.output,
                        "cost": event.cost.total,
                        "estimated": event.estimated,
                        "replayed": event.replayed,
                        "error": event.error,
                    },
                )
            case events.ToolFinished(agent, call, result, duration):
                row = self._row(agent, duration) | {
                    "tool": call.name,
                    "arguments": self._masked(call.arguments),
                }
                self._journal.append("tool_calls", row | {"result": result.text, "success": not result.is_error})
            case events.AgentStarted(agent, parent, role, model, task):
                row = self._row(agent, 0) | {
                    "name": agent,
                    "parent": parent,
                    "role": role,
                    "model": model,
                    "task": task,
                }
                self._agents[agent] = row, monotonic()
                self._journal.append("agents", row | {"status": "running", "duration": None})
            case events.AgentFinished(agent, status, text, error):
                row, started = self._agents.pop(agent)
                outcome = {
                    "status": status,
                    "report": text,
                    "error": error,
                    "duration": monotonic() - started,
                }
                self._journal.append("agents", row | outcome)

    def finish(self, result: Result, turn: Turn | None) -> None:
        compacted = [message_row(message) for message in turn.messages] if turn and turn.compacted else None
        self._journal.append(
            "runs",
            self._run
            | {
                "status": result.status,
                "answer": result.text,
                "error": result.error,
                "duration": result.duration,
                "input_tokens": result.usage.input,
                "output_tokens": result.usage.output,
                "cost": result.cost.total,
                "replayed": result.replayed,
                "compacted_history": compacted and self._masked(compacted),
            },
        )

    def _row(self, agent: str, duration: float | None = None) -> dict[str, Any]:
        position = next(self._positions)
        row = {"id": f"{self._run['id']}-{position}", "run_id": self._run["id"], "agent": agent}
        return row | (
            {"position": position} if duration is None else {"started_at": _ago(duration), "duration": duration}
        )

    def _masked(self, value: Any) -> Any:
        """A model's own JSON, safe to store: no secret, and no NaN, which would stop the journal being read."""
        if not value:
            return value
        text = to_json(value)
        if self._redact(text) == text and "NaN" not in text and "Infinity" not in text:
            return value
        return self._redact.nested(json.loads(text, parse_constant=str))


def _ago(seconds: float) -> str:
    second, microseconds = divmod(round((time() - seconds) * 1e6), 1_000_000)
    return f"{_up_to_the_second(second)}.{microseconds:06}+00:00"


@lru_cache(maxsize=16)
def _up_to_the_second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat().removesuffix("+00:00")
