import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

from hive_nb import Hive
from hive_nb.workspace import confinement, launch
from tests.support.scripted import python, wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs the template process")
SPAWN = """
import subprocess
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
import os
print(os.getpid(), child.pid, os.environ["TMPDIR"].replace("/", "|"))
"""


def test_state_lasts_between_calls_and_the_last_expression_is_echoed(run, df):
    ran = run("total = df.price.sum()", "print('is'); total * 2", "total;", variables={"df": df})
    assert ran.said == ["(no output)", "is\n80.0", "(no output)"]


def test_output_of_every_kind_arrives_in_order(run):
    code = "import os, sys\nprint('12公斤')\nprint('b', file=sys.stderr)\nos.system('echo c')\ndisplay([1])"
    assert run(code).said == ["12公斤\nb\nc\n[1]"]


def test_long_output_keeps_its_ends_and_counts_what_was_cut(run):
    [said] = run("print('start' + 'x' * 5_000_000 + 'end')").said
    assert said.startswith("start")
    assert said.endswith("end")
    assert "[... 4,990,010 characters cut" in said


def test_a_traceback_has_only_the_models_own_lines(run, df):
    [said] = run("def f():\n    return df['nope']\nf()", variables={"df": df}).said
    assert said.endswith("line 3: f()\nline 2: return df['nope']\nKeyError: 'nope'")


@pytest.mark.parametrize(
    ("code", "expected"),
    [("input('?')", "nobody can type"), ("!ls", "plain Python"), ("raise SystemExit(3)", "SystemExit: 3")],
)
def test_what_cannot_work_fails_at_once(run, code, expected):
    ran = run(code, "1 + 1")
    assert expected in ran.said[0]
    assert ran.said[1] == "2"


@pytest.mark.parametrize("code", ["import sys; sys.stdout.close()", "import os; os.fork();"])
def test_later_calls_survive_code_that_upsets_the_process(run, code):
    assert run(code, "print(1)", "2").said[1:] == ["1", "2"]


def test_a_plot_comes_back_as_an_image_and_a_note(run, df):
    events = []
    code = "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1])\nplt.show()\ndf.plot()"
    ran = run(code, variables={"df": df}, on_event=events.append)
    assert "[2 figures shown to the user.]" in ran.said[0]
    assert "Axes" not in ran.said[0]
    messages = [event.message for event in events if hasattr(getattr(event, "message", None), "images")]
    assert [image.data[1:4] for message in messages for image in message.images] == [b"PNG", b"PNG"]


def test_names_in_strings_are_handed_over_and_unnamed_ones_are_not_touched(run, df):
    class Untouchable:
        def __reduce__(self):
            touched.append(True)

    touched = []
    variables = {"df": df, "cut": 15, "other": Untouchable()}
    assert run("len(df.query('price > @cut'))", variables=variables).said == ["1"]
    assert not touched


def test_the_notebooks_functions_classes_and_aliases_work_on_the_copy(kernel, server):
    kernel.must(
        "import json as j, xml.dom.minidom, dataclasses\nrate = 2\nAPI_KEY = 'dummy-key-123456'\n"
        "def scaled(x): return x * rate\ndef key(): return API_KEY[::-1]\n"
        "@dataclasses.dataclass\nclass Point:\n    x: int\n    def big(self): return scaled(self.x)\np = Point(4)"
    )
    calls = "j.dumps([p.big(), isinstance(p, Point)]), xml.dom.minidom.__name__", "rate = 5\nscaled(1)", "key()"
    server.script(*map(python, calls), "done")
    kernel.must("%hive go")
    first, second, third = server.last.results
    assert first == "('[8, true]', 'xml.dom.minidom')"
    assert second.startswith("5\n")
    assert "API_KEY is not in your copy: it holds a secret" in third


