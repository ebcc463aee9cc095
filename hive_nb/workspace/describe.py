"""The user's variables as a model is told of them: short, bounded, and with none of the user's code run."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from hive_nb.redaction import MASK
from hive_nb.text import counted, one_line
from hive_nb.workspace.credentials import holds_secret
from hive_nb.workspace.names import WORD, visible_names

__all__ = ["brief", "describe", "outline", "visible_names"]

Mask = Callable[[str], str]

_ROOM_MENTIONED, _ROOM_DETAILED, _ROOM_OUTLINED, _ROOM_NAMED = 6000, 2000, 1200, 500
"""Characters for each group of variables."""
_COLUMNS_MENTIONED, _COLUMNS_OTHERWISE = 40, 15
_ROWS, _ITEMS, _LONGEST_CELL = 3, 5, 40
_SCALAR_MODULES = frozenset({"datetime", "decimal", "fractions", "uuid", "pathlib", "pathlib._local"})
_CONTAINERS = {list: "[]", tuple: "()", set: "{}", frozenset: "{}", dict: "{}"}


@dataclass(frozen=True, slots=True)
class _Table:
    rows: int | None
    labels: Sequence[Any]
    column: Callable[[int], tuple[Any, list[Any]]]
    """A column's type and first cells."""
    index: Any = None


def describe(variables: Mapping[str, Any], prompt: str, mask: Mask) -> str:
    words = dict.fromkeys([*re.findall(r"@(\w+)", prompt), *WORD.findall(prompt)])
    names = [*visible_names(variables), *(w for w in words if w.startswith("_") and w in variables)]
    modules = [name for name in names if issubclass(type(variables[name]), ModuleType)]
    data = set(names) - set(modules)
    if not data:
        return ""
    mentioned = [word for word in words if word in data]
    others = sorted(data - set(mentioned), key=lambda name: (_interest(variables[name]), name))

    def detailed(columns: int) -> Callable[[str], str]:
        return lambda name: _entry(name, variables[name], columns, words, mask)

    if not mentioned and others:  # A question that names nothing is most likely about the first table.
        mentioned, others = others[:1], others[1:]
    lines, left = _fill(mentioned, detailed(_COLUMNS_MENTIONED), _ROOM_MENTIONED)
    more, others = _fill(others, detailed(_COLUMNS_OTHERWISE), _ROOM_DETAILED)
    outlines, left = _fill(left + others, lambda name: f"{name}: {outline(variables[name])}", _ROOM_OUTLINED)
    lines += more + outlines
    if left:
        lines.append(f"Not described: {_listed(left, str)}")
    if modules:
        lines.append(f"Imported: {_listed(modules, lambda name: _import(name, variables[name]))}")
    return "\n".join(["Variables:", *lines])


def outline(value: Any) -> str:
    """The kind and the size, in a few words."""
    kind, library = type(value), _library(value)
    name = kind.__name__ if library in ("pandas", "") else f"{library} {kind.__name__}"
    try:
        if (table := _table(value)) and not _is_series(value):
            rows = "lazy" if table.rows is None else counted(table.rows, "row")
            return f"{name}, {rows} × {counted(len(table.labels), 'column')}"
        if library == "numpy" and hasattr(kind, "__len__") and value.ndim:
            return f"{name}, shape {value.shape}, {one_line(str(value.dtype), 100)}"
        if library and hasattr(kind, "__len__") and hasattr(kind, "type" if library == "Arrow" else "dtype"):
            dtype = value.type if library == "Arrow" else value.dtype
            return f"{name}, {counted(len(value), 'row')}, {one_line(str(dtype), 60)}"
        for container in (*_CONTAINERS, str, bytes):
            if issubclass(kind, container):
                size = container.__len__(value)
                return f"{kind.__name__}, {counted(size, 'character' if container is str else 'item')}"
    except Exception:  # noqa: BLE001 (a closed or half-built object still has a type)
        return name
    return "class" if issubclass(kind, type) else name


