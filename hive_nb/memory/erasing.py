"""Deletes memories, and every copy of their text that Hive made."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hive_nb.engine.messages import Message
from hive_nb.errors import HiveError
from hive_nb.memory.notes import Note
from hive_nb.memory.shelf import REPLACING, Place, Shelf
from hive_nb.store.forgetting import forget_text
from hive_nb.store.memory_file import memory_file
from hive_nb.store.sessions import as_message, message_row
from hive_nb.store.store import store_at

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from hive_nb.hive import Hive

MARK = "[deleted]"
SHORTEST_UNMISTAKABLE = 12
"""A shorter text may be any sentence's words, so it is erased only where it stands as a memory."""
_PROSE_COLUMNS = (
    "text", "context", "reasoning", "details", "arguments", "result", "prompt", "answer", "error", "task", "report",
    "compacted_history", "summary", "learned", "open_items",
)  # fmt: skip
_SPACE = r"(?:\s|\\+[nrt])+"


def erase(hive: Hive, place: Place, ids: Sequence[str]) -> list[Note]:
    """Returns the memories that the deleted ones had replaced."""
    if not ids:
        raise HiveError("Name the memory to delete by its id. `%hive_memory list` shows the ids.")
    with place.shelf() as shelf:
        doomed = {note.id: note for id in ids for note in _with_its_summaries(shelf, shelf.get(id, anywhere=True))}
        replaced = {edge.target for edge in shelf.edges(doomed) if edge.type in REPLACING} - doomed.keys()
    # The memory itself goes last, so that after a failure the same command can be given again.
    with store_at(place.database).rewriting() as connection:
        for note in doomed.values():
            _erase_from_tables(connection, note)
            forget_text(hive.configuration().home, note.text, _eraser(note))
            _erase_from_conversation(hive, note)
        with place.shelf(write=True) as shelf:
            for id in doomed:
                for note in shelf.select("id = ?", [id]):
                    shelf.remove(note)
            restored = [note for id in replaced for note in shelf.select("id = ?", [id]) if not shelf.successors(id)]
    memory_file(place.database).drop_free_space()
    return restored


def _with_its_summaries(shelf: Shelf, note: Note) -> list[Note]:
    """A summary says it again in other words, so it goes too, and its other originals come back."""
    summaries = shelf.select(
        "source = 'compress' AND id IN (SELECT source FROM edges WHERE type = 'summarises' AND target = ?)", [note.id]
    )
    return [note, *(each for summary in summaries for each in _with_its_summaries(shelf, summary))]


def _sentence(note: Note) -> str:
    """Without its full stop, which a copy inside a longer sentence lacks."""
    return re.sub(r"(?<=\w)[.!。]$", "", note.text)


def _pattern(text: str) -> str:
    """Matches the text in any case and spacing, under any number of layers of JSON, in Python and in DuckDB."""

    def spellings(character: str) -> str:
        escaped = json.dumps(character)[1:-1]
        if character in '"\\':
            return rf"\\*{re.escape(character)}"
        if escaped == character:
            return re.escape(character)
        return f"(?:{character}|{escaped.replace(chr(92), chr(92) * 2 + '+')})"

    return "(?i)" + _SPACE.join("".join(map(spellings, word)) for word in text.split())


def _eraser(note: Note) -> Callable[[str], str]:
    if len(note.text) >= SHORTEST_UNMISTAKABLE:
        return partial(re.compile(_pattern(_sentence(note))).sub, MARK)
    as_a_memory = rf'(?i)(\] |"text\\*": ?\\*"){_pattern(note.text).removeprefix("(?i)")}(?=$|\n|\\*")'
    return partial(re.compile(as_a_memory).sub, rf"\1{MARK}")


def _erased_json(value: Any, note: Note, erased: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, dict):
        rest = {name: _erased_json(item, note, erased, name) for name, item in value.items()}
        # A provider signs its own form of a reply, and refuses one that was edited.
        return {name: item for name, item in rest.items() if name != "native" or item == value[name]}
    if isinstance(value, list):
        return [_erased_json(item, note, erased) for item in value]
    if key == "text" and value == note.text:
        return MARK
    return erased(value) if isinstance(value, str) else value


def _erase_from_tables(connection: DuckDBPyConnection, note: Note) -> None:
    connection.execute("DELETE FROM memories WHERE id = ?", [note.id])
    connection.execute("DELETE FROM edges WHERE ? IN (source, target)", [note.id])
    columns = connection.execute(
        "SELECT table_name, column_name, data_type = 'JSON' FROM duckdb_columns() JOIN duckdb_tables() t "
        "USING (database_name, table_name) WHERE database_name = current_database() AND table_name != 'memories' "
        "AND data_type IN ('VARCHAR', 'JSON') AND list_contains(?, column_name)",
        [list(_PROSE_COLUMNS)],
    ).fetchall()
    erased, start = _eraser(note), _pattern(_sentence(note)[:100])
    for table, column, is_json in columns:
        query = f'SELECT rowid, "{column}" FROM "{table}" WHERE regexp_matches("{column}", ?)'
        changed = {
            row: json.dumps(_erased_json(json.loads(old), note, erased), ensure_ascii=False) if is_json else erased(old)
            for row, old in connection.execute(query, [start]).fetchall()
        }
        if changed:
            connection.execute(
                f'UPDATE "{table}" SET "{column}" = changed.value FROM (SELECT unnest(?) AS row, unnest(?) AS value) '
                f'changed WHERE "{table}".rowid = changed.row',
                [list(changed), list(changed.values())],
            )


def _erase_from_conversation(hive: Hive, note: Note) -> None:
    """Else the next cell would send it to the model again, and a summary of the conversation would store it."""
    erased, turns = _eraser(note), hive.conversation.turns

    def without(message: Message) -> Message:
        row = message_row(message)
        rest = _erased_json(row, note, erased)
        return message if rest == row else replace(as_message(rest), images=message.images)

    for position, turn in enumerate(turns):
        messages, uncompacted = (tuple(map(without, said)) for said in (turn.messages, turn.uncompacted))
        turns[position] = replace(turn, messages=messages, uncompacted=uncompacted)
