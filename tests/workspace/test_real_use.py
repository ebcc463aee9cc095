"""What real notebooks hold, and what models really do with it."""

import datetime as dt
import os
import tempfile
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dateutil import tz

from hive_nb.engine.events import TimedOut
from hive_nb.workspace import confinement
from tests.support.scripted import python, tool
from tests.workspace.test_crossing import there_and_back


def test_code_that_searches_the_namespace_finds_every_variable(run, df):
    ran = run(
        "'df1' in globals(), 'df' + '2' in __import__('__main__').__dict__",
        "[len(globals()[f'df{n}']) for n in (1, 2)]",
        "sorted(k for k, v in list(locals().items()) if isinstance(v, pd.DataFrame))",
        variables={"df1": df, "df2": df[:1], "rows": (n for n in [])},
    )
    assert ran.said[0] == "(True, False)"  # Asking for one name costs only that one.
    assert ran.said[1] == "[3, 1]\n[Not in your copy, and only for in_kernel code: rows.]"
    assert ran.said[2].startswith("['df1', 'df2']")


def test_notebook_functions_bring_what_they_cache_and_what_their_strings_name(kernel, server):
    kernel.must(
        "import functools, duckdb, pandas as pd\n"
        "sales, cut, rate = pd.DataFrame({'a': [1, 2, 3]}), 1, 5\n"
        "@functools.lru_cache\n"
        "def scaled(x): return x * rate\n"
        "def total(): return duckdb.sql('select sum(a) from sales').fetchall()[0][0]\n"
        "def over(frame): return len(frame.query('a > @cut'))"
    )
    server.script(python("scaled(2), total(), over(pd.DataFrame({'a': [1, 2]}))"), "done")
    kernel.must("%hive go")
    assert server.last.results == ["(10, 6, 1)"]


@pytest.mark.parametrize("library", ["dateutil", "pytz"])
def test_datetimes_keep_their_offset(run, library):
    summer = dt.datetime(2024, 7, 1, 12)
    if library == "pytz":
        pytz = pytest.importorskip("pytz")
        sent = [zone.localize(summer) for zone in (pytz.timezone("Europe/Oslo"), pytz.utc, pytz.FixedOffset(90))]
    else:
        zones = (tz.gettz("Europe/Oslo"), tz.tzutc(), tz.tzlocal(), tz.tzoffset("X", 5400))
        sent = [summer.replace(tzinfo=zone) for zone in zones]
    # pandas 2 cannot itself use the named zones of today's dateutil.
    sent += [pd.Timestamp(at) for at in sent if pd.__version__ >= "3" or not isinstance(at.tzinfo, tz.tzfile)]
    assert list(map(str, there_and_back(run, sent))) == list(map(str, sent))


def test_a_table_of_column_types_can_be_kept(run, df):
    df = df.assign(c=df.city.astype("category"), n=df.day.astype("Int64"), t=pd.Timestamp(0, tz="UTC"))
    ran = run(python("summary = pd.DataFrame({'type': df.dtypes})", keep=["summary"]), variables={"df": df})
    assert list(ran.result.variables["summary"]["type"]) == list(df.dtypes)


def test_an_edit_during_a_run_is_not_handed_to_a_later_run_once_it_is_reverted(hive, server):
    hive.namespace = {"big": (big := np.zeros(200_000))}

    def edit(request):
        big[0] = 7
        return python("big.sum()")

    server.script(edit, "done", python("big.sum()"), "done")
    hive.dispatch("look at big", replay="auto")
    big[0] = 0
    hive.dispatch("again")
    assert server.last.results[-1] == "0.0"


def test_an_answer_does_not_replace_what_the_user_bound_meanwhile(hive, server):
    hive.namespace = {}
    server.script(lambda request: hive.namespace.update(answer="mine") or "done")
    assert "answer changed while" in hive.dispatch("go", out="answer").error
    assert hive.namespace == {"answer": "mine"}


