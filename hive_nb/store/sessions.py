"""Messages as rows, and named conversations read back from them."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from hive_nb.engine.conversation import Conversation, Turn
from hive_nb.engine.messages import Message, ToolCall
from hive_nb.store.store import Store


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


def _message(row: dict[str, Any]) -> Message:
    details = row["details"] or {}
    calls = tuple(ToolCall(**call) for call in details.pop("tool_calls", ()))
    answered = ToolCall(**details.pop("call")) if "call" in details else None
    words: dict[str, Any] = {name: row[name] or "" for name in ("text", "context", "reasoning")}
    return Message(row["role"], tool_calls=calls, call=answered, **words, **details)


def named_conversation(store: Store, project: Path, name: str) -> Conversation:
    """The project's lasting session of this name, with what every kernel has added to it."""
    session_id = hashlib.sha256(os.fsencode(project) + b"\0" + name.encode(errors="replace")).hexdigest()[:16]
    with store.reading() as connection:
        known = connection.execute("SELECT 1 FROM sessions WHERE id = ?", [session_id]).fetchall()
        runs = connection.execute(
            "SELECT id, cell_id, compacted_history FROM runs "
            "WHERE session_id = ? AND status NOT IN ('running', 'crashed') ORDER BY started_at",
            [session_id],
        ).fetchall()
        rows = connection.execute(
            "SELECT m.run_id, to_json({role: m.role, text: m.text, context: m.context, reasoning: m.reasoning, "
            "details: m.details}) FROM messages m JOIN runs r ON r.id = m.run_id AND r.role = m.agent "
            "WHERE m.session_id = ? ORDER BY m.position",
            [session_id],
        ).fetchall()
    said = defaultdict(list)
    for run_id, row in rows:
        said[run_id].append(json.loads(row))
    conversation = Conversation(session_id, name, is_stored=bool(known))
    for run_id, cell_id, compacted in runs:
        messages = json.loads(compacted) if compacted else said[run_id]
        conversation.record(Turn(cell_id, tuple(map(_message, messages)), compacted=bool(compacted)))
    return conversation
