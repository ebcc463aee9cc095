"""What can be mapped over, and each item as the text that its worker is given."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hive_nb.errors import HiveError, file_errors
from hive_nb.redaction import MASK, is_secret
from hive_nb.threads import in_thread
from hive_nb.workspace.confinement import is_secret_file

MOST_ITEMS = 5_000_000
LONGEST_ITEM = 400_000
_TOO_LONG = f"The item is over {LONGEST_ITEM:,} characters. Shorten it, or for a file give a --role."


class Items:
    def __init__(self, source: Any, cwd: Path, client: Any = None) -> None:
        self._cwd, self._client = cwd, client
        self._partitions: list[Any] = []
        self._table = _as_table(source, cwd) if not hasattr(source, "to_delayed") else None
        if self._table is None:
            # Computed once: a shuffled frame can come out in another order each time.
            source = client.persist(source) if client else source.persist()
            self._partitions = source.to_delayed()
            self.index: pd.Index[Any] = self._computed(source.index)
        else:
            self.index = self._table.index
        if len(self.index) > MOST_ITEMS:
            raise HiveError(f"There are {len(self.index):,} items, and the limit is {MOST_ITEMS:,}. Map them in parts.")
        # Most, not all, so that one missing file is an error in its row and not a reason to read names as text.
        sample = self._table.iloc[:100].tolist() if isinstance(self._table, pd.Series) else []
        self._names_files = 2 * sum(isinstance(v, str) and os.path.isfile(cwd / v) for v in sample) > len(sample)  # noqa: PTH113 (Path.is_file raises on a long text)

    async def values(self) -> AsyncIterator[Any]:
        """A Dask frame is fetched one partition at a time."""
        if self._table is not None:
            for value in _values(self._table):
                yield value
        for partition in self._partitions:
            for value in _values(await in_thread(self._computed, partition)):
                yield value

    def text(self, value: Any, *, has_tools: bool) -> str:
        """Raises HiveError for an item that cannot be given to a worker."""
        if isinstance(value, os.PathLike) or (self._names_files and isinstance(value, str)):
            text = self._file(os.fspath(value), has_tools=has_tools)
        elif isinstance(value, str):
            text = value
        elif (plain := _plain(value)) is None:
            raise HiveError("The item is missing, so it was not asked.")
        else:
            text = json.dumps(plain, ensure_ascii=False)
        if len(text) > LONGEST_ITEM:
            raise HiveError(_TOO_LONG)
        return text

    def _file(self, name: str, *, has_tools: bool) -> str:
        path = self._cwd / name
        if not os.path.isfile(path):  # noqa: PTH113
            raise HiveError(f"There is no file {name!r}.")
        if is_secret_file(path) or is_secret_file(path.resolve()):
            raise HiveError(f"{name} holds keys, so it was not read.")
        if has_tools:
            return f"The file `{name}`"
        try:
            with file_errors("read", name), path.open(encoding="utf-8-sig") as file:
                return f"The file {name}:\n{file.read(LONGEST_ITEM)}"
        except UnicodeError:
            raise HiveError(
                f"{name} is not UTF-8 text. With --role explore, its worker can open it with code."
            ) from None

    def _computed(self, lazy: Any) -> Any:
        return self._client.compute(lazy).result() if self._client else lazy.compute()


def _as_table(source: Any, cwd: Path) -> pd.DataFrame | pd.Series[Any]:
    """A snapshot, so that what the user does during a background run changes nothing."""
    if isinstance(source, str | os.PathLike):
        pattern = os.fspath(source)
        pattern = f"{glob.escape(pattern)}/*" if os.path.isdir(cwd / pattern) else pattern  # noqa: PTH112
        names = sorted(name for name in glob.glob(pattern, root_dir=cwd, recursive=True) if (cwd / name).is_file())  # noqa: PTH207 (it takes absolute patterns too)
        if not names:
            raise HiveError(
                f"No file matches {os.fspath(source)[:100]!r}. Give a frame, a list, a folder or a pattern."
            )
        return pd.Series([Path(name) for name in names], index=names)
    if hasattr(source, "to_pandas"):
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame) and not source.columns.map(str).is_unique:
        raise HiveError("The frame has two columns of one name. Rename one, so that a worker can tell them apart.")
    if isinstance(source, pd.DataFrame | pd.Series):
        return source.copy(deep=False)
    if isinstance(source, Mapping):
        return pd.Series(list(source.values()), index=list(source), dtype=object)
    if isinstance(source, Iterable) and not isinstance(source, bytes):
        return pd.Series([value for value, _ in zip(source, range(MOST_ITEMS + 1), strict=False)], dtype=object)
    raise HiveError(f"Cannot map over {type(source).__name__}. Give a DataFrame, a Series, a list or file paths.")


def _values(table: pd.DataFrame | pd.Series[Any]) -> Iterator[Any]:
    if isinstance(table, pd.Series):
        return (value for value in table.array)
    labels = [str(label) for label in table.columns]
    columns = (column.array for _, column in table.items())
    return (dict(zip(labels, cells, strict=True)) for _, *cells in zip(table.index, *columns, strict=True))


def _plain(value: Any, name: str = "") -> Any:
    """The whole value in JSON's own types. `str` would cut a frame or an array short without a word."""
    if isinstance(value, pd.DataFrame | pd.Series | np.ndarray) and value.size > LONGEST_ITEM:
        raise HiveError(_TOO_LONG)
    if isinstance(value, pd.DataFrame):
        return [_plain(row) for row in _values(value.reset_index() if any(value.index.names) else value)]
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(inner, str(key)) for key, inner in value.items()}
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple | pd.Index) or (isinstance(value, np.ndarray) and value.ndim):
        return [_plain(inner) for inner in value]
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, np.floating):
        return float(str(value))  # As it is written: float32's 0.1 is not 0.10000000149.
    if isinstance(value, np.integer | np.bool_) and not isinstance(value, np.timedelta64):
        return value.item()
    if isinstance(value, str):
        return MASK if name and is_secret(name, value) else value
    if isinstance(value, int | float):
        return value
    if hasattr(value, "to_pandas"):
        return _plain(value.to_pandas())
    # The default repr is an address, which says nothing and differs in every kernel.
    return (
        _plain(getattr(value, "__dict__", type(value).__name__)) if str(value) == object.__repr__(value) else str(value)
    )