def test_kernel_code_on_another_thread_does_not_take_what_the_user_prints(hive, server, capsys):
    started, printed = threading.Event(), threading.Event()
    hive.namespace = {"started": started, "printed": printed}
    server.script(python("started.set(); printed.wait(30); print('agent')", in_kernel=True), "done")
    background = threading.Thread(target=lambda: hive.dispatch("go", on_approve=lambda _: True))
    background.start()
    started.wait(30)
    print("user")
    printed.set()
    background.join()
    assert (server.last.results, capsys.readouterr().out) == (["agent"], "user\n")


ORDERS = pd.DataFrame({"id": [1, 2, 3, 4], "price": ["1", "2", "3", "n/a"], "city": ["a", "b", "c", "d"]})


@pytest.mark.parametrize(
    ("value", "code", "lines"),
    [
        (
            ORDERS,
            "x = x[x.id != 2].assign(city='Z').reset_index(drop=True)",
            ["Rows are matched by 'id', 'price', not", "- 1 row removed: 1", "column 'city': 3 cells changed"],
        ),
        (
            pd.DataFrame({"id": [1, 2, 3, 1], "land": ["Peru", "PERU", "Chad", "Peru"]}),
            "x = x.drop_duplicates().assign(land=lambda d: d.land.str.title()).reset_index(drop=True)",
            ["by 'id', not by the index.\n- 1 row removed: 3\n", "column 'land': 1 cell changed"],
        ),
        (ORDERS, "x = pd.concat([x, x[:1].assign(id=9)], ignore_index=True)", ["+ 1 row added: 4"]),
        (pd.concat([ORDERS] * 2), "x = x.drop_duplicates()", ["- 4 rows removed: 0, 1, 2, 3"]),
        (pl.DataFrame({"a": [1, 2], "b": [3, 4]}), "x = x[1:].with_columns(b=0)", ["row 0: 4 → 0"]),
        (ORDERS, "x['price'] = pd.to_numeric(x.price, errors='coerce')", ["1 of them now missing", "'n/a' → nan"]),
        (pd.Series([2**60 + 1, 5]), "x = x.astype(float)", ["1 cell changed", "1152921504606846977 →"]),
        (pd.Series([1], name="a"), "x = (x + 1).rename('b')", ["name: 'a' → 'b'"]),
        (pd.Series(["a"], dtype="category"), "x = x.cat.add_categories('b')", ["categories ['a'] → ['a', 'b']"]),
        (pd.Series(["word " * 40 + "yes"]), "x = x.str.replace('yes', 'no')", ["word yes' → …'"]),
        (pd.DataFrame(np.zeros((1, 22))), "x += 1", ["2 more columns changed: 20, 21"]),
        ({"jan": ORDERS}, "x['jan'].loc[3, 'city'] = 'Z'", ["'jan':", "row 3: 'd' → 'Z'"]),
        ([ORDERS], "x[0].loc[3, 'city'] = 'Z'", ["row 3: 'd' → 'Z'"]),
        ({"ids": list(range(50))}, "x['ids'][40] = -1", ["[40] -1"]),
        ("a\n" + "b" * 300 + " c", "x = x.replace(' c', '  c')", ["b  c'"]),
    ],
)
def test_an_approval_shows_the_whole_change(run, value, code, lines):
    asked = []
    run(python(code, keep=["x"]), variables={"x": value}, on_approve=lambda a: bool(asked.append(a.detail)))
    assert [line for line in lines if line not in asked[0]] == [], asked[0]


def test_undo_goes_on_when_the_user_has_put_the_old_object_back(hive, server, df):
    hive.namespace = {"df": df}
    server.script(python("df = df[:1]; n = 1", keep=["df", "n"]), "done")
    hive.dispatch("go", approve="auto")
    hive.namespace["df"] = df
    hive.undo()
    assert list(hive.namespace) == ["df"]


