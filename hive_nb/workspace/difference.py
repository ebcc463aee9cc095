"""What replacing a variable would change, in the form of a diff that a person can approve."""

from __future__ import annotations

import difflib
import operator
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hive_nb.redaction import MASK
from hive_nb.text import clip, counted, one_line
from hive_nb.workspace.describe import Mask, brief, outline
from hive_nb.workspace.fingerprint import fingerprint
from hive_nb.workspace.row_matching import match_by_content
from hive_nb.workspace.table_codec import columns_of, values_of

_EXAMPLES, _MOST_LISTED, _MOST_LINES, _MOST_NESTED_LINES = 3, 20, 40, 200
_NESTED = (dict, list, tuple, set, np.ndarray, pd.DataFrame, pd.Series)
_LONGEST_COMPARED = 2000
"""Lines or items. difflib is quadratic."""


def difference(old: Any, new: Any, mask: Mask) -> str:
    before, after = outline(old), outline(new)
    lines = [f"  {before}"] if before == after else [f"- {before}", f"+ {after}"]
    try:
        old_frame, new_frame = _as_frame(old), _as_frame(new)
        if old_frame is not None and new_frame is not None:
            positional = not isinstance(old, pd.DataFrame | pd.Series)
            details = [*_labels(old, new, mask), *_frames(old_frame, new_frame, mask, positional=positional)]
        elif isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
            details = list(_arrays(old, new, mask))
        else:
            details = _values(old, new, mask)
    except Exception as error:  # noqa: BLE001 (cells may be any objects; the user can still decide)
        details = [f"  The values could not be compared: {one_line(mask(str(error)))}"]
    return "\n".join([*lines, *(details or ["  No value differs; something else does, such as a label."])])


def _as_frame(value: Any) -> pd.DataFrame | None:
    if isinstance(value, pd.DataFrame | pd.Series):
        return value if isinstance(value, pd.DataFrame) else value.to_frame("values")
    if type(value).__module__.startswith("polars.") and hasattr(value, "to_arrow"):
        value = value.to_arrow()
    if isinstance(value, pa.Array | pa.ChunkedArray):
        value = pa.table({"values": value})
    if isinstance(value, pa.Table | pa.RecordBatch):
        return value.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)  # type: ignore[no-any-return]
    return None


def _some(items: Iterable[Any], count: int, mask: Mask, most: int = _MOST_LISTED) -> str:
    shown = [brief(item, mask, depth=1) for item in islice(items, most)]
    return ", ".join(shown) + (f" and {count - len(shown):,} more" if count > len(shown) else "")


def _positions(frame: pd.DataFrame) -> dict[tuple[str, int], int]:
    """Columns with the same label pair off in their order."""
    seen: Counter[str] = Counter()
    positions = {}
    for at, label in enumerate(map(repr, frame.columns)):
        positions[label, seen[label]] = at
        seen[label] += 1
    return positions


def _frames(old: pd.DataFrame, new: pd.DataFrame, mask: Mask, *, positional: bool) -> Iterator[str]:
    before, after = _positions(old), _positions(new)
    for sign, verb, frame, own, other in (
        ("-", "removed", old, before, after),
        ("+", "added", new, after, before),
    ):
        if labels := [frame.columns[at] for key, at in own.items() if key not in other]:
            yield f"{sign} {counted(len(labels), 'column')} {verb}: {_some(labels, len(labels), mask)}"
    shared = [key for key in after if key in before]
    if shared != [key for key in before if key in after]:
        yield "  The columns are in another order."
    if old.index.equals(new.index):  # pandas takes 0.4 ms to compare a column, so most must not get that far.
        olds, news = columns_of(old), columns_of(new)
        shared = [key for key in shared if not _is_untouched(olds[before[key]], news[after[key]])]
    columns = {key: (old.iloc[:, before[key]], new.iloc[:, after[key]]) for key in shared}
    old_rows, new_rows, remarks = _match_rows(old.index, new.index, columns, mask, positional=positional)
    yield from remarks
    changed = []
    for key, (was, now) in columns.items():
        label = new.columns[after[key]]
        lines, examples = _types(was.dtype, now.dtype, mask), []
        if old_rows is not None:
            was, now = was.iloc[old_rows], now.iloc[new_rows]
            if len(cells := _changed_cells(was, now)):
                lines.append(f"{counted(len(cells), 'cell')} changed")
                if len(lost := cells[now.iloc[cells].isna().to_numpy()]):
                    lines.append(f"{len(lost):,} of them now missing")
                    cells = np.union1d(cells[: _EXAMPLES - 1], lost[:1])
            for at in cells[:_EXAMPLES]:
                row = brief(now.index[at], mask, now.index.name, 1)
                examples.append(f"    row {row}: {' → '.join(_pair(was.iloc[at], now.iloc[at], mask, label, 1))}")
        if lines:
            changed.append(label)
            if len(changed) <= _MOST_LISTED:
                yield from (f"  column {brief(label, mask, depth=1)}: {', '.join(lines)}", *examples)
    if rest := changed[_MOST_LISTED:]:
        yield f"  {counted(len(rest), 'more column')} changed: {_some(rest, len(rest), mask, _MOST_NESTED_LINES)}"


