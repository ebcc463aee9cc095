"""How numpy, pandas, Arrow and polars values are split and joined for `codec`.

A frame crosses column by column, each in its own native form: converting it to Arrow would lose too much.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from datetime import timedelta, tzinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

_MOST_BLOCKS = 100  # pandas warns of a fragmented frame beyond this.
_MASKED: dict[str, Any] = {
    "b": pd.arrays.BooleanArray,
    "f": pd.arrays.FloatingArray,
    "i": pd.arrays.IntegerArray,
    "u": pd.arrays.IntegerArray,
}
_OFFSETS: dict[str, Any] = {name: kind for name, kind in vars(pd.offsets).items() if isinstance(kind, type)}


class CannotCross(Exception):
    """Names the part of a value that is not data."""


class Kind(NamedTuple):
    split: Callable[[Any], Iterable[Any]]
    join: Callable[..., Any]


def kind_of_table(value: Any) -> str | None:
    kind = type(value)
    if kind is np.ndarray:
        return "objects" if value.dtype.kind in "OT" else "ndarray"
    if kind in _EXACT:
        return _EXACT[kind]
    # A subclass from elsewhere, such as a GeoDataFrame, would come back as something else.
    library = kind.__module__.partition(".")[0]
    if library == "polars":
        return f"polars.{kind.__name__}" if kind.__name__ in ("DataFrame", "Series") else None
    if library in ("pytz", "dateutil") and isinstance(value, tzinfo):
        return library
    if library in ("numpy", "pandas", "pyarrow"):
        return next((tag for base, tag in _FAMILIES if isinstance(value, base)), None)
    return None


def values_of(holder: Any) -> Any:
    """The numpy or extension array inside a Series or an Index, without a copy."""
    return holder.to_numpy() if isinstance(holder.dtype, np.dtype) else holder.array


def columns_of(frame: Any) -> list[Any]:
    """As `values_of` each column. The public way makes a Series of each, which takes ten times as long."""
    return [np.asarray(each) if isinstance(each.dtype, np.dtype) else each for each in frame._iter_column_arrays()]


def bytes_in(frame: Any) -> int:
    """Numbers are counted apart, as pandas would make a Series of each column."""
    columns = columns_of(frame)
    others = frame.iloc[:, [at for at, column in enumerate(columns) if not _is_numbers(column)]]
    return int(sum(column.nbytes for column in columns if _is_numbers(column)) + others.memory_usage(deep=True).sum())


def _split_array(array: Any) -> tuple[Any, ...]:
    if array.dtype.hasobject:
        raise CannotCross("a structured array with objects in it")
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data if array.nbytes else b""
    return np.lib.format.dtype_to_descr(array.dtype), array.shape, memoryview(data)


def _join_array(description: Any, shape: tuple[int, ...], data: Any) -> Any:
    dtype = np.lib.format.descr_to_dtype(description)
    return np.frombuffer(data, dtype).reshape(shape) if dtype.itemsize else np.zeros(shape, dtype)


def _split_objects(array: Any) -> tuple[Any, ...]:
    cells, codes = array.ravel().tolist(), None
    if len(cells) > 1000 and set(map(type, cells)) <= {str, type(None)}:
        # Repeated strings cross once, and share their memory afterwards as they did before.
        numbers = {cell: number for number, cell in enumerate(dict.fromkeys(cells))}
        cells, codes = list(numbers), np.fromiter(map(numbers.__getitem__, cells), np.uint32, len(cells))
    return cells, codes, array.shape, array.dtype.kind == "T"


def _join_objects(cells: list[Any], codes: Any, shape: tuple[int, ...], is_text: bool) -> Any:
    array = np.fromiter(cells, object, len(cells))
    array = (array if codes is None else array[codes]).reshape(shape)
    return array.astype("T") if is_text else array


def _split_table(table: Any) -> list[memoryview]:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write(table)
    return [memoryview(sink.getvalue())]


def _join_table(data: Any) -> Any:
    table = pa.ipc.open_stream(pa.py_buffer(data)).read_all()
    table.validate(full=True)
    return table


def _join_batch(data: Any) -> Any:
    batch = pa.ipc.open_stream(pa.py_buffer(data)).read_next_batch()
    batch.validate(full=True)
    return batch


def _split_polars(frame: Any) -> list[memoryview]:
    if sys.modules["polars"].Object in frame.dtypes:
        raise CannotCross("a polars column of objects")
    return [frame.write_ipc_stream(None).getbuffer()]


def _join_polars(data: Any) -> Any:
    import polars

    return polars.read_ipc_stream(bytes(data))


def _split_offset(offset: Any) -> tuple[Any, ...]:
    options = {name: value for name, value in offset.kwds.items() if name != "calendar"}
    return type(offset).__name__, offset.n, offset.normalize, options


def _split_strings(array: Any) -> tuple[Any, ...]:
    dtype = array.dtype
    cells = np.asarray(array, object) if dtype.storage == "python" else array.__arrow_array__()
    return cells, dtype.storage, dtype.na_value is pd.NA


def _join_strings(cells: Any, storage: Any, has_na: bool) -> Any:
    is_implied = has_na or storage == "pyarrow_numpy"  # pandas 2.2 tells the missing value by the storage.
    dtype = pd.StringDtype(storage) if is_implied else pd.StringDtype(storage, np.nan)
    return pd.array(cells, dtype) if storage == "python" else dtype.__from_arrow__(cells)  # type: ignore[attr-defined]


def _split_nullable(array: Any) -> tuple[Any, ...]:
    return array.to_numpy(array.dtype.numpy_dtype, na_value=array.dtype.type(0)), array.isna()


def _join_datetimes(instants: Any, zone: Any) -> Any:
    array = pd.DatetimeIndex(instants, copy=False).array
    return array if zone is None else array.tz_localize("UTC").tz_convert(zone)


def _join_timestamp(instant: Any, zone: Any) -> Any:
    in_utc: Any = pd.Timestamp(instant, tz="UTC")
    return in_utc.tz_convert(zone)


def _split_index(index: Any) -> tuple[Any, ...]:
    has_step = isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex)
    return values_of(index), index.name, index.freq if has_step else None


def _join_index(values: Any, name: Any, step: Any) -> Any:
    index = pd.Index(values, dtype=values.dtype, name=name, copy=False, tupleize_cols=False)
    return index if step is None else type(index)(index, freq=step)


def _extras(table: Any) -> tuple[Any, ...]:
    return table.attrs, table.flags.allows_duplicate_labels


def _with_extras(table: Any, attrs: Any, allows_duplicate_labels: bool) -> Any:
    table.attrs, table.flags.allows_duplicate_labels = attrs, allows_duplicate_labels
    return table


def _join_series(values: Any, index: Any, name: Any, *extras: Any) -> Any:
    return _with_extras(pd.Series(values, index, values.dtype, name, copy=False), *extras)


def _split_frame(frame: Any) -> tuple[Any, ...]:
    return columns_of(frame), frame.index, frame.columns, *_extras(frame)


def _join_frame(arrays: list[Any], index: Any, columns: Any, *extras: Any) -> Any:
    rows = pd.RangeIndex(len(index))
    # A Series stops pandas from guessing another type, which it never does for numbers.
    parts = (each if _is_numbers(each) else pd.Series(each, rows, each.dtype, copy=False) for each in arrays)
    frame = pd.DataFrame(dict(enumerate(parts)), rows, copy=len(arrays) >= _MOST_BLOCKS)
    frame.index, frame.columns = index, columns
    return _with_extras(frame, *extras)


def _is_numbers(column: Any) -> bool:
    return type(column) is np.ndarray and column.dtype.kind in "biuf"


def _split_pytz(zone: Any) -> tuple[Any, ...]:
    """A datetime's zone also holds its offset: by name alone it would get the local mean time of the 1800s."""
    return zone.zone, *zone.__reduce__()[1][bool(zone.zone) :]