def brief(value: Any, mask: Mask, name: Any = "", depth: int = 0) -> str:
    """Like `repr`, but short, and only of types whose `repr` is known to be cheap and harmless."""
    kind = type(value)
    if holds_secret(name, value):
        return MASK
    if kind in (str, bytes):
        longest = 60 if depth else 200
        text = mask(value[:2000]) if kind is str else mask(value[:2000].decode("latin-1"))
        return f"{'b' * (kind is bytes)}{text[:longest]!r}{'…' * (len(text) > longest)}"
    if _is_scalar(value):
        return one_line(mask(str(value)), 80)
    container = next((c for c in _CONTAINERS if issubclass(kind, c)), None)
    if container is None or depth > 2:
        return f"<{outline(value)}>"
    size, most = container.__len__(value), (_ITEMS, 3, 2)[depth]  # type: ignore[attr-defined]
    if container is dict:
        pairs = islice(dict.items(value), most * 2)
        parts = [f"{brief(k, mask, '', 2)}: {brief(v, mask, k, depth + 1)}" for k, v in pairs]
    elif container in (set, frozenset):  # Only a sorted set reads the same in every kernel.
        parts = sorted(brief(item, mask, name, depth + 1) for item in value)[:most] if size <= 200 else []
    else:
        fields = vars(kind).get("_fields") or [name] * most
        items = zip(fields, container.__iter__(value), strict=False)  # type: ignore[attr-defined]
        parts = [brief(item, mask, field, depth + 1) for field, item in islice(items, most)]
    opening, closing = tuple(_CONTAINERS[container])
    return opening + one_line(", ".join(parts + ["…"] * (size > len(parts))), 400) + closing


def _fill(names: list[str], line: Callable[[str], str], room: int) -> tuple[list[str], list[str]]:
    lines: list[str] = []
    for name in names:
        text = line(name)
        if (room := room - len(text) - 1) < 0 and lines:
            break
        lines.append(text)
    return lines, names[len(lines) :]


def _listed(names: list[str], show: Callable[[str], str]) -> str:
    shown, left = _fill(names, lambda name: one_line(show(name), 80), _ROOM_NAMED)
    return ", ".join(shown) + (f" and {len(left):,} more" if left else "")


def _import(name: str, module: ModuleType) -> str:
    real = object.__getattribute__(module, "__dict__").get("__name__", name)
    return name if real == name else f"{real} as {name}"


def _library(value: Any) -> str:
    """Which table library a value is from. The user has imported it, or there would be no such value."""
    known = {"pandas": "pandas", "polars": "polars", "numpy": "numpy", "pyarrow": "Arrow", "duckdb": "DuckDB"}
    packages = (str(base.__module__).partition(".")[0].lstrip("_") for base in type(value).__mro__)
    return next((known[package] for package in packages if package in known), "")


def _interest(value: Any) -> int:
    if issubclass(type(value), type | FunctionType | BuiltinFunctionType):
        return 2 if getattr(value, "__module__", "") == "__main__" else 3
    return 0 if _library(value) and not _is_scalar(value) else 1


def _is_scalar(value: Any) -> bool:
    kind = type(value)
    if kind is int:
        return bool(value.bit_length() < 256)
    if kind in (type(None), bool, float, complex, range) or kind.__module__ in _SCALAR_MODULES:
        return True
    if kind.__module__ == "numpy":
        return any(base.__name__ in ("number", "bool", "bool_", "datetime64", "str_") for base in kind.__mro__)
    names = ("Timestamp", "Timedelta", "Period", "Interval", "NAType", "NaTType")
    return kind.__name__ in names and _library(value) == "pandas"


def _is_series(value: Any) -> bool:
    return any(base.__name__ == "Series" for base in type(value).__mro__)