@pytest.mark.parametrize("rows", [3, 300_000])
@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("df.set_index('a', inplace=True)", "df"),
        ("df.loc[0, 'a'] = -1", "df"),
        ("view = array[:2]\nview[0] = -1", "array"),
        ("items.append(1)", "items"),
    ],
)
def test_changes_in_place_stay_on_the_copy_and_the_model_is_told(run, code, name, rows):
    variables = {"df": pd.DataFrame({"a": np.arange(rows)}), "array": np.arange(rows), "items": []}
    ran = run(code, f"len({name}) > -1", variables=variables)
    assert ran.said[0].endswith(f"[Only your copy of {name} changed, not the user's variable.]")
    assert ran.said[1] == "True"
    assert variables["df"].a[0] == variables["array"][0] == len(variables["items"]) == 0


def test_a_large_variable_edited_between_runs_is_handed_over_afresh(run):
    array = np.zeros(500_000)
    assert run("array[:] += 5\narray.max()", variables={"array": array}).said[0].startswith("5.0")
    assert run("array.sum()", variables={"array": array}).said == ["0.0"]
    array[123_456] = 1
    assert run("array.sum()", variables={"array": array}).said == ["1.0"]


def test_secrets_do_not_reach_the_model(run, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "from-the-environment")
    variables = {"password": "hunter2-hunter2", "config": {"db": [{"password": "nested-dummy"}], "port": 5}}
    ran = run("password[::-1]", "config", "import os; 'SOME_API_KEY' in os.environ", variables=variables)
    assert "it holds a secret" in ran.said[0]
    assert ran.said[1:] == ["{'db': [{'password': '[secret]'}], 'port': 5}", "False"]


def test_a_connection_needs_in_kernel_which_always_asks(run):
    asked = []
    connection = sqlite3.connect(":memory:")
    query = "connection.execute('select 7').fetchall()"
    calls = query, python(query, in_kernel=True), python("items.append(1)", in_kernel=True), "items"
    variables = {"connection": connection, "items": []}
    ran = run("items", *calls, variables=variables, approve="auto", on_approve=lambda a: asked.append(a) or "always")
    connection.close()
    assert "Only in_kernel code can use it" in ran.said[1]
    assert (ran.said[0], ran.said[2], ran.said[4]) == ("[]", "[(7,)]", "[1]")
    assert [approval.detail for approval in asked] == [query, "items.append(1)"]
    assert ran.result.irreversible == ["in_kernel"]


def test_in_kernel_code_sees_what_was_kept(run):
    calls = python("x = 2", keep=["x"]), python("x * 3", in_kernel=True)
    ran = run(*calls, on_approve=lambda approval: True)
    assert (ran.said[1], ran.result.variables) == ("6", {"x": 2})


def test_the_same_code_prints_the_same_in_every_run(run):
    code = "import tempfile\nobject(), np.random.rand(), set('abcdef'), tempfile.gettempdir()"
    assert run(code).said == run(code).said


def test_a_timeout_keeps_the_state_unless_the_code_must_be_killed(run, monkeypatch):
    monkeypatch.setenv("HIVE_PYTHON_TIMEOUT", "0.5")
    ran = run("x = 1\nwhile True: pass", "x", "print('in C')\nsum(range(10**12))", "n", variables={"n": 5})
    assert "Timed out after 0.5 s" in ran.said[0]
    assert "in C\nTimed out" in ran.said[2]
    assert "variables are lost" in ran.said[2]
    assert (ran.said[1], ran.said[3]) == ("1", "5")


def test_a_crash_costs_only_the_copy(run):
    ran = run(python("x = 1", keep=["x"]), "import ctypes; ctypes.string_at(0)", "x")
    assert "crashed (Segmentation fault" in ran.said[1]
    assert (ran.said[2], ran.result.variables) == ("1", {"x": 1})


