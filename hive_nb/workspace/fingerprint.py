"""A hash of a value's content: the same for a copy and after a restart, and different if one cell changed."""

from __future__ import annotations

import contextlib
import functools
import pickle
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

import xxhash

_PIECE = 1 << 22
CACHED_FUNCTION: Any = type(functools.cache(len))


def fingerprint(value: Any) -> str | None:
    """None for what cannot be read through, such as a connection."""
    # Without pickle's memo, equal parts hash alike whether or not they are one object. Cycles need the memo.
    for memo in (False, True):
        try:
            return _digest(value, memo=memo)
        except (ValueError, RecursionError):
            continue
        except Exception:  # noqa: BLE001 (any class's own __reduce__ may raise anything)
            break
    return None


def _digest(value: Any, *, memo: bool) -> str:
    if type(value) in (set, frozenset):  # Their order differs from one process to the next.
        value = (type(value), sorted(map(repr, value)))
    hasher = _Hasher()
    pickler = _Canonical(hasher, protocol=5)
    pickler.fast = not memo
    pickler.dump(value)
    return hasher.state.hexdigest()


class _Hasher:
    def __init__(self) -> None:
        self.state = xxhash.xxh3_128()

    def write(self, data: Any) -> None:
        self.state.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _Canonical(pickle.Pickler):
    """Writes what a value holds, not how it is laid out in memory. Nothing ever loads this pickle."""

    def reducer_override(self, value: Any) -> Any:
        parts = _parts(value)
        return NotImplemented if parts is None else (tuple, (type(value).__name__, *parts))


def _parts(value: Any) -> tuple[Any, ...] | None:
    kind = type(value)
    if kind is getattr(sys.modules.get("numpy"), "ndarray", None):  # First, since a wide frame has thousands.
        return _array(value)
    if kind is CodeType:  # Its file name holds the kernel's process id.
        constants = [sorted(map(repr, c)) if type(c) is frozenset else c for c in value.co_consts]
        return value.co_code, constants, value.co_names, value.co_varnames
    if kind is CACHED_FUNCTION:
        return (value.__wrapped__,)
    if kind is FunctionType and not _is_importable(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        held = [cell.__name__ if isinstance(cell, type | FunctionType) else cell for cell in cells]
        return value.__code__, value.__defaults__, value.__kwdefaults__, held
    if issubclass(kind, type) and not _is_importable(value) and value.__module__ != "builtins":
        members = {name: getattr(member, "__func__", member) for name, member in vars(value).items()}
        plain = (FunctionType, str, int, float, tuple, list)
        return value.__qualname__, {name: m for name, m in members.items() if type(m) in plain}
    if issubclass(kind, ModuleType):
        return (value.__name__,)
    library = kind.__module__.partition(".")[0]
    if library == "numpy" and isinstance(value, sys.modules["numpy"].ndarray):
        return _array(value) if kind.__name__ == "memmap" else None
    if library == "pandas":
        return _pandas(value)
    if library == "polars" and kind.__name__ in ("DataFrame", "Series"):
        return _polars(value.to_frame() if kind.__name__ == "Series" else value, sys.modules["polars"])
    if library == "pyarrow":
        return _arrow(value, sys.modules["pyarrow"])
    return None


def _is_importable(value: Any) -> bool:
    found = getattr(sys.modules.get(value.__module__), value.__qualname__, None)
    return found is value and value.__module__ != "__main__"


def _array(array: Any) -> tuple[Any, ...]:
    dtype = array.dtype
    if dtype.hasobject or not array.nbytes:
        return str(dtype), array.shape, array.tolist()
    is_one_piece = dtype.kind in "biuf" and array.nbytes <= _PIECE and array.flags.c_contiguous
    digest = xxhash.xxh3_128_digest(array) if is_one_piece else _digest_in_pieces(array)
    return _name(dtype) if dtype.isbuiltin else str(dtype), array.shape, digest


def _digest_in_pieces(array: Any) -> bytes:
    np, state = sys.modules["numpy"], xxhash.xxh3_128()
    rows = np.atleast_1d(array)
    step = max(1, _PIECE * len(rows) // rows.nbytes)
    for start in range(0, len(rows), step):
        state.update(np.ascontiguousarray(rows[start : start + step]).reshape(-1).view(np.uint8))
    return state.digest()


@functools.cache
def _name(dtype: Any) -> str:
    """numpy takes longer to spell it than a short column takes to hash."""
    return str(dtype)


def _pandas(value: Any) -> tuple[Any, ...] | None:
    from hive_nb.workspace.table_codec import TABLE_KINDS, kind_of_table

    # The parts that suffice to rebuild a value exactly are just what its fingerprint must cover.
    tag = kind_of_table(value)
    return None if tag is None else tuple(TABLE_KINDS[tag].split(value))


def _polars(frame: Any, pl: Any) -> tuple[Any, ...] | None:
    """Its pickle shows its chunks and what it knows of its order, which merely using it can change."""
    with contextlib.suppress(Exception):  # Arrow lacks some of its types, such as Int128.
        if pl.Object not in frame.dtypes:
            return str(frame.schema), frame.clone().to_arrow()
    return None


def _arrow(value: Any, pa: Any) -> tuple[Any, ...] | None:
    if isinstance(value, pa.Table | pa.RecordBatch):
        return value.schema.serialize().to_pybytes(), value.num_rows, value.columns
    if not isinstance(value, pa.Array | pa.ChunkedArray):
        return None
    chunks = value.chunks if isinstance(value, pa.ChunkedArray) else [value]
    if value.type not in (pa.string(), pa.large_string()):
        whole = chunks[0] if len(chunks) == 1 else value.combine_chunks()
        if pa.types.is_dictionary(whole.type):
            return str(whole.type), whole.indices, whole.dictionary
        return str(whole.type), xxhash.xxh3_128_digest(pa.record_batch({"": whole}).serialize())
    import numpy as np

    width = np.int32 if value.type == pa.string() else np.int64
    lengths, text, missing = xxhash.xxh3_128(), xxhash.xxh3_128(), xxhash.xxh3_128()
    for chunk in filter(len, chunks):
        _, offsets, data = chunk.buffers()
        ends = np.frombuffer(offsets, width)[chunk.offset : chunk.offset + len(chunk) + 1]
        for start in range(0, len(chunk), 1 << 16):
            lengths.update(np.diff(ends[start : start + (1 << 16) + 1]).data)
        text.update(memoryview(data or b"")[ends[0] : ends[-1]])
        if value.null_count:
            missing.update(chunk.is_null().to_numpy(zero_copy_only=False).view(np.uint8))
    return str(value.type), lengths.digest(), text.digest(), missing.digest()
