"""Values go to an agent's process and come back through `keep` exactly as they were."""

import datetime as dt
import pickle
from collections import Counter, defaultdict
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from hive_nb.workspace.difference import difference
from hive_nb.workspace.fingerprint import fingerprint
from tests.support.scripted import python

CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | st.dates() | st.binary(max_size=3)
    | st.floats(allow_nan=False) | st.decimals(allow_nan=False) | st.datetimes() | st.just(pd.NA),
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(st.integers(), inner, max_size=2),
    max_leaves=3,
)  # fmt: skip


# pandas 2 cannot itself build a range in a zone of today's dateutil.
TOKYO = "Asia/Tokyo" if pd.__version__ < "3" else "dateutil/Asia/Tokyo"


def times(n, **options):
    return pd.date_range("2024-03-30", periods=n, **options)


def with_gaps(values):
    return [None if at % 3 == 1 else value for at, value in enumerate(values)]


MAKERS = [
    *[lambda v, t=t: np.array(v, t) for t in ("int8", "uint64", "float32", "complex128", "bool", "m8[s]")],
    *[lambda v, t=t: pd.array(with_gaps(v), t) for t in ("Int32", "Float64", "int64[pyarrow]", "Sparse[float]")],
    *[
        lambda v, t=t: pd.Series(with_gaps(map(str, v)), dtype=t)
        for t in (object, "str", "string[python]", "string[pyarrow]", "category", pd.ArrowDtype(pa.string()))
    ],
    lambda v: pd.array(with_gaps(map(bool, v)), "boolean"),
    lambda v: pd.array([[x] for x in v], pd.ArrowDtype(pa.list_(pa.int8()))),
    lambda v: pd.cut(np.array(v, float), [0, 3, 6.5]),
    lambda v: pd.IntervalIndex.from_breaks(times(len(v) + 1, tz="UTC")),
    lambda v: pd.to_datetime(with_gaps(v), unit="s"),
    lambda v: times(len(v), freq="12h", tz="Europe/Oslo"),
    lambda v: times(len(v), freq="W-TUE", tz=dt.timezone(dt.timedelta(hours=2)), unit="s"),
    lambda v: times(len(v), freq=pd.offsets.CustomBusinessDay(holidays=["2024-04-02"])),
    lambda v: times(len(v), freq=pd.DateOffset(months=2), tz=TOKYO),
    lambda v: pd.period_range("2024", periods=len(v), freq="Q-MAR"),
    lambda v: pd.timedelta_range(0, periods=len(v), freq="2min"),
    lambda v: pd.RangeIndex(5, 5 + 2 * len(v), 2),
]


@st.composite
def frames(draw):
    def values(n):
        return draw(st.sampled_from(MAKERS))(draw(st.lists(st.integers(0, 9), min_size=n, max_size=n)))

    def axis(n):
        name = draw(st.sampled_from([None, "name", 3, ("a", 1)]))
        match draw(st.integers(0, 2)):
            case 0:
                return pd.Index([draw(st.sampled_from(["a", 1, None, 2.5])) for _ in range(n)], object, name=name)
            case 1:
                return pd.MultiIndex.from_arrays([times(n, tz="UTC"), ["x"] * n], names=[name, "second"])
        made = values(n)
        index = pd.RangeIndex(n) if "list" in str(made.dtype) else pd.Index(made, made.dtype)
        index.name = name
        return index

    rows, width = draw(st.integers(0, 5)), draw(st.integers(0, 4))
    columns = [
        pd.Series(values(rows))
        if draw(st.integers(0, 3))
        else pd.Series([draw(CELLS) for _ in range(rows)], dtype=object)
        for _ in range(width)
    ]
    frame = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(rows))
    frame.index, frame.columns = axis(rows), axis(width)
    frame.attrs = draw(st.dictionaries(st.text(max_size=2), CELLS, max_size=1))
    return frame


def there_and_back(run, value):
    ran = run(python("back = sent", keep=["back"]), variables={"sent": value})
    assert "back" in ran.result.variables, ran.said
    return ran.result.variables["back"]