def test_undo_is_not_blocked_by_how_polars_stores_a_frame(hive, server):
    hive.namespace = {"pl": pl}
    server.script(python("made = pl.DataFrame({'a': [1, 2], 's': ['x', None]})", keep=["made"]), "done")
    hive.dispatch("go")
    made = hive.namespace["made"]
    hive.namespace["made"] = pl.concat([made[:1], made[1:]], rechunk=False).set_sorted("a")
    hive.undo()
    assert "made" not in hive.namespace


def test_the_code_draws_the_same_random_numbers(run):
    calls = ("import random\nnp.random.rand(), random.random()", "a = pd.Series(range(99)).sample(5).tolist()")
    ran = run(*calls, python("b = [a, random.random()]", keep=["b"]))
    exec(ran.result.code, fresh := {})
    assert fresh["b"] == ran.result.variables["b"]


def test_the_code_spares_a_large_frame_that_a_function_of_the_users_edits(run):
    notebook = {"big": pd.DataFrame({"a": np.ones(200_000)})}
    exec("def spoil(frame):\n    frame['a'] = 0\n    return 1", notebook)
    ran = run(python("n = spoil(big)", keep=["n"]), variables=notebook)
    exec(ran.result.code, notebook)
    assert notebook["big"].a.all()


def test_the_code_includes_what_ran_in_the_kernel(run):
    load = python("import sqlite3\nraw = sqlite3.connect(':memory:').execute('select 4').fetchall()", in_kernel=True)
    ran = run(load, python("n = raw[0][0] + 1", keep=["n"]), on_approve=lambda _: True)
    exec(ran.result.code, fresh := {})
    assert (fresh["n"], fresh["raw"]) == (5, [(4,)])


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("pd.Series([1]).to_csv('out.csv')", "To save a file, use write_file"),
        ("import socket; socket.socket()", "has no network"),
        ("try: import plotly.express as px\nexcept ImportError: pass", "The user sees no plotly chart"),
    ],
)
def test_what_a_copy_cannot_do_is_explained(run, code, hint):
    if not confinement.available():
        pytest.skip("needs confinement")
    assert hint in run(code).said[0]


def test_timeouts_are_announced(run, hive):
    hive.python_timeout = 0.2
    seen = []
    slow = (python("while True: pass"), tool("bash", command="sleep 9", timeout=0.1))
    run(*slow, role="coder", on_approve=lambda _: True, on_event=seen.append)
    assert [(e.seconds, e.is_stall) for e in seen if isinstance(e, TimedOut)] == [(0.2, False), (0.1, False)]


@pytest.mark.skipif(not hasattr(os, "posix_fallocate"), reason="only Linux hands over through a file")
def test_a_temporary_folder_with_no_room_is_no_obstacle_to_a_large_variable(run, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    assert run("big.sum()", variables={"big": np.ones(200_000)}).said == ["200000.0"]


def test_an_unusable_temporary_folder_is_named(run, monkeypatch, project):
    monkeypatch.setattr(tempfile, "tempdir", str(project / "gone"))
    assert "could not be started ([Errno 2] No such file or directory" in run("1").said[0]


@pytest.mark.parametrize(("megabytes", "undoable"), [(3, 1), (8, 2)])
def test_undo_counts_the_numbers_and_the_text_of_a_wide_frame_against_its_limit(hive, server, megabytes, undoable):
    wide = pd.DataFrame(np.zeros((500, 500)))
    wide[7] = pd.Series([f"{n:4000}" for n in range(500)], dtype=object)  # 2 MB, as much as the numbers.
    hive.namespace, hive.undo_memory = {"wide": wide}, megabytes
    for code, name in (("wide = 0", "wide"), ("n = 1", "n")):
        server.script(python(code, keep=[name]), "done")
        hive.dispatch("go", approve="auto")
    for _ in range(undoable):
        hive.undo()
    with pytest.raises(Exception, match="nothing to undo"):
        hive.undo()
