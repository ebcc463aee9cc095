"""Values as tagged JSON and raw buffers: the only form in which anything comes back from an agent's process.

Each kind of value is a pair of functions: one splits it into simpler values, one joins those again. Only the
joining functions run in the kernel, and none of them can be steered into calling anything else.
"""

from __future__ import annotations

import datetime as dt
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from hive_nb.workspace.table_codec import TABLE_KINDS, CannotCross, Kind, kind_of_table

_MOST_NESTING = 100
_AS_JSON = frozenset({type(None), bool, float, str})
_FACTORIES: dict[str | None, Any] = {
    None: None,
    **{kind.__name__: kind for kind in (int, float, str, list, dict, set, Counter)},
}


def encode(value: Any, buffers: list[Any], depth: int = 0) -> Any:
    """The JSON form of a value, whose large parts are appended to `buffers`. Raises `CannotCross`."""
    kind = type(value)
    if kind in _AS_JSON or (kind is int and value.bit_length() <= 64):
        return value
    if depth > _MOST_NESTING:
        raise CannotCross(f"values that contain themselves or nest over {_MOST_NESTING} deep")
    if kind is memoryview:
        buffers.append(value)
        return ["buffer", len(buffers) - 1]
    if kind is list and _AS_JSON.issuperset(map(type, value)):
        return ["plain", value]
    tag = _TAGS.get(kind) or kind_of_table(value)
    if tag is None:
        raise CannotCross(f"a {kind.__name__} object")
    return [tag, *[encode(part, buffers, depth + 1) for part in _KINDS[tag].split(value)]]


def decode(tree: Any, buffers: list[Any]) -> Any:
    if type(tree) is not list:
        return tree
    tag, *parts = tree
    if tag == "buffer":
        return buffers[parts[0]]
    if tag == "plain":
        return parts[0]
    return _KINDS[tag].join(*[decode(part, buffers) for part in parts])


def _items(mapping: Any) -> Any:
    return chain.from_iterable(mapping.items())


def _dict(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


def _fields(*names: str) -> Callable[[Any], list[Any]]:
    return lambda value: [getattr(value, name) for name in names]


def _split_defaultdict(value: defaultdict[Any, Any]) -> tuple[Any, ...]:
    if value.default_factory not in _FACTORIES.values():
        raise CannotCross("a defaultdict with a function of its own")
    return getattr(value.default_factory, "__name__", None), dict(value)


_DATE, _TIME = ("year", "month", "day"), ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
_PLAIN_KINDS: dict[type, Kind] = {
    int: Kind(lambda v: [hex(v)], lambda text: int(text, 16)),
    complex: Kind(_fields("real", "imag"), complex),
    bytes: Kind(lambda v: [memoryview(v)], lambda data: bytes(memoryview(data))),
    bytearray: Kind(lambda v: [memoryview(v)], lambda data: bytearray(memoryview(data))),
    list: Kind(iter, lambda *items: list(items)),
    tuple: Kind(iter, lambda *items: items),
    set: Kind(iter, lambda *items: set(items)),
    frozenset: Kind(iter, lambda *items: frozenset(items)),
    deque: Kind(lambda v: (list(v), v.maxlen), deque),
    range: Kind(_fields("start", "stop", "step"), range),
    dict: Kind(_items, _dict),
    OrderedDict: Kind(_items, lambda *items: OrderedDict(_dict(*items))),
    Counter: Kind(_items, lambda *items: Counter(_dict(*items))),
    defaultdict: Kind(_split_defaultdict, lambda factory, items: defaultdict(_FACTORIES[factory], items)),
    Decimal: Kind(lambda v: [str(v)], Decimal),
    Fraction: Kind(_fields("numerator", "denominator"), Fraction),
    UUID: Kind(_fields("hex"), UUID),
    type(Path()): Kind(lambda v: [str(v)], Path),
    PurePosixPath: Kind(lambda v: [str(v)], PurePosixPath),
    dt.date: Kind(_fields(*_DATE), dt.date),
    dt.time: Kind(_fields(*_TIME), lambda *parts: dt.time(*parts[:-1], fold=parts[-1])),
    dt.datetime: Kind(_fields(*_DATE, *_TIME), lambda *parts: dt.datetime(*parts[:-1], fold=parts[-1])),
    dt.timedelta: Kind(_fields("days", "seconds", "microseconds"), dt.timedelta),
    dt.timezone: Kind(lambda v: v.__getinitargs__(), dt.timezone),
    ZoneInfo: Kind(_fields("key"), ZoneInfo),
}
_TAGS = {kind: kind.__name__ for kind in _PLAIN_KINDS}
_KINDS = {_TAGS[kind]: functions for kind, functions in _PLAIN_KINDS.items()} | TABLE_KINDS