@settings(max_examples=15, phases=[Phase.generate])
@given(st.lists(frames(), min_size=12, max_size=12))
def test_frames_and_series_cross_exactly(run, sent):
    back, series = there_and_back(run, (sent, [frame.iloc[:, 0] for frame in sent if frame.shape[1]]))
    for before, after in zip(sent, back, strict=True):
        pd.testing.assert_frame_equal(before, after, check_exact=True, check_index_type=True, check_column_type=True)
        assert repr(before.attrs) == repr(after.attrs)
        assert [repr(list(c)) for _, c in before.items()] == [repr(list(c)) for _, c in after.items()]
        assert fingerprint(before) == fingerprint(after) == fingerprint(before.copy()) is not None
    for before, after in zip([f for f in sent if f.shape[1]], series, strict=True):
        pd.testing.assert_series_equal(before.iloc[:, 0], after, check_exact=True)


def test_other_data_crosses_exactly(run):
    sent = [
        *(10**30, -0.0, float("nan"), 1j, b"\0", "\ud800", {1}, range(3), Decimal("1.10"), {(1, 2): [None]}),
        *(Counter("aab"), defaultdict(list, a=[1]), dt.time(1, fold=1), dt.timedelta(-1, 2)),
        dt.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")),
        *(np.float32(1.5), np.str_("a"), np.datetime64("2024-01"), np.array(3), np.zeros((0, 2)), np.eye(3).T[::2]),
        *(np.array([(1, "a")], [("n", "i2"), ("s", "U2")]), np.ma.array([1, 2], mask=[0, 1]), np.array([[{}]])),
        *(pd.Timestamp("2024-01-01 00:00:00.000000001", tz="UTC"), pd.Period("2024-01"), pd.NaT, pd.Interval(0, 1)),
        *(pa.table({"a": [[1], None]}), pa.array(["a"]).dictionary_encode(), pa.chunked_array([[1], [2]])),
        *(pl.DataFrame({"e": pl.Series(["a"], dtype=pl.Enum(["b", "a"])), "s": [{"x": 1}]}), pl.Series("s", [1.5])),
    ]

    def text(value):
        return type(value), str(value) if isinstance(value, pa.Array | pa.ChunkedArray) else repr(value)

    assert list(map(text, there_and_back(run, sent))) == list(map(text, sent))


def test_a_large_frame_crosses_and_can_be_edited_afterwards(run):
    n = 100_000
    words = pd.Series(with_gaps(map(str, np.arange(n) % 7)), dtype=object)
    sent = pd.DataFrame({"x": np.arange(n), "t": times(n, freq="s"), "o": words, "s": words.astype("string")})
    back = there_and_back(run, sent)
    pd.testing.assert_frame_equal(sent, back)
    back.loc[5] = back.loc[6]
    assert back.x[5] == 6


def test_a_fingerprint_ignores_layout_and_notices_one_cell():
    frame = pd.DataFrame({"x": np.arange(9.0), "s": pd.array(with_gaps("abcdefghi"), "string[pyarrow]")})
    frame["o"] = [[n] for n in range(9)]
    same = [pd.concat([frame[:4], frame[4:]]), pickle.loads(pickle.dumps(frame))]
    assert {fingerprint(other) for other in same} == {fingerprint(frame)}
    seen = {fingerprint(frame)}
    for edit in ("f.loc[7, 'x'] = 0", "f.loc[7, 's'] = ''", "f.o[7].append(1)", "f.index.name = 'i'"):
        exec(edit, {"f": frame})
        seen.add(fingerprint(frame))
    assert len(seen) == 5


@settings(max_examples=60, phases=[Phase.generate])
@given(frames(), st.booleans())
def test_any_frame_can_be_compared_with_its_rows_but_the_first(frame, renumber):
    rest = frame.iloc[1:].reset_index(drop=True) if renumber else frame.iloc[1:]
    shown = difference(frame, rest, str)
    assert "could not be compared" not in shown
    assert "cell changed" not in shown
    assert "cells changed" not in shown


def test_fingerprints_are_those_that_released_recordings_hold():
    values = np.arange(6.0), np.arange(6.0).reshape(2, 3).T, np.arange(6.0e5), pd.DataFrame(np.eye(3))
    assert [fingerprint(value)[:8] for value in values] == ["013dbf20", "294d5fb1", "97376bbe", "4f908588"]