def _table(value: Any) -> _Table | None:
    kinds = {base.__name__ for base in type(value).__mro__}
    match _library(value):
        case "pandas" if kinds & {"DataFrame", "Series"}:
            head = value.iloc[:_ROWS]
            head = head.to_frame(value.name or "") if value.ndim == 1 else head
            return _Table(len(value), head.columns, lambda at: _typed(head.iloc[:, at]), head.index)
        case "polars" if kinds & {"DataFrame", "Series"}:
            head = value.head(_ROWS).to_frame() if "Series" in kinds else value.head(_ROWS)
            return _Table(len(value), head.columns, lambda at: _typed(head.to_series(at)))
        case "Arrow" if kinds & {"Table", "RecordBatch"}:
            head = value.slice(0, _ROWS)
            return _Table(len(value), head.schema.names, lambda at: (head[at].type, head[at].to_pylist()))
        case "DuckDB" if "DuckDBPyRelation" in kinds:
            types = value.types
            return _Table(None, value.columns, lambda at: (types[at], []))
    return None


def _typed(column: Any) -> tuple[Any, list[Any]]:
    return column.dtype, column.to_list()


def _entry(name: str, value: Any, columns: int, words: Mapping[str, None], mask: Mask) -> str:
    kind, library = type(value), _library(value)
    if holds_secret(name, value):
        return f"{name}: {MASK}"
    if kind is FunctionType:
        code = value.__code__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        return f"{name}: function({one_line(', '.join(parameters))})"
    heading = f"{name}: {outline(value)}"
    if library == "DuckDB" or kind.__name__ in ("Connection", "Engine"):
        heading += " (only with in_kernel)"
    try:
        if table := _table(value):
            return "\n".join([heading, *_preview(table, columns, words, mask, is_series=_is_series(value))])
        if _is_scalar(value) or (kind is str and len(value) <= 200):
            return f"{name} = {brief(value, mask)}"
        if library == "numpy" and hasattr(kind, "flat") and not value.dtype.names:
            return f"{heading}: {brief(list(value.flat[: _ITEMS + 1]), mask, name)}"
        shown = brief(value, mask, name)
    except Exception:  # noqa: BLE001 (one odd variable must not stop the run)
        return heading
    return heading if shown.startswith("<") else f"{heading}: {shown}"


def _preview(table: _Table, most: int, words: Mapping[str, None], mask: Mask, *, is_series: bool) -> list[str]:
    shown = list(range(min(most, len(table.labels))))
    if len(table.labels) > most:
        asked = (at for at, label in enumerate(table.labels) if at >= most and type(label) is str and label in words)
        shown += islice(asked, 10)
    columns = [(table.labels[at], *table.column(at)) for at in shown]
    listed = ", ".join(f"{_label(label, mask)} {one_line(str(dtype), 40)}" for label, dtype, _ in columns)
    if left := len(table.labels) - len(shown):
        listed += f" ({counted(left, 'more column')} left out)"
    lines = [] if is_series or not columns else [f"columns: {listed}"]
    index = table.index
    if index is not None and (any(index.names) or list(index) != list(range(len(index)))):
        levels = [(name or "", *_typed(index.get_level_values(at))) for at, name in enumerate(index.names[:5])]
        lines.append("index: " + ", ".join(f"{_cell(n, '', mask)} {dtype}".strip() for n, dtype, _ in levels))
        columns = levels + columns
    text = io.StringIO()
    cells = [[_cell(cell, label, mask) for cell in first] for label, _, first in columns]
    csv.writer(text, lineterminator="\n").writerows(zip(*cells, strict=True))
    return [*lines, *text.getvalue().splitlines()]


def _label(label: Any, mask: Mask) -> str:
    """Quoted where a space or a comma would leave its ends in doubt."""
    is_plain = type(label) is str and label.isidentifier() and len(label) <= 60
    return mask(label) if is_plain else brief(label, mask, depth=1)


def _cell(cell: Any, label: Any, mask: Mask) -> str:
    label = label[-1] if type(label) is tuple and label else label
    if type(cell) is float:
        return f"{cell:.8g}"
    if type(cell) is str and not holds_secret(label, cell):
        return one_line(mask(cell[:2000]), _LONGEST_CELL)
    return one_line(brief(cell, mask, label, 1), _LONGEST_CELL).removesuffix(" 00:00:00")
