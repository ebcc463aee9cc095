"""Messages as rows, and conversations read back from them."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from hive_nb.engine.conversation import Conversation, Turn, cell_of
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.store.store import Store

_RUNS_AND_DELETIONS = """
SELECT started_at, cell_id, to_json({
    id: id, copy_of: copy_of, cell_id: cell_id, prompt: prompt, role: role, model: model, status: status,
    answer: answer, error: error, compacted_history: compacted_history
}) AS run FROM runs WHERE session_id = $1 AND status NOT IN ('running', 'crashed')
UNION ALL SELECT deleted_at, cell_id, NULL FROM deleted_cells WHERE session_id = $1
"""
_MESSAGES = """
SELECT m.run_id, to_json({
    agent: m.agent, role: m.role, text: m.text, context: m.context, reasoning: m.reasoning, details: m.details
}) FROM messages m JOIN runs r ON r.id = m.run_id
WHERE m.session_id = $1 AND (m.agent = r.role OR $2 AND NOT starts_with(m.agent, 'item-')) ORDER BY m.position
"""


@dataclass
class StoredTurn:
    """Columns of a row of `runs`, and of its rows of `messages` in order."""

    run: dict[str, Any]
    messages: list[dict[str, Any]]

    @property
    def recorded_as(self) -> str:
        """The id of the run that really took place."""
        return str(self.run.get("copy_of") or self.run["id"])

    @property
    def lead_messages(self) -> list[dict[str, Any]]:
        return [row for row in self.messages if row["agent"] == self.run["role"]]

    def turn(self) -> Turn:
        said = tuple(map(as_message, self.lead_messages))
        if compacted := self.run.get("compacted_history"):
            return Turn(self.run["cell_id"], tuple(map(as_message, compacted)), compacted=True, uncompacted=said)
        return Turn(self.run["cell_id"], said)


def message_row(message: Message) -> dict[str, Any]:
    """Everything but its images."""
    details = {
        "tool_calls": [_call_row(call) for call in message.tool_calls],
        "call": message.call and {"id": message.call.id, "name": message.call.name, "arguments": {}},
        "is_error": message.is_error,
        "model": message.model,
        "native": message.native,
        "tokens_so_far": message.tokens_so_far,
    }
    return {
        "role": message.role,
        "text": message.text,
        "context": message.context or None,
        "reasoning": message.reasoning or None,
        "details": {name: value for name, value in details.items() if value} or None,
    }


def _call_row(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "name": call.name, "arguments": call.arguments}


def as_message(row: dict[str, Any]) -> Message:
    details = dict(row.get("details") or {})
    calls = tuple(ToolCall(**call) for call in details.pop("tool_calls", ()))
    answered = ToolCall(**details.pop("call")) if "call" in details else None
    words: dict[str, Any] = {name: row.get(name) or "" for name in ("text", "context", "reasoning")}
    return Message(row["role"], tool_calls=calls, call=answered, **words, **details)


def new_id() -> str:
    return os.urandom(8).hex()


def named_id(project: Path, name: str) -> str:
    """The same in every kernel, so that they need not agree on one."""
    return hashlib.sha256(os.fsencode(project) + b"\0" + name.encode(errors="replace")).hexdigest()[:16]


def named_conversation(store: Store, project: Path, name: str) -> Conversation:
    """The project's lasting session of this name, with what every kernel has added to it."""
    return stored_conversation(store, named_id(project, name), name)


def stored_conversation(store: Store, session_id: str, name: str | None) -> Conversation:
    is_known, turns = _read(store, session_id, workers=False)
    conversation = Conversation(session_id, name, is_stored=is_known, is_listed=True)
    for stored in turns:
        conversation.record(stored.turn())
    return conversation


def stored_turns(store: Store, session_id: str) -> list[StoredTurn]:
    """With the workers' messages too, but not those of `--each`, which are the user's rows over again."""
    return _read(store, session_id, workers=True)[1]


def _read(store: Store, session_id: str, *, workers: bool) -> tuple[bool, list[StoredTurn]]:
    """Whether the session exists, and the latest run of each of its cells that was not deleted since."""
    with store.reading() as connection:
        known = connection.execute("SELECT 1 FROM sessions WHERE id = ?", [session_id]).fetchall()
        history = connection.execute(
            f"SELECT cell_id, run FROM ({_RUNS_AND_DELETIONS}) ORDER BY started_at", [session_id]
        ).fetchall()
        rows = connection.execute(_MESSAGES, [session_id, workers]).fetchall()
    said = defaultdict(list)
    for run_id, row in rows:
        said[run_id].append(json.loads(row))
    turns: dict[str, StoredTurn] = {}
    for cell_id, text in history:
        if text is None:
            turns = {key: stored for key, stored in turns.items() if cell_of(stored.run["cell_id"]) != cell_id}
            continue
        run = json.loads(text)
        if cell_id in turns:
            _uncount([*turns.values()][[*turns].index(cell_id) + 1 :])
        stored = turns[cell_id or run["id"]] = StoredTurn(run, said[run["id"]])
        # An unfinished `--each` has no message of its own, but its answer counts the items that were done.
        if run["status"] != "done" and not (run["answer"] or stored.turn().was_answered):
            del turns[cell_id or run["id"]]
    return bool(known), list(turns.values())


def _uncount(turns: Sequence[StoredTurn]) -> None:
    """They were said after a turn that has been replaced, so the budget cannot rely on their counts of tokens."""
    for turn in turns:
        for row in [*turn.messages, *(turn.run["compacted_history"] or ())]:
            (row["details"] or {}).pop("tokens_so_far", None)


def write_session(
    store: Store, project: Path, conversation: Conversation, turns: Sequence[StoredTurn] = (), origin: str | None = None
) -> None:
    """Put the conversation among those that are listed, and add to it turns that made no model call."""
    start, shared = datetime.now(UTC), {"session_id": conversation.id}
    for index, stored in enumerate(turns):
        run_id, when = new_id(), (start + timedelta(microseconds=index)).isoformat()
        for position, row in enumerate(stored.messages, 1):
            place = {"id": f"{run_id}-{position}", "run_id": run_id, "position": position, "created_at": when}
            store.journal.append("messages", row | shared | place)
        free = {"duration": 0, "input_tokens": 0, "output_tokens": 0, "cost": 0, "replayed": False}
        place = {"id": run_id, "project": str(project), "started_at": when}
        # The last one syncs them all.
        add = store.write if index == len(turns) - 1 else store.journal.append
        add("runs", stored.run | shared | free | place)
        conversation.record(stored.turn())
    if conversation.is_stored and conversation.is_listed:
        return
    session = {"id": conversation.id, "name": conversation.name, "project": str(project), "origin": origin}
    store.write("sessions", session | {"listed": True, "created_at": conversation.created_at.isoformat()})
    conversation.is_stored = conversation.is_listed = True