def _join_pytz(name: str | None, *offset: Any) -> Any:
    import pytz  # type: ignore[import-untyped, import-not-found, unused-ignore]

    return pytz.tzinfo.unpickler(name, *offset) if name else pytz.FixedOffset(*offset)


def _split_dateutil(zone: Any) -> tuple[Any, ...]:
    kind = type(zone).__name__
    if kind in ("tzutc", "tzlocal"):
        return (kind,)
    if kind == "tzoffset":
        return kind, zone.tzname(None), zone.utcoffset(None)
    if kind == "tzfile" and "zoneinfo/" in zone._filename:
        return kind, zone._filename.rpartition("zoneinfo/")[2]
    raise CannotCross(f"a {kind} time zone")


def _join_dateutil(kind: str, name: Any = None, offset: timedelta | None = None) -> Any:
    from dateutil import tz  # type: ignore[import-untyped, unused-ignore]

    if kind == "tzfile":
        return tz.gettz(name)
    return tz.tzoffset(name, offset) if kind == "tzoffset" else {"tzutc": tz.tzutc, "tzlocal": tz.tzlocal}[kind]()


def _split_dtype(dtype: Any) -> list[Any]:
    return [np.empty(0, dtype) if isinstance(dtype, np.dtype) else pd.array([], dtype)]


