"""What replacing a variable would change, in the form of a diff that a person can approve."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hive_nb.text import counted, one_line
from hive_nb.workspace.describe import Mask, brief, outline
from hive_nb.workspace.fingerprint import fingerprint

_EXAMPLES, _MOST_LISTED, _MOST_LINES = 3, 20, 40
_LONGEST_COMPARED = 2000
"""Lines or items. difflib is quadratic."""


def difference(old: Any, new: Any, mask: Mask) -> str:
    before, after = outline(old), outline(new)
    lines = [f"  {before}"] if before == after else [f"- {before}", f"+ {after}"]
    try:
        old_frame, new_frame = _as_frame(old), _as_frame(new)
        if old_frame is not None and new_frame is not None:
            positional = not isinstance(old, pd.DataFrame | pd.Series)
            details = list(_frames(old_frame, new_frame, mask, positional=positional))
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
    if list(old.index.names) != list(new.index.names):
        yield f"  index: {brief(list(old.index.names), mask)} → {brief(list(new.index.names), mask)}"

    old_rows, new_rows, remarks = _match_rows(old.index, new.index, mask, positional=positional)
    yield from remarks
    changed = 0
    for key in shared:
        was, now = old.iloc[:, before[key]], new.iloc[:, after[key]]
        label = new.columns[after[key]]
        lines = [f"type {was.dtype} → {now.dtype}"] if str(was.dtype) != str(now.dtype) else []
        examples: list[str] = []
        if old_rows is not None:
            was, now = was.iloc[old_rows], now.iloc[new_rows]
            if len(cells := _changed_cells(was, now)):
                lines.append(f"{counted(len(cells), 'cell')} changed")
            for at in cells[:_EXAMPLES]:
                row = brief(now.index[at], mask, now.index.name, 1)
                values = [brief(column.iloc[at], mask, label, 1) for column in (was, now)]
                examples.append(f"    row {row}: {values[0]} → {values[1]}")
        changed += bool(lines)
        if lines and changed <= _MOST_LISTED:
            yield from (f"  column {brief(label, mask, depth=1)}: {', '.join(lines)}", *examples)
    if changed > _MOST_LISTED:
        yield f"  {counted(changed - _MOST_LISTED, 'more column')} changed."


def _match_rows(old: Any, new: Any, mask: Mask, *, positional: bool) -> tuple[Any, Any, list[str]]:
    """Which rows of each correspond, or None if that cannot be told."""
    everything = slice(None)
    if old.equals(new):
        return everything, everything, []
    renumbered = positional or (isinstance(new, pd.RangeIndex) and new.equals(pd.RangeIndex(len(new))))
    if renumbered or list(old.names) != list(new.names) or not (old.is_unique and new.is_unique):
        if len(old) == len(new):
            return everything, everything, ["  The index differs, so rows are compared by position."]
        change = f"{'- ' if len(new) < len(old) else '+ '}{counted(abs(len(new) - len(old)), 'row')}"
        change += " fewer" if len(new) < len(old) else " more"
        return (
            None,
            None,
            [change, "  The index does not say which rows are which, so cells are not compared."],
        )
    places = old.get_indexer(new)
    found = places >= 0
    old_rows = places[found]
    gone = np.ones(len(old), bool)
    gone[old_rows] = False
    remarks = [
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
    was, now = was.reset_index(drop=True), now.reset_index(drop=True)
    try:
        differs = (was != now).to_numpy(bool, na_value=True)
    except (TypeError, ValueError, NotImplementedError):  # Other categories, or arrays in the cells.
        pairs = zip(was.astype(object), now.astype(object), strict=True)
        differs = np.fromiter((not _same(a, b) for a, b in pairs), bool, len(was))
    suspects = np.flatnonzero(differs)
    if len(suspects):
        suspects = suspects[~(was.isna().to_numpy() & now.isna().to_numpy())[suspects]]
    return suspects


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
    def entry(sign: str, key: Any, value: Any) -> str:
        return f"{sign} {brief(key, mask, depth=1)}: {brief(value, mask, key)}"

    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if not (key in old and key in new and _same(old[key], new[key]))]
        sides = (("-", old), ("+", new))
        lines = [entry(sign, key, side[key]) for key in keys[:_MOST_LISTED] for sign, side in sides if key in side]
        return lines + [f"  {len(keys) - _MOST_LISTED:,} more entries differ."] * (len(keys) > _MOST_LISTED)
    if isinstance(old, set | frozenset) and isinstance(new, set | frozenset):
        changes = (("-", old - new), ("+", new - old))
        return [f"{sign} {_some(items, len(items), mask)}" for sign, items in changes if items]
    if isinstance(old, str) and isinstance(new, str):
        return _sequences(mask(old).splitlines(), mask(new).splitlines(), one_line)
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return _sequences(old, new, lambda item: brief(item, mask))
    return [f"- {brief(old, mask)}", f"+ {brief(new, mask)}"]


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
