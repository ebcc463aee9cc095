import threading

import pytest
from playwright.sync_api import expect

from tests.support.lab import find_chromium, jupyter_lab
from tests.support.scripted import Say, delegate, python, tool

pytestmark = pytest.mark.timeout(240)
SETUP = "%load_ext hive_nb\nimport pandas as pd\ndf = pd.DataFrame({'price': [5, None, 10]})"


@pytest.fixture
def lab(server, project, tmp_path):
    if not (chromium := find_chromium()):
        pytest.skip("needs Chromium on PATH")
    with jupyter_lab(project, tmp_path / "lab-home", chromium) as opened:
        yield opened


def test_three_workers_show_live_and_the_output_survives_reopening(lab, server, hive, project):
    seen = threading.Event()
    answer = "Prices run from $5 to $10. <img src=x onerror='window.hacked = 1'>"
    server.script(delegate("check price", "check mix", "check churn"), answer)
    server.on("check price", python("df.price.max()"), Say("The top price is 10.", wait=seen))
    server.on("check mix", "The mix is **stable**.")
    server.on("check churn", Say("never", wait=200))
    lab.open(SETUP, "%%hive\nWhy did revenue fall in @df?")
    lab.run_all()

    live = lab.output(1).locator(".hive-live")
    expect(live.locator(".hive-worker")).to_have_count(3)
    expect(live.locator(".hive-worker").nth(0)).to_contain_text("10.0")
    expect(live.locator(".hive-worker").nth(1).locator("strong")).to_have_text("stable")
    expect(live.locator(".hive-footer")).to_contain_text("330 tokens")
    live.get_by_role("button", name="Stop w3").click()
    expect(live.locator(".hive-worker").nth(2)).to_contain_text("Stopped by the user")
    seen.set()
    expect(lab.output(1).locator(".hive-run")).to_contain_text(answer)
    assert hive.sql("SELECT status FROM agents ORDER BY name").status.tolist() == ["done", "done", "done", "stopped"]

    lab.save()
    assert "widget-view" not in (project / "test.ipynb").read_text()
    untrusted = (project / "test.ipynb").read_text().replace("Why did", "So why did")
    (project / "copy.ipynb").write_text(untrusted)
    lab.show("copy.ipynb")
    expect(lab.output(1)).to_contain_text(answer)
    lab.output(1).get_by_text("w1 explore").click()
    expect(lab.output(1).get_by_text("The top price is 10.")).to_be_visible()
    expect(lab.output(1).locator("mjx-container, img")).to_have_count(0)
    assert lab.page.evaluate("window.hacked") is None


def test_approving_denying_answering_and_stopping_by_button(lab, server):
    clean = python("df = df.dropna()", keep=["df"])
    server.script(clean, tool("ask_user", question="Drop the empty row?", options=["Yes", "No"]), clean, "Dropped.")
    server.script(python("while True: pass"))
    lab.open(SETUP, "%%hive\nClean @df.", "len(df)", "%%hive\nSpin.", "print('not reached')")
    lab.run_all()

    question = lab.output(1).locator(".hive-question")
    expect(question).to_contain_text("replace the variable df")
    question.get_by_role("button", name="Deny").click()
    question.get_by_label("Your answer").press_sequentially("do add a backup")
    question.get_by_label("Your answer").press("Enter")
    question.get_by_role("button", name="Approve").click()
    expect(lab.output(2)).to_contain_text("2")
    assert "declined" in server.requests[3].results[0]
    assert server.requests[3].results[1] == "do add a backup"

    expect(lab.output(3)).to_contain_text("while True")
    lab.output(3).get_by_role("button", name="Stop").click()
    expect(lab.output(3)).to_contain_text("HiveError: Stopped")
    expect(lab.output(4)).to_be_empty()


def test_a_background_run_stays_live_while_other_cells_run(lab, server):
    server.script(python("df = df.dropna()", keep=["df"]), "Cleaned.")
    lab.open(SETUP, "%%hive --background\nClean @df.", "print('rows', len(df))")
    lab.run_all()
    expect(lab.output(2)).to_contain_text("rows 3")
    lab.output(1).get_by_role("button", name="Always for this run").click()
    expect(lab.output(1).locator(".hive-run")).to_contain_text("%hive_undo")