TABLE_KINDS = {
    "ndarray": Kind(_split_array, _join_array),
    "objects": Kind(_split_objects, _join_objects),
    "scalar": Kind(lambda v: [np.asarray(v)], lambda array: array[()]),
    "masked": Kind(
        lambda v: (v.data, v.mask, v.fill_value),
        lambda data, mask, fill: np.ma.MaskedArray(data, mask, fill_value=fill),
    ),
    "arrow.Table": Kind(_split_table, _join_table),
    "arrow.RecordBatch": Kind(_split_table, _join_batch),
    "arrow.ChunkedArray": Kind(lambda v: [pa.table({"": v})], lambda table: table.column(0)),
    "arrow.Array": Kind(lambda v: [pa.record_batch({"": v})], lambda batch: batch.column(0)),
    "polars.DataFrame": Kind(_split_polars, _join_polars),
    "polars.Series": Kind(lambda v: [v.to_frame()], lambda frame: frame.to_series()),
    "pytz": Kind(_split_pytz, _join_pytz),
    "dateutil": Kind(_split_dateutil, _join_dateutil),
    "dtype": Kind(_split_dtype, lambda empty: empty.dtype),
    "NA": Kind(lambda v: (), lambda: pd.NA),
    "NaT": Kind(lambda v: (), lambda: pd.NaT),
    "Timestamp": Kind(lambda v: (v.asm8, v.tz), _join_timestamp),
    "Timedelta": Kind(lambda v: [v.asm8], pd.Timedelta),
    "Period": Kind(lambda v: (v.ordinal, v.freq), lambda at, step: pd.Period(ordinal=at, freq=step)),
    "Interval": Kind(lambda v: (v.left, v.right, v.closed), pd.Interval),
    "offset": Kind(_split_offset, lambda name, n, normalize, rest: _OFFSETS[name](n, normalize, **rest)),
    "Categorical": Kind(
        lambda v: (v.codes, v.categories, v.ordered),
        lambda codes, categories, ordered: pd.Categorical.from_codes(codes, categories, ordered),
    ),
    "nullable": Kind(_split_nullable, lambda data, mask: _MASKED[data.dtype.kind](data, mask)),
    "strings": Kind(_split_strings, _join_strings),
    "arrow-backed": Kind(lambda v: [v.__arrow_array__()], pd.arrays.ArrowExtensionArray),
    "datetimes": Kind(lambda v: (v.asi8.view(f"M8[{v.unit}]"), v.tz), _join_datetimes),
    "timedeltas": Kind(lambda v: [v.to_numpy()], pd.array),
    "numpy-backed": Kind(lambda v: [np.asarray(v)], pd.arrays.NumpyExtensionArray),
    "periods": Kind(lambda v: (v.asi8, v.freq), lambda at, step: pd.arrays.PeriodArray(at, dtype=pd.PeriodDtype(step))),
    "intervals": Kind(lambda v: (v.left, v.right, v.closed), pd.arrays.IntervalArray.from_arrays),
    "sparse": Kind(
        lambda v: (np.asarray(v, v.dtype.subtype), v.fill_value, v.kind),
        lambda dense, fill, kind: pd.arrays.SparseArray(dense, fill_value=fill, kind=kind, dtype=dense.dtype),
    ),
    "RangeIndex": Kind(
        lambda v: (v.start, v.stop, v.step, v.name),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "MultiIndex": Kind(
        lambda v: (list(v.levels), list(v.codes), list(v.names)),
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "Index": Kind(_split_index, _join_index),
    "Series": Kind(lambda v: (values_of(v), v.index, v.name, *_extras(v)), _join_series),
    "DataFrame": Kind(_split_frame, _join_frame),
}
_EXACT: dict[type, str] = {
    **{kind: kind.__name__ for kind in (pd.DataFrame, pd.Series, pd.RangeIndex, pd.MultiIndex, pd.Categorical)},
    **{kind: kind.__name__ for kind in (pd.Timestamp, pd.Timedelta, pd.Period, pd.Interval)},
    **{kind: f"arrow.{kind.__name__}" for kind in (pa.Table, pa.RecordBatch, pa.ChunkedArray)},
    **dict.fromkeys(_MASKED.values(), "nullable"),
    type(pd.NA): "NA",
    type(pd.NaT): "NaT",
    np.ma.MaskedArray: "masked",
    pd.arrays.ArrowExtensionArray: "arrow-backed",
    pd.arrays.DatetimeArray: "datetimes",
    pd.arrays.TimedeltaArray: "timedeltas",
    pd.arrays.NumpyExtensionArray: "numpy-backed",
    pd.arrays.PeriodArray: "periods",
    pd.arrays.IntervalArray: "intervals",
    pd.arrays.SparseArray: "sparse",
}
_FAMILIES: list[tuple[Any, str]] = [
    (np.generic, "scalar"),
    ((np.dtype, pd.api.extensions.ExtensionDtype), "dtype"),
    (pd.Index, "Index"),
    (pd.offsets.BaseOffset, "offset"),
    ((pd.arrays.StringArray, pd.arrays.ArrowStringArray), "strings"),
    (pa.Array, "arrow.Array"),
]
