import threading

import numpy as np
import pandas as pd
import pytest

from tests.support.scripted import Say, delegate, fail, python

CLEAN = python("df = df.dropna().assign(city=lambda d: d.city.str.upper(), n=1)", keep=["df"])


@pytest.fixture
def notebook(server, df):
    """A Hive on a namespace that lasts, as a kernel's does."""
    from hive_nb import Hive

    with Hive() as hive:
        hive.namespace = {"df": df}
        yield hive


def test_replacing_a_variable_shows_the_difference_and_undo_brings_back_the_same_object(notebook, server, df):
    asked = []
    server.script(CLEAN, python("n = len(df)", keep=["n"]), "done")
    notebook.dispatch("go", on_approve=lambda approval: asked.append(approval) or True)
    assert [approval.detail.splitlines() for approval in asked] == [
        [
            "- DataFrame, 3 rows × 3 columns",
            "+ DataFrame, 2 rows × 4 columns",
            "+ 1 column added: 'n'",
            "- 1 row removed: 1",
            "  column 'city': 2 cells changed",
            "    row 0: 'Oslo' → 'OSLO'",
            "    row 2: 'Zoë' → 'ZOË'",
        ]
    ]
    assert notebook.namespace["n"] == len(notebook.namespace["df"]) == 2
    notebook.undo()
    assert list(notebook.namespace) == ["df"]
    assert notebook.namespace["df"] is df


@pytest.mark.parametrize(
    ("value", "code", "line"),
    [
        ({"a": 1, "password": "old-dummy"}, "x['a'] = 2", "+ 'a': 2"),
        ([1, 2, 3], "x.remove(2)", "- [1] 2"),
        (np.array([[np.nan, 1.0]]), "x[0, 1] = 5", "    [0, 1]: 1.0 → 5.0"),
        (pd.Series([1, 2]), "x = x.astype(float)", "  column 'values': type int64 → float64"),
        (pd.DataFrame({"a": [2, 1]}), "x = x.sort_values('a')", "  The rows are in another order."),
        (pd.DataFrame({"a": [1, 2]}), "x = x[1:].reset_index(drop=True)", "- 1 row removed: 0"),
        (pd.DataFrame({"a": [1, 2]}), "x = x[:1]", "- 1 row removed: 1"),
        (pd.DataFrame({"password": ["dummy"]}), "x['password'] = 'other'", "    row 0: [secret] → [secret]"),
        (3, "x = 'three'", "+ 'three'"),
    ],
)
def test_differences_of_other_kinds_and_a_declined_one_keeps_nothing(run, value, code, line):
    asked = []
    call = python(f"{code}\ny = 1", keep=["y", "x"])
    ran = run(call, variables={"x": value}, on_approve=lambda approval: bool(asked.append(approval.detail)))
    assert line in asked[0].splitlines()
    assert "declined" in ran.said[0]
    assert ran.result.variables == {}


def test_keeping_an_equal_value_asks_nothing(run, df):
    ran = run(python("df = df.copy()", keep=["df"]), variables={"df": df})
    assert (ran.result.success, ran.result.variables) == (True, {})


def test_a_failed_run_changes_nothing(notebook, server, df):
    server.script(CLEAN, fail(400))
    assert not notebook.dispatch("go", approve="auto").success
    assert notebook.namespace["df"] is df


@pytest.mark.parametrize("before_keep", [True, False])
def test_a_variable_that_the_user_edits_meanwhile_is_not_replaced(notebook, server, df, before_keep):
    def edit(request):
        df.loc[0, "day"] = 99
        return CLEAN if before_keep else "done"

    server.script(*((python("df"), edit, "done") if before_keep else (CLEAN, edit)))
    result = notebook.dispatch("go", approve="auto")
    assert "changed" in (server.last.results[-1] if before_keep else result.error)
    assert notebook.namespace["df"] is df


def test_undo_refuses_after_an_edit_in_place(notebook, server):
    server.script(CLEAN, "done")
    notebook.dispatch("go", approve="auto")
    notebook.namespace["df"].loc[0, "day"] = 99
    with pytest.raises(Exception, match="df changed after that run"):
        notebook.undo()


@pytest.mark.parametrize("name", ["In", "get_ipython", "__builtins__", "_", "list", "a.b", "class", "password"])
def test_some_names_cannot_be_kept(run, name):
    ran = run(python(f"globals()[{name!r}] = 1", keep=[name]), variables={"password": "dummy-1"}, approve="auto")
    assert f"Cannot keep {name!r}" in ran.said[0]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("x = lambda: 1", "a function object"),
        ("x = pd.DataFrame({'a': [object()]})", "object object"),
        ("x = []; x.append(x)", "contain themselves"),
        ("class Mine(pd.DataFrame): pass\nx = Mine()", "a Mine object"),
        ("y = 1", "no variable named x"),
    ],
)
def test_what_is_not_data_is_refused_with_the_reason(run, code, reason):
    ran = run(python(code, keep=["x"]))
    assert reason in ran.said[0]
    assert ran.result.variables == {}


def test_two_workers_keeping_one_name_conflict_and_the_coordinator_hears(hive, server):
    first_kept = threading.Event()
    server.script(delegate("one", "two", role="general"), "done")
    server.on("one", python("best = 1", keep=["best"]), lambda request: first_kept.set() or "fine")
    second = python("best = 2\nprint(best)", keep=["best"])
    server.on("two", Say(calls=second.calls, wait=first_kept), "all went well")
    result = hive.dispatch("go", variables={})
    assert result.variables == {"best": 1}
    assert "Conflict: w1 and w2 both kept best" in str(server.last.messages)


def test_a_later_worker_builds_on_what_was_kept_and_the_code_makes_it_again(hive, server, df):
    server.script(delegate("one", role="general"), delegate("two", role="general"), python("total"), "done")
    server.on(
        "one",
        python("print(df.describe())"),
        python("df['day'] = 0\ndf = df.dropna()\nrate = 3\nmistake"),
        python("clean = df.assign(x=rate)", keep=["clean"]),
        "kept clean",
    )
    server.on("two", python("clean['x'] *= rate\ntotal = int(np.sum(clean.x)) + len(df)", keep=["total"]), "ok")
    result = hive.dispatch("go", variables={"df": df, "rate": 10})
    assert result.variables["total"] == 63
    assert server.last.results[-1] == "63"
    assert "describe" not in result.code

    fresh = {"df": df, "rate": 10}
    exec(result.code, fresh)
    assert (fresh["total"], fresh["rate"], len(df)) == (63, 10, 3)
    assert df.day[0] == 1
    assert fresh["df"] is df
    pd.testing.assert_frame_equal(fresh["clean"], result.variables["clean"])


def test_the_code_of_a_simple_run_is_just_its_code(run, df):
    ran = run(python("df = pd.concat([df, df])", keep=["df"]), variables={"df": df}, approve="auto")
    assert ran.result.code == (
        "# Starts from df as before the run: use it in the run's place, or undo the run first.\n"
        "import pandas as pd\n\ndf = pd.concat([df, df])"
    )
