import gc
import weakref

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def test_a_frame_is_its_shape_its_columns_and_three_rows(run, df):
    prompt = run(variables={"a_number": 5, "df": pd.concat([df, df], ignore_index=True), "np": np}).prompt
    assert (
        f"df: DataFrame, 6 rows × 3 columns\ncolumns: day int64, price float64, city {df.city.dtype}\n"
        "1,10,Oslo\n2,nan,Lima\n3,30,Zoë\na_number = 5\nImported: numpy as np"
    ) in prompt


def test_a_wide_frame_stays_small_and_says_what_was_left_out(run):
    wide = pd.DataFrame(np.zeros((3, 10_000))).add_prefix("c")
    prompt = run(variables={"wide": wide}, prompt="describe c9876 in @wide").prompt
    assert "3 rows × 10,000 columns" in prompt
    assert "c9876 float64 (9,959 more columns left out)" in prompt
    assert len(prompt) < 2000


def test_thousands_of_variables_stay_small_with_the_mentioned_one_first(run, df):
    prompt = run(variables={f"v{n}": df for n in range(2000)}, prompt="look at @v1999").prompt
    assert "Variables:\nv1999: DataFrame" in prompt
    assert " more\n" in prompt
    assert len(prompt) < 5000


def test_tables_of_every_library_are_described_without_running_a_query(run):
    with duckdb.connect() as connection:
        variables = {
            "polar": pl.DataFrame({"a": [1]}),
            "lazy": pl.LazyFrame({"a": [1]}).map_batches(lambda frame: 1 / 0),
            "arrow": pa.table({"b c": ["x"]}),
            "array": np.arange(12).reshape(3, 4),
            "series": pd.Series([1.5], pd.Index(["k"], object, name="id"), name="v"),
            "relation": connection.sql("select error('ran')::int as n"),
            "connection": connection,
        }
        prompt = run(variables=variables).prompt
    for expected in (
        "polar: polars DataFrame, 1 row × 1 column\ncolumns: a Int64\n1\n",
        "lazy: polars LazyFrame\n",
        "columns: 'b c' string\nx\n",
        "shape (3, 4), int64: [0, 1, 2, 3, 4, …]",
        "series: Series, 1 row, float64\nindex: id object\nk,1.5\n",
        "lazy × 1 column (only with in_kernel)\ncolumns: n INTEGER",
        "connection: DuckDB DuckDBPyConnection (only with in_kernel)",
    ):
        assert expected in prompt


def test_secrets_hidden_names_and_slow_reprs_stay_out(run, hive):
    class Slow(list):
        def __repr__(self):
            raise SystemExit

        __iter__ = __len__ = __repr__

    variables = {
        "api_key": "dummy-1",
        "config": {"password": "dum-2", "host": "db"},
        "users": pd.DataFrame({"name": ["Ann"], "password": ["dum-3"]}),
        "url": "postgresql://me:dummy-4@db/x",
        "slow": [Slow([1])],
        "_hidden": 1,
        "In": ["cell"],
        "exit": 1,
        "mine": hive,
    }
    prompt = run(variables=variables).prompt
    assert "Ann,[secret]" in prompt
    assert "'host': 'db'" in prompt
    assert not [word for word in ("dum", "_hidden", "cell", "exit", "mine") if word in prompt]


def test_containers_that_shrink_while_they_are_read_do_not_fail_the_run(run):
    class Cycle:
        def __init__(self):
            self.itself = self

    thresholds = gc.get_threshold()
    try:
        for allocations in range(50, 1000, 50):
            gc.collect()
            gc.set_threshold(0)
            variables = {"watchers": weakref.WeakSet(Cycle() for _ in range(200)), "login": {"password": "dummy-9"}}
            # The members are garbage, and for some of these counts they go while Hive looks among them for secrets.
            gc.set_threshold(gc.get_count()[0] + allocations)
            ran = run(variables=variables, prompt="Log in with dummy-9")
            assert ran.result.success
            assert "dummy-9" not in ran.prompt
    finally:
        gc.set_threshold(*thresholds)