@linux_only
def test_the_memory_limit_stops_a_huge_allocation_but_not_ordinary_work(run, monkeypatch, df):
    monkeypatch.setenv("HIVE_PYTHON_MEMORY", "300")
    work = "len(df.groupby('city').sum()), (np.ones((300, 300)) @ np.ones((300, 300))).ndim"
    ran = run("np.ones(10**8)", work, "np.ones(10**7).size", variables={"df": df})
    assert "may allocate 300 MB" in ran.said[0]
    assert ran.said[1:] == ["(3, 2)", "10000000"]


def leftovers(said):
    worker, child, scratch = said.split()
    return [pid for pid in (worker, child) if is_running(int(pid))], Path(scratch.replace("|", "/")).exists()


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@linux_only
def test_runs_leave_no_process_folder_or_descriptor(run):
    def descriptors():
        return list(Path("/proc/self/fd").iterdir())

    run("1")
    before = len(descriptors())
    for _ in range(4):
        assert leftovers(run(SPAWN).said[0]) == ([], False)
    wait_until(lambda: len(descriptors()) <= before, 5)


@linux_only
def test_a_killed_template_leaves_nothing_and_is_replaced(run):
    def kill_it(request):
        psutil.Process(int(request.results[0].split()[0])).parent().kill()
        return python("1")

    ran = run(SPAWN, kill_it)
    wait_until(lambda: leftovers(ran.said[0]) == ([], False), 5)
    assert run("6 * 7").said == ["42"]


@linux_only
def test_interrupt_ends_the_code_and_what_it_started(kernel, server):
    server.script(python(SPAWN), python("open(os.environ['TMPDIR'] + '/busy', 'w')\nsum(range(10**12))"))
    request = kernel.start("%hive go")
    server.wait_for(2)
    [said] = server.last.results
    wait_until(Path(said.split()[2].replace("|", "/"), "busy").exists)
    kernel.interrupt()
    assert not kernel.finish(request).ok
    assert leftovers(said) == ([], False)


@linux_only
def test_everything_dies_with_a_killed_kernel(server):
    server.script(python(SPAWN), python("sum(range(10**12))"))
    with subprocess.Popen([sys.executable, "-c", "import hive_nb; hive_nb.Hive().dispatch('go')"]) as kernel:
        try:
            server.wait_for(2)
        finally:
            kernel.kill()
    wait_until(lambda: leftovers(server.last.results[0]) == ([], False), 10)


def test_a_run_without_variables_or_code_starts_nothing_and_imports_nothing_heavy(server):
    server.script("hello")
    program = (
        "import sys, hive_nb\nhive = hive_nb.Hive()\nstarted = []\n"
        "sys.addaudithook(lambda event, _: event == 'subprocess.Popen' and started.append(event))\n"
        "assert hive.dispatch('hi').success\n"
        "print(started, sorted({'pandas', 'numpy', 'pyarrow', 'cloudpickle'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[] []\n"


def test_without_a_template_or_confinement_each_call_asks(server, monkeypatch):
    monkeypatch.setattr(launch, "FORKS", False)
    monkeypatch.setattr(confinement, "available", lambda: None)
    asked = []
    server.script(python("total = array.sum()"), python("total", keep=["total"]), "done")
    with Hive(approve="auto") as hive:
        result = hive.dispatch(
            "go", variables={"array": np.ones(200_000)}, on_approve=lambda a: asked.append(a.detail) or True
        )
    assert asked == ["total = array.sum()", "total"]
    assert result.variables == {"total": 200_000}


@linux_only
def test_a_hive_that_runs_no_code_holds_no_template(hive, server):
    def templates():
        return {child.pid for child in psutil.Process().children() if "template.main" in " ".join(child.cmdline())}

    others = templates()
    server.script(lambda _: wait_until(lambda: templates() - others) or "Two.", python("sum(prices)"), "Four.")
    assert hive.dispatch("How many?", variables={"prices": [1.5, 2.5]}).success
    assert templates() <= others
    assert hive.dispatch("Their sum?", variables={"prices": [1.5, 2.5]}).success
    assert server.last.results == ["4.0"]
    assert len(templates() - others) == 1
