"""What every export has in common: what is left out, and how the file is written."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.store.sessions import StoredTurn

_MEMORY_TOOLS = ("remember", "recall")
# The provider's own form and the reasoning can repeat a memory, and token counts would differ in every diff.
_SHARED_DETAILS = ("tool_calls", "call", "is_error", "model")


def shareable(turn: StoredTurn, redact: Redactor, *, memories: bool) -> StoredTurn:
    """With no key, and no memory unless asked for. Workers come in the order of their numbers."""
    rows = [shared for row in turn.messages if (shared := _shareable_row(row, memories))]
    lead = turn.run["role"]
    rows.sort(key=lambda row: (row["agent"] != lead, len(row["agent"]), row["agent"]))
    return StoredTurn(redact.nested(turn.run | {"compacted_history": None}), redact.nested(rows))


def _shareable_row(row: dict[str, Any], memories: bool) -> dict[str, Any] | None:
    details = {name: value for name, value in (row["details"] or {}).items() if name in _SHARED_DETAILS}
    if not memories:
        if details.get("call", {}).get("name") in _MEMORY_TOOLS:
            return None
        if calls := [call for call in details.pop("tool_calls", ()) if call["name"] not in _MEMORY_TOOLS]:
            details["tool_calls"] = calls
        elif row["role"] == "assistant" and not row["text"]:
            return None
    optional = {"context": memories and row["context"], "details": dict(sorted(details.items()))}
    return {name: row[name] for name in ("agent", "role", "text")} | {k: v for k, v in optional.items() if v}


def write(path: Path, text: str, *, may_replace: str | None) -> None:
    """Whole or not at all. An existing file is replaced only if it starts with `may_replace`."""
    try:
        if path.exists() and not (may_replace and path.is_file() and _starts_with(path, may_replace)):
            reason = "is not an earlier export" if may_replace else "a notebook is never overwritten"
            raise HiveError(f"{path} exists, and {reason}. Choose another name, or remove it first.")
        target = path.resolve()
        draft = target.with_name(f".{os.urandom(4).hex()}.hive-export")
        try:
            draft.write_text(text, "utf-8", "replace", newline="\n")
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise HiveError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def _starts_with(path: Path, start: str) -> bool:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(start)) == start
