"""Reads files of memories as rows of named cells."""

from __future__ import annotations

import csv
import io
import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.text import one_line

LARGEST_BYTES = 500_000_000
TEXT_COLUMNS = ("text", "content", "memory", "note")
_MOST_TITLE_ROWS = 20
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
Rows = Iterator[tuple[str, dict[str, Any]]]
"""Where each row is, for messages, and its cells."""


def read(path: Path, encoding: str) -> Rows:
    try:
        if not path.is_file():
            raise HiveError(f"There is no file {path}. Name a memory.db, .csv, .jsonl or .xlsx file.")
        if path.stat().st_size > LARGEST_BYTES:
            raise HiveError(f"{path.name} is over {LARGEST_BYTES // 10**6} MB. Split it.")
        with path.open("rb") as file:
            is_sqlite = file.read(15) == b"SQLite format 3"
        if is_sqlite or path.suffix.lower() in _WORKBOOKS:
            yield from _skill(path) if is_sqlite else _workbook(path)
            return
        text = path.read_text(encoding).removeprefix("\ufeff")
        if "\0" in text:
            raise UnicodeError
        if fenced := re.fullmatch(r"\s*```\w*(\n.*)```\s*", text, re.DOTALL):
            text = fenced[1]
        yield from _json(text) if text.lstrip()[:1] in ("{", "[") else _delimited(text)
    except UnicodeError:
        raise HiveError(
            f"{path.name} is not {encoding} text. Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except (OSError, LookupError, sqlite3.Error) as error:
        raise HiveError(f"Cannot read {path.name}: {one_line(str(error))}. Nothing was imported.") from None


def column_name(heading: Any) -> str:
    return re.sub(r"[\s_-]+", "_", str(heading).strip().lower())


def _skill(path: Path) -> Rows:
    # Rows may be only in its write-ahead log. With no log, `immutable` keeps SQLite from making files beside it.
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        for row in connection.execute("SELECT * FROM memories ORDER BY rowid"):
            yield f"Memory {row[0]}", dict(row) | ({} if row["project"] else {"scope": "global"})


def _json(text: str) -> Rows:
    """Objects one after another, or lists of them."""
    decoder, gap, position, line = json.JSONDecoder(), re.compile(r"\s*"), 0, 1
    while (start := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise HiveError(f"Line {line} is not JSON. Fix it; nothing was imported.") from None
        for number, entry in enumerate(value if isinstance(value, list) else [value], 1):
            where = f"Entry {number}" if isinstance(value, list) else f"Line {line}"
            if not isinstance(entry, dict):
                raise HiveError(f'{where} is not an object such as {{"text": "..."}}. Fix it; nothing was imported.')
            yield where, {column_name(name): cell for name, cell in entry.items()}
        line += text.count("\n", start, position)


def _delimited(text: str) -> Rows:
    def rows(delimiter: str) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield from reader
        except csv.Error as error:
            raise HiveError(f"Line {reader.line_num} has a fault ({error}). Check its quotes.") from None

    def header_width(delimiter: str) -> int:
        start = islice(csv.reader(text[:20_000].split("\n"), delimiter=delimiter), _MOST_TITLE_ROWS)
        return next((len(row) for row in start if _is_header([cell.strip(' "') for cell in row])), 0)

    for where, row in table(rows(max(",;\t|", key=header_width)), "Row"):
        yield where, {name: unguarded(cell) for name, cell in row.items()}


def _workbook(path: Path) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise HiveError(f"Cannot read {path.name} as a workbook: {one_line(str(error))}. Save it as CSV.") from None
    with_memories = [name for name, rows in sheets.items() if any(map(_is_header, rows[:_MOST_TITLE_ROWS]))]
    for name in with_memories or list(sheets)[:1]:
        yield from table(sheets[name], f"Sheet {name}, row")


def table(rows: Iterable[Sequence[Any]], label: str) -> Rows:
    """The rows under the header, which may have titles above it."""
    numbered = enumerate(rows, 1)
    header = next((row for _, row in islice(numbered, _MOST_TITLE_ROWS) if _is_header(row)), None)
    if header is None:
        raise HiveError(f"No column is headed {' or '.join(TEXT_COLUMNS)}. Add a first row that names the columns.")
    names = [column_name(cell) for cell in header]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise HiveError(f"Two columns are headed {twice[0]}. Rename one.")
    for number, row in numbered:
        if any(str(cell).strip() for cell in row[len(names) :]):
            raise HiveError(f"{label} {number} has more cells than the header. Put quotes around text with commas.")
        if any(str(cell).strip() for cell in row) and [column_name(cell) for cell in row] != names:
            yield f"{label} {number}", dict(zip(names, row, strict=False))


def _is_header(row: Sequence[Any]) -> bool:
    return any(column_name(cell) in TEXT_COLUMNS for cell in row)


def guarded(cell: Any) -> Any:
    """For CSV: with an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("'").startswith(("=", "+", "@", "-")) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if re.match(r"'+[=+@-]", cell) else cell
