"""Previews of table files. Cells of text files are shown as written, so no date or number is guessed at."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, repeat, takewhile
from pathlib import Path
from typing import Any

from hive_nb.redaction import MASK, Redactor, is_secret
from hive_nb.text import counted, one_line
from hive_nb.tools.file_text import MAX_BYTES, decoded
from hive_nb.workspace.files import FileRefused, open_regular, read_start

TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
BINARY_SUFFIXES = (".parquet", ".pq", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
ROWS = 10
COLUMNS = 50
SHEETS = 10


def preview(path: Path, encoding: str, redact: Redactor) -> str:
    """Runs as a subtask."""
    suffix = path.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        content, more = read_start(path, MAX_BYTES)
        text = decoded(path.name, content, more, encoding)
        if not text.strip():
            return "(The file is empty.)"
        parts = [*(_delimited if suffix.endswith("sv") else _json_lines)(text, redact)]
        if more:
            parts.append(f"[Only the first {MAX_BYTES >> 20} MB were read: the file has more rows than this.]")
    else:
        parts = [*(_parquet if suffix in (".parquet", ".pq") else _workbook)(path, redact)]
    return "\n".join(parts)


def _delimited(text: str, redact: Redactor) -> Iterator[str]:
    """Tolerant on purpose: a preview should show what is irregular, not fail on it or smooth it over."""
    csv.field_size_limit(MAX_BYTES)

    def rows(delimiter: str) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter)
        return (row for row in reader if len(row) > 1 or "".join(row).strip())

    def fit(delimiter: str) -> tuple[bool, bool, int, int]:
        widths = [len(row) for row in islice(rows(delimiter), 200)] or [1]
        count, width = max((count, width) for width, count in Counter(widths).items())
        return (True, widths[0] == width, count, width) if width > 1 else (False, False, 0, 1)

    delimiter = max(",;\t|", key=fit)
    width, table = fit(delimiter)[-1], rows(delimiter)
    start = list(islice(table, 2 * ROWS + 1))

    def is_title(row: list[str]) -> bool:
        return sum(map(bool, row)) <= 1 and (len(row) < width or width > 2)

    titles = list(takewhile(is_title, start[:-1][:ROWS]))
    header, *first = start[len(titles) :] or [[]]
    widths = Counter(map(len, chain(first, table)))
    yield f"Delimiter {delimiter!r}; the first row shown is taken as the header."
    if titles:
        yield f"Above the table: {one_line(redact(' '.join(map(''.join, titles))[:5000]), 300)}"
    if irregular := widths.total() - widths[len(header)]:
        yield f"Irregular: {counted(irregular, 'row')} with more or fewer cells than the header."
    yield _grid(header, first[:ROWS], widths.total(), redact)


def _json_lines(text: str, redact: Redactor) -> Iterator[str]:
    import json

    lines = [line for line in text.split("\n") if line.strip()]
    values = []
    for number, line in enumerate(lines[:ROWS], 1):
        try:
            values.append(json.loads(line))
        except ValueError:
            raise FileRefused(f"Record {number} is not JSON on one line. Read it as text with offset=1.") from None
    records = [value if isinstance(value, dict) else {"value": value} for value in values]
    names = list(dict.fromkeys(name for record in records for name in record))
    yield "The columns are the keys of the rows shown."
    yield _grid(names, [[record.get(name) for name in names] for record in records], len(lines), redact)


def _parquet(path: Path, redact: Redactor) -> Iterator[str]:
    from pyarrow.parquet import ParquetFile

    with open_regular(path) as file:
        table = ParquetFile(file)
        schema = table.schema_arrow
        batches = islice(table.iter_batches(ROWS, columns=schema.names[:COLUMNS], use_threads=False), 1)
        rows = [row for batch in batches for row in zip(*batch.columns, strict=True)]
    yield "Types: " + ", ".join(one_line(str(kind), 80) for kind in schema.types[:COLUMNS])
    values = [[cell if cell.is_valid else None for cell in row] for row in rows]
    yield _grid(schema.names, values, table.metadata.num_rows, redact)


def _workbook(path: Path, redact: Redactor) -> Iterator[str]:
    from python_calamine import CalamineWorkbook

    with open_regular(path) as file:
        book = CalamineWorkbook.from_filelike(file)
    for name in book.sheet_names[:SHEETS]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.start is None:
            yield f"Sheet {name!r} is empty."
            continue
        # Excel keeps every number as a float.
        header, *rows = (
            [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
            for row in sheet.to_python(nrows=ROWS + 1)
        )
        yield f"Sheet {name!r}; row {sheet.start[0] + 1} is taken as the header."
        yield _grid([str(cell) for cell in header], rows, sheet.height - 1, redact)
    if others := book.sheet_names[SHEETS:]:
        yield f"[{counted(len(others), 'more sheet')}: {one_line(', '.join(others), 1000)}]"


def _grid(names: Sequence[str], rows: Iterable[Sequence[Any]], total: int, redact: Redactor) -> str:
    def shown(name: str, value: Any) -> str:
        text = "" if value is None else str(value)
        return MASK if is_secret(name, text) else one_line(redact(text[:5000]), 80)

    cells = [[shown(*pair) for pair in zip(chain(names, repeat("")), row[:COLUMNS], strict=False)] for row in rows]
    grid = io.StringIO()
    csv.writer(grid, lineterminator="\n").writerows([[shown("", name) for name in names[:COLUMNS]], *cells])
    size = f"{counted(total, 'row')} × {counted(len(names), 'column')}"
    if total > len(cells):
        size += f"; the first {counted(len(cells), 'row')}"
    if len(names) > COLUMNS:
        size += f"; {counted(len(names) - COLUMNS, 'column')} left out"
    return f"{size}:\n{grid.getvalue().rstrip()}"