def _is_untouched(was: Any, now: Any) -> bool:
    if not (type(was) is type(now) is np.ndarray and was.dtype == now.dtype and was.dtype.kind in "biufmM"):
        return False
    return bool((was == now).all() or np.array_equal(was, now, equal_nan=True))


def _labels(old: Any, new: Any, mask: Mask) -> Iterator[str]:
    """What a pandas value holds beside its cells."""
    if not (isinstance(old, pd.DataFrame | pd.Series) and isinstance(new, pd.DataFrame | pd.Series)):
        return
    parts: dict[str, Any] = {"index": (list(old.index.names), list(new.index.names)), "attrs": (old.attrs, new.attrs)}
    if old.ndim == new.ndim:
        names = [value.name if value.ndim == 1 else list(value.columns.names) for value in (old, new)]
        parts["name" if old.ndim == 1 else "name of the columns"] = (names[0], names[1])
    for part, (was, now) in parts.items():
        if not _same(was, now):
            yield f"  {part}: {brief(was, mask)} → {brief(now, mask)}"
    yield from (f"  index: {change}" for change in _types(old.index.dtype, new.index.dtype, mask))


def _types(was: Any, now: Any, mask: Mask) -> list[str]:
    if str(was) != str(now):
        return [f"type {was} → {now}"]
    if isinstance(was, pd.CategoricalDtype) and (
        was.ordered != now.ordered or not was.categories.equals(now.categories)
    ):
        sides = [f"[{_some(t.categories, len(t.categories), mask)}]{' ordered' * bool(t.ordered)}" for t in (was, now)]
        return [f"categories {' → '.join(sides)}"]
    return []


def _pair(old: Any, new: Any, mask: Mask, name: Any = "", depth: int = 0) -> list[str]:
    """Two values in brief. Long texts that start alike are shown from just before they part."""
    shown = [brief(value, mask, name, depth) for value in (old, new)]
    if shown[0] != shown[1] or shown[0] == MASK or not type(old) is type(new) is str:
        return shown
    texts = [mask(old), mask(new)]
    common_length = sum(takewhile(bool, map(operator.eq, *texts)))
    start = max(0, common_length - 20)
    return ["…" * bool(start) + brief(text[start:], mask, name, depth) for text in texts]


def _match_rows(
    old: Any, new: Any, columns: dict[Any, tuple[Any, Any]], mask: Mask, *, positional: bool
) -> tuple[Any, Any, list[str]]:
    """Which rows of each correspond, or None if that cannot be told."""
    everything = slice(None)
    if old.equals(new):
        return everything, everything, []
    renumbered = positional or new.equals(pd.RangeIndex(len(new)))
    if not renumbered and list(old.names) == list(new.names) and old.is_unique and new.is_unique:
        places, remarks = old.get_indexer(new), []
    elif len(old) == len(new):
        return everything, everything, ["  The index differs, so rows are compared by position."]
    elif match := match_by_content(columns):
        labels = [columns[key][0].name for key in match.keys]
        keys = "their values" if len(labels) == len(columns) else _some(labels, len(labels), mask)
        doubt = " Some rows are alike in that, and may be paired wrongly." * match.is_ambiguous
        places, remarks = match.places, [f"  Rows are matched by {keys}, not by the index.{doubt}"]
    else:
        sign, word = ("-", "fewer") if len(new) < len(old) else ("+", "more")
        change = f"{sign} {counted(abs(len(new) - len(old)), 'row')} {word}"
        return None, None, [change, "  The index does not say which rows are which, so cells are not compared."]
    found = places >= 0
    old_rows = places[found]
    gone = np.ones(len(old), bool)
    gone[old_rows] = False
    remarks += [
        f"{sign} {counted(len(labels), 'row')} {verb}: {_some(labels[:5], len(labels), mask)}"
        for sign, verb, labels in (("-", "removed", old[gone]), ("+", "added", new[~found]))
        if len(labels)
    ]
    if (old_rows[1:] < old_rows[:-1]).any():
        remarks.append("  The rows are in another order.")
    else:
        old_rows = ~gone  # Filtering is quicker than picking.
    return old_rows, everything if found.all() else np.flatnonzero(found), remarks


