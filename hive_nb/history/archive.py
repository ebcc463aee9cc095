"""The JSON file of a session. It holds no time or cost, so it changes only when the conversation does."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json

from hive_nb.errors import HiveError, file_errors
from hive_nb.redaction import Redactor
from hive_nb.store.sessions import StoredTurn
from hive_nb.text import one_line

FORMAT, VERSION = "hive-nb session", 1
START = f'{{\n "format": "{FORMAT}",'
LARGEST_FILE = 100_000_000
MOST_TURNS = 10_000


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Call(_Part):
    id: str
    name: str
    arguments: dict[str, Any] | str


class _Details(_Part):
    tool_calls: list[_Call] = []
    call: _Call | None = None
    is_error: bool = False
    model: str = ""


class _Message(_Part):
    agent: str
    role: Literal["user", "assistant", "tool"]
    text: str
    context: str = ""
    details: _Details = _Details()


class _Turn(_Part):
    cell_id: str | None
    prompt: str
    role: str
    model: str | None
    status: Literal["done", "failed", "stopped", "capped"]
    answer: str
    error: str | None
    messages: list[_Message] = Field(fail_fast=True)


class _File(_Part):
    format: str
    version: Literal[1]
    name: str | None
    turns: list[_Turn] = Field(max_length=MOST_TURNS, fail_fast=True)
    recordings: list[dict[str, Any]] = Field(fail_fast=True)


_RUN_COLUMNS = [name for name in _Turn.model_fields if name != "messages"]


class Archive(NamedTuple):
    name: str | None
    turns: list[StoredTurn]
    recordings: list[dict[str, Any]]
    digest: str
    """Of the name and the turns."""


def dump(name: str | None, turns: Sequence[StoredTurn], recordings: list[dict[str, Any]]) -> str:
    entries = [{column: turn.run[column] for column in _RUN_COLUMNS} | {"messages": turn.messages} for turn in turns]
    content = {"format": FORMAT, "version": VERSION, "name": name, "turns": entries, "recordings": recordings}
    text = json.dumps(content, ensure_ascii=False, indent=1) + "\n"
    if len(turns) > MOST_TURNS or len(text.encode(errors="replace")) > LARGEST_FILE:
        raise HiveError(
            f"The session has over {MOST_TURNS:,} turns or {LARGEST_FILE // 10**6} MB, so `import` would refuse it. "
            "Export it as .md or .ipynb."
        )
    return text


def load(path: Path, redact: Redactor) -> Archive:
    """The file may be a stranger's: all of it is checked before any of it is used."""
    try:
        content = from_json(_read(path), allow_inf_nan=False)  # It refuses nesting deeper than 200.
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ValueError(f"its format is not {FORMAT!r}")
        if isinstance(content.get("version"), int) and content["version"] > VERSION:
            raise HiveError(f"{path} was written by a newer hive-nb. Upgrade hive-nb to import it.")
        checked = _File.model_validate(content)
        for turn in checked.turns:
            _check_results(turn)
        # A number such as 1e999 would be read as infinity, which the journal cannot hold.
        canonical = json.dumps([checked.name, content["turns"]], sort_keys=True, allow_nan=False)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _refusal(path, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
    except ValueError as error:
        raise _refusal(path, str(error)) from None
    entries = [redact.nested(turn.model_dump(exclude_defaults=True)) for turn in checked.turns]
    turns = [StoredTurn({column: entry[column] for column in _RUN_COLUMNS}, entry["messages"]) for entry in entries]
    return Archive(checked.name, turns, checked.recordings, hashlib.sha256(canonical.encode()).hexdigest()[:16])


def _read(path: Path) -> bytes:
    with file_errors("read", path):
        if not path.is_file():
            raise HiveError(f"There is no file {path}. Name one that `%hive_session export` wrote.")
        if path.stat().st_size > LARGEST_FILE:
            raise HiveError(f"{path} is over {LARGEST_FILE // 10**6} MB, the most that can be imported.")
        return path.read_bytes().removeprefix(b"\xef\xbb\xbf")


def _check_results(turn: _Turn) -> None:
    """Providers refuse a conversation unless each tool call is followed by exactly one result."""
    waiting: Counter[str] = Counter()
    for message in (message for message in turn.messages if message.agent == turn.role):
        details = message.details
        if message.role == "tool" and details.call and waiting[details.call.id] and not details.tool_calls:
            waiting[details.call.id] -= 1
        elif message.role == "tool" or waiting.total() or (details.tool_calls and message.role == "user"):
            break
        else:
            waiting = Counter(call.id for call in details.tool_calls)
    else:
        if not waiting.total():
            return
    raise ValueError("its tool calls and results do not match")


def _refusal(path: Path, reason: str) -> HiveError:
    return HiveError(
        f"{path} is not a session that Hive can import ({one_line(reason)}). Nothing was imported. "
        "`%hive_session export NAME.json` writes one."
    )
