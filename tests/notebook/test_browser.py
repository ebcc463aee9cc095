"""The cell view in real JupyterLab. The tests share one server and page; each has its own notebook and kernel."""

import json
import os
import threading

import pytest
from playwright.sync_api import expect

from tests.support.lab import find_chromium, jupyter_lab
from tests.support.scripted import Say, delegate, python, tool

pytestmark = pytest.mark.timeout(240)
CLEAN = python("df = df.dropna()", keep=["df"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def shared_lab(folder, tmp_path_factory):
    if not (chromium := find_chromium()):
        pytest.skip("needs Chromium on PATH")
    with jupyter_lab(folder, tmp_path_factory.mktemp("lab-home"), chromium) as opened:
        opened.page.on("dialog", lambda leaving: leaving.accept())
        yield opened


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.shut_down_kernels()


@pytest.fixture
def run(lab, server, project, request):
    """Opens a notebook of these cells, after one that leads to this test's model and store, and runs them all."""

    def run(*sources, in_notebook_7=False):
        settings = {name: value for name, value in os.environ.items() if name.startswith("HIVE_")}
        setup = (
            f"import os, pandas as pd; os.environ.update({settings}); os.chdir({str(project)!r})\n"
            "%load_ext hive_nb\ndf = pd.DataFrame({'price': [5, None, 10]})"
        )
        name = f"{request.node.name}.ipynb"
        lab.write(name, setup, *sources)
        (lab.show_in_notebook_7 if in_notebook_7 else lab.show)(name)
        lab.run_all()
        return name

    return run


def once_on_screen(lab, server, cell, reply, *more):
    """Scripts replies that wait for the widget, since a question that comes before it goes to `input()`."""
    shown = threading.Event()
    server.script(lambda _: shown.wait(120) and reply, *more)

    def release():
        expect(lab.output(cell).locator(".hive-footer")).to_contain_text("custom:scripted")
        shown.set()

    return release


def button(lab, cell, name):
    return lab.output(cell).get_by_role("button", name=name, exact=True)


def evaluated(lab, expression):
    return lab.page.evaluate(
        """async (expression) => {
            const kernel = window.jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            const request = { code: "", silent: true, user_expressions: { expression } };
            return (await kernel.requestExecute(request).done).content.user_expressions.expression.data["text/plain"];
        }""",
        expression,
    )


def test_three_workers_show_live_and_the_output_survives_reopening(lab, run, server, hive, folder):
    seen = threading.Event()
    answer = "Prices run from $5 to $10. <img src=x onerror='window.hacked = 1'>"
    server.script(delegate("check price", "check mix", "check churn"), python("n = 2", keep=["n"]), answer)
    server.on("check price", python("df.describe()"), lambda _: seen.wait(120) and "The top price is 10.")
    server.on("check mix", "The mix is **stable**.")
    server.on("check churn", Say("never", wait=200))
    name = run("%%hive\nWhy did revenue fall in @df?")

    workers = lab.output(1).locator(".hive-live .hive-worker")
    expect(workers).to_have_count(3)
    expect(workers.nth(0).locator("table tr").last).to_have_text("max10.0")
    expect(workers.nth(1).locator("strong")).to_have_text("stable")
    expect(lab.output(1).locator(".hive-footer")).to_contain_text("330 tokens")
    expect(lab.output(1).locator(".hive-footer")).to_contain_text("0% of $2.00")
    button(lab, 1, "Stop w3").click()
    expect(workers.nth(2)).to_contain_text("Stopped by the user")
    seen.set()
    expect(lab.output(1).locator(".hive-run")).to_contain_text(answer)
    assert hive.sql("SELECT status FROM agents ORDER BY name").status.tolist() == ["done", "done", "done", "stopped"]

    expect(button(lab, 1, "Undo")).to_be_visible()
    lab.save()
    saved = (folder / name).read_text()
    assert "widget" not in saved
    lab.shut_down_kernels()
    expect(lab.output(1).get_by_role("button")).to_have_count(0)

    (folder / "untrusted.ipynb").write_text(saved.replace("Why did", "So why did"))
    lab.show("untrusted.ipynb")
    expect(lab.output(1)).to_contain_text(answer)
    lab.output(1).get_by_text("w1 explore").click()
    expect(lab.output(1).get_by_text("The top price is 10.")).to_be_visible()
    expect(lab.output(1).locator("mjx-container, img, button")).to_have_count(0)
    assert lab.page.evaluate("window.hacked") is None


def test_approving_denying_answering_and_stopping(lab, run, server):
    asking = tool("ask_user", question="Drop the empty row?", options=["Yes", "No"])
    release = once_on_screen(lab, server, 1, CLEAN, asking, CLEAN, "Dropped.", python("while True: pass"))
    run("%%hive\nClean @df.", "len(df)", "%%hive\nSpin.", "print('not reached')")
    release()

    question, keys = lab.output(1).locator(".hive-question"), lab.page.keyboard
    expect(question).to_contain_text("replace the variable df")
    button(lab, 1, "Deny").click()
    question.get_by_label("Your answer").press_sequentially("do add a backup")
    keys.press("Enter")
    expect(question.filter(has_text="replace the variable")).to_be_focused()
    keys.press("Tab")
    expect(button(lab, 1, "Approve")).to_be_focused()
    keys.press("Enter")
    expect(lab.output(2)).to_contain_text("2")
    assert "declined" in server.requests[3].results[0]
    assert server.requests[3].results[1] == "do add a backup"

    expect(lab.output(3)).to_contain_text("while True")
    button(lab, 3, "Stop").click()
    expect(lab.output(3)).to_contain_text("HiveError: Stopped")
    expect(lab.output(4)).to_be_empty()


def test_each_button_acts_on_its_own_run_or_says_why_not(lab, run, server, folder):
    server.script(CLEAN, "Cleaned.", python("total = 15", keep=["total"]), "Summed.")
    name = run("%%hive --approve auto\nClean @df.", "%%hive\nSum it.")
    expect(button(lab, 2, "Undo")).to_be_visible()

    button(lab, 1, "Undo").click()
    expect(lab.output(1).get_by_role("status")).to_contain_text("A later run made changes (total)")
    assert evaluated(lab, "len(df), total") == "(2, 15)"
    button(lab, 2, "Undo").press("Enter")
    expect(lab.output(2)).to_contain_text("Undone.")
    button(lab, 1, "Undo").click()
    expect(lab.output(1)).to_contain_text("Undone.")
    assert evaluated(lab, "len(df), 'total' in globals()") == "(3, False)"

    button(lab, 1, "Insert code").click()
    expect(lab.page.locator(".jp-Cell").nth(2).locator(".cm-content")).to_contain_text("df = df.dropna()")

    lab.page.locator(".jp-Cell").nth(1).locator(".jp-InputPrompt").click()
    lab.command("notebook:run-cell")
    expect(lab.output(1)).to_contain_text("replayed from")
    assert len(server.requests) == 4
    server.script("A fresh answer.")
    button(lab, 1, "Ask afresh").click()
    expect(lab.output(1)).to_contain_text("A fresh answer.")

    lab.save()
    assert "Undone." in json.dumps(json.loads((folder / name).read_text())["cells"][3])


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_page_reloaded_in_mid_run_gets_the_run_back(lab, run, server, folder, is_saved):
    queued = threading.Event()
    release = once_on_screen(lab, server, 1, CLEAN, "Cleaned after the reload.", lambda _: queued.wait(120) and "Next.")
    name = run("%%hive\nClean @df.", "%%hive\nAnd then?")
    release()
    expect(button(lab, 1, "Approve")).to_be_visible()
    if is_saved:
        lab.save()

    lab.page.reload()
    button(lab, 1, "Approve").click()
    expect(lab.output(1).locator(".hive-run")).to_contain_text("Cleaned after the reload.")
    expect(button(lab, 2, "Stop")).to_be_visible()
    button(lab, 1, "Undo").click()
    expect(lab.output(1).get_by_role("status")).to_contain_text("A cell is running")
    queued.set()
    expect(lab.output(2).locator(".hive-run")).to_contain_text("Next.")
    assert evaluated(lab, "len(df)") == "2"
    lab.save()
    saved = (folder / name).read_text()
    assert "Cleaned after the reload." in saved
    assert "widget" not in saved

    if is_saved:
        lab.page.reload()
    button(lab, 1, "Undo").click()
    expect(lab.output(1)).to_contain_text("Undone.")
    assert evaluated(lab, "len(df)") == "3"
    lab.save()
    assert "Undone." in (folder / name).read_text()


def test_a_run_that_ends_with_no_page_open_is_shown_on_return(lab, run, server):
    left = threading.Event()
    server.script(lambda _: left.wait(120) and "Ended meanwhile.")
    name = run("%%hive\nTake your time.")
    expect(lab.output(1).locator(".hive-footer")).to_contain_text("custom:scripted")
    lab.page.goto("about:blank")
    left.set()
    lab.show(name)
    expect(lab.output(1).locator(".hive-run")).to_contain_text("Ended meanwhile.")


def test_a_background_run_in_notebook_7_stays_live_while_other_cells_run(lab, run, server):
    server.script(CLEAN, "Cleaned.")
    run("%%hive --background\nClean @df.", "print('rows', len(df))", in_notebook_7=True)
    expect(lab.output(2)).to_contain_text("rows 3")
    button(lab, 1, "Always for this run").click()
    button(lab, 1, "Insert code").click()
    expect(lab.page.locator(".jp-Cell").nth(2).locator(".cm-content")).to_contain_text("df = df.dropna()")
    button(lab, 1, "Undo").click()
    expect(lab.output(1)).to_contain_text("Undone.")