def _changed_cells(was: Any, now: Any) -> Any:
    is_arrow = isinstance(was.array, pd.arrays.ArrowExtensionArray) and was.dtype == now.dtype
    if is_arrow and was.array.__arrow_array__().equals(now.array.__arrow_array__()):  # Several times quicker.
        return ()
    index = pd.RangeIndex(len(was))
    was, now = (pd.Series(values_of(column), index, column.dtype, copy=False) for column in (was, now))
    try:
        is_nested = isinstance(was.dtype, pd.ArrowDtype) and pa.types.is_nested(was.dtype.pyarrow_dtype)
        differs = _unequal(was, now) if is_nested else (was != now).to_numpy(bool, na_value=True)
    except (TypeError, ValueError, NotImplementedError):  # Other categories, or arrays in the cells.
        differs = _unequal(was, now)
    suspects = np.flatnonzero(differs)
    if len(suspects):
        suspects = suspects[~(was.isna().to_numpy() & now.isna().to_numpy())[suspects]]
    if was.dtype.kind in "iu" and now.dtype.kind == "f":
        # `!=` rounds the old integer just as the conversion did, which would hide a spoilt id.
        large = np.flatnonzero((now.abs() >= 2**53).to_numpy(bool, na_value=False))
        suspects = np.union1d(suspects, large[_unequal(was.iloc[large], now.iloc[large])])
    return suspects


def _unequal(was: Any, now: Any) -> Any:
    pairs = zip(was.astype(object), now.astype(object), strict=True)
    return np.fromiter((not _same(a, b) for a, b in pairs), bool, len(was))


def _same(old: Any, new: Any) -> bool:
    if old is new or (type(old) in (str, int, float) and type(new) in (str, int, float)):
        return old is new or bool(old == new)
    return fingerprint(old) == fingerprint(new)


def _arrays(old: Any, new: Any, mask: Mask) -> Iterator[str]:
    if old.shape != new.shape:
        yield "  The shapes differ, so cells are not compared."
        return
    cells = np.flatnonzero((old != new) & ~((old != old) & (new != new)))
    if len(cells):
        yield f"  {counted(len(cells), 'cell')} changed"
    for at in cells[:_EXAMPLES]:
        place = [int(axis) for axis in np.unravel_index(at, old.shape)]
        yield f"    {place}: {brief(old.flat[at], mask)} → {brief(new.flat[at], mask)}"


def _values(old: Any, new: Any, mask: Mask) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return _entries(old, new, mask)
    if isinstance(old, set | frozenset) and isinstance(new, set | frozenset):
        changes = (("-", old - new), ("+", new - old))
        return [f"{sign} {_some(items, len(items), mask)}" for sign, items in changes if items]
    if isinstance(old, str) and isinstance(new, str):
        if "\n" not in old + new:
            return [f"{sign} {text}" for sign, text in zip("-+", _pair(old, new, mask), strict=True)]
        return _sequences(mask(old).split("\n"), mask(new).split("\n"), lambda line: clip(repr(line), 2000))
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        if len(old) == len(new) and any(isinstance(item, _NESTED) for item in new[:_MOST_LISTED]):
            return _entries(dict(enumerate(old)), dict(enumerate(new)), mask)
        return _sequences(old, new, lambda item: brief(item, mask))
    return [f"- {brief(old, mask)}", f"+ {brief(new, mask)}"]


def _entries(old: dict[Any, Any], new: dict[Any, Any], mask: Mask) -> list[str]:
    keys = [key for key in old | new if not (key in old and key in new and _same(old[key], new[key]))]
    lines: list[str] = []
    for done, key in enumerate(keys):
        if done == _MOST_LISTED or len(lines) > _MOST_NESTED_LINES:
            return [*lines, f"  {len(keys) - done:,} more entries differ: {_some(keys[done:], len(keys) - done, mask)}"]
        label = brief(key, mask, depth=1)
        if key not in old or key not in new:
            sign, side = ("-", old) if key in old else ("+", new)
            lines.append(f"{sign} {label}: {brief(side[key], mask, key)}")
            continue
        was, now = _pair(old[key], new[key], mask, key)
        if isinstance(new[key], _NESTED) and (isinstance(new[key], dict) or MASK not in was + now):
            inner = difference(old[key], new[key], mask).split("\n")
            lines += [f"  {label}:", *(f"{line[0]}  {line[1:]}" for line in inner)]
        else:
            lines += [f"- {label}: {was}", f"+ {label}: {now}"]
    return lines


def _sequences(old: Any, new: Any, show: Any) -> list[str]:
    pairs = enumerate(zip(old, new, strict=False))
    start = next((at for at, (a, b) in pairs if not _same(a, b)), min(len(old), len(new)))
    sides = [side[start : start + _LONGEST_COMPARED] for side in (old, new)]
    before, after = ([fingerprint(item) for item in side] for side in sides)
    matcher = difflib.SequenceMatcher(None, before, after)
    changes = [
        (sign, at)
        for kind, a, b, c, d in matcher.get_opcodes()
        if kind != "equal"
        for sign, places in (("-", range(a, b)), ("+", range(c, d)))
        for at in places
    ]
    lines = [f"{sign} [{start + at}] {show(sides[sign == '+'][at])}" for sign, at in changes[:_MOST_LINES]]
    is_cut = len(changes) > _MOST_LINES or max(len(old), len(new)) > start + _LONGEST_COMPARED
    return lines + ["  Later differences are not shown."] * is_cut
