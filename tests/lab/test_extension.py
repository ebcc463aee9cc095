import re
import threading

import ipykernel
import pytest
from playwright.sync_api import expect

from tests.lab.driving import button
from tests.support.scripted import Say, delegate, python, tool

pytestmark = [pytest.mark.timeout(300), pytest.mark.xdist_group("lab-extension")]
LOAD = "%load_ext hive_nb"
HOSTILE = "<img src=x onerror='window.hacked = 1'>"
PRINTING_THREAD = """import os, threading, time
def work():
    print("before")
    while not os.path.exists("go"):
        time.sleep(0.05)
    print("after")
thread = threading.Thread(target=work)
thread.start()
thread.join()"""


def assert_nothing_ran(notebook):
    expect(notebook.panel.locator("img")).to_have_count(0)
    assert notebook.page.evaluate("window.hacked") is None


def test_chat_uses_the_notebooks_variables_and_asks_before_replacing_one(notebook):
    server, panel = notebook.server, notebook.panel
    answer = f"**Sorted** from $5 to $10. {HOSTILE} ![x](x.png)"
    server.script(python("prices = sorted(prices)", keep=["prices"]), answer, "It was 10.", Say("never", wait=200))
    notebook.open("prices = [10, 5]", "print(prices)")
    notebook.run(0)
    notebook.lab.command("hive:open-panel")
    expect(panel).to_contain_text("%load_ext hive_nb")
    expect(notebook.spend).to_be_hidden()
    button(panel, "Load Hive").click()

    notebook.say("Sort @prices.")
    expect(panel).to_contain_text("Hive wants to replace the variable prices")
    expect(notebook.spend).to_contain_text("waiting for you")
    button(panel, "Approve").click()
    expect(panel.locator("strong")).to_have_text("Sorted")
    expect(panel).to_contain_text(HOSTILE)
    expect(notebook.spend).to_have_text("$0.0002")
    assert_nothing_ran(notebook)
    notebook.run(1)
    expect(notebook.output(1)).to_have_text("[5, 10]")
    button(panel, "Insert code").click()
    assert "sorted(prices)" in notebook.sources()[2]

    notebook.say("And the highest?")
    expect(panel).to_contain_text("It was 10.")
    assert "Sort @prices." in str(server.last.messages)
    button(panel, "New chat").click()
    expect(panel.locator("article")).to_have_count(0)
    notebook.say("Something else.")
    server.wait_for(4)
    assert "Sort @prices." not in str(server.last.messages)
    button(panel, "Stop").click()
    expect(panel).to_contain_text("Stopped. No variable was changed.")


@pytest.mark.skipif(ipykernel.version_info < (7,), reason="its shell channel has no thread")
def test_a_chat_is_stopped_while_an_ordinary_cell_runs_and_that_cell_keeps_its_output(notebook):
    notebook.server.script(Say("never", wait=200))
    notebook.open(LOAD, PRINTING_THREAD)
    notebook.run(0)
    notebook.say("Think for a long time.")
    notebook.server.wait_for(1)
    notebook.run(1)
    expect(notebook.output(1)).to_have_text("before")
    button(notebook.panel, "Stop").click()
    expect(notebook.panel).to_contain_text("Stopped. No variable was changed.")
    expect(notebook.page.locator("#jp-main-statusbar")).to_contain_text("Busy")
    (notebook.folder / "go").touch()
    expect(notebook.output(1)).to_have_text("before after")


def test_a_blocking_cell_is_followed_answered_and_stopped_across_a_reload_and_a_restart(notebook):
    server, panel, released = notebook.server, notebook.panel, threading.Event()
    question = tool("ask_user", question=f"Which region? {HOSTILE}")
    server.script(question, delegate("check price", "check mix"), Say("never", wait=200), "Back again.")
    server.on("check price", Say("Prices held.", wait=released))
    server.on("check mix", Say("never", wait=200))
    notebook.open(LOAD, "%%hive\nWhy did revenue fall?", "print('not reached')")
    notebook.lab.run_all()
    expect(notebook.spend).to_contain_text("waiting for you")
    notebook.spend.click()
    expect(panel).to_contain_text("Why did revenue fall?")
    assert_nothing_ran(notebook)
    panel.get_by_label("Your answer").fill("North")
    panel.get_by_label("Your answer").press("Enter")
    expect(button(panel, "Stop w2")).to_be_visible()
    assert server.requests[1].results == ["North"]
    expect(notebook.tab("Memory")).to_contain_text("No memories yet")

    notebook.reload()
    runs = notebook.tab("Runs")
    runs.get_by_text("w1 explore").click()
    released.set()
    expect(runs.get_by_text("Prices held.")).to_be_visible()
    button(runs, "Stop w2").click()
    server.wait_for(5)
    button(runs, "Stop").click()
    expect(runs).to_contain_text("Stopped. No variable was changed.")
    expect(notebook.output(2)).to_be_empty()

    notebook.restart()
    expect(panel).to_contain_text("Hive is not loaded")
    expect(notebook.spend).to_be_hidden()
    notebook.run(0)
    expect(notebook.spend).to_have_text("$0.00")
    notebook.say("Are you there?")
    expect(panel).to_contain_text("Back again.")
    expect(notebook.output(0)).to_be_empty()


def test_memories_are_added_searched_edited_graphed_and_deleted(notebook):
    notebook.open(f"{LOAD}\n%hive_memory add Revenue excludes tax. {HOSTILE}")
    notebook.run(0)
    expect(notebook.output(0)).not_to_be_empty()
    memory = notebook.tab("Memory")
    entries = memory.locator(".hivelab-memory")
    expect(entries).to_contain_text([HOSTILE])
    assert_nothing_ran(notebook)

    button(memory, "Add a memory").click()
    text = memory.get_by_label("Memory", exact=True)
    text.fill('password = "hunter2hunter2"')
    button(memory, "Save").click()
    expect(notebook.panel.get_by_role("alert")).to_be_visible()
    text.fill("Active means an order in 90 days.")
    memory.get_by_label("Type").select_option("decision")
    button(memory, "Save").click()
    expect(entries).to_have_count(2)
    memory.get_by_label("Search memories").fill("orders")
    expect(entries).to_have_text([re.compile("90 days.*decision")])

    button(entries, "Edit").click()
    text.fill("Active customers placed an order this quarter.")
    button(memory, "Save").click()
    expect(entries).to_have_text([re.compile("this quarter.*decision")])
    button(memory, "Graph").click()
    expect(memory.locator(".hivelab-node")).to_contain_text(["supersedes 2", "90 days"])
    expect(memory.locator("path[data-type=supersedes]")).to_have_count(1)

    memory.get_by_label("Search memories").fill("tax")
    expect(entries).to_have_text([re.compile("^Revenue")])
    button(entries, "Delete").click()
    notebook.confirm()
    expect(memory).to_contain_text("No match")


def test_sessions_costs_and_setup_follow_the_active_notebook(notebook):
    server = notebook.server
    server.script(Say(f"Forty-two. {HOSTILE}", usage=(200_000, 25_000)), "A follow-up.", "In the chat.", "Continued.")
    notebook.open(LOAD, f"%%hive\nHow many rows? {HOSTILE}", "%hive And now?")
    notebook.run(0)
    notebook.run(1)
    expect(notebook.spend).to_have_text("$0.25")
    notebook.spend.click()
    cost = notebook.panel.get_by_role("tabpanel", name="Cost")
    expect(cost).to_contain_text("$0.25 on 1 call")
    expect(cost.locator(".hivelab-cost")).to_contain_text([re.compile("custom:scripted.*225,000 tokens")])
    for by, label in {"cell": HOSTILE, "day": re.compile(r"^\d{4}-\d\d-\d\d"), "role": "coordinator"}.items():
        cost.get_by_label("Group by").select_option(by)
        expect(cost.locator(".hivelab-cost")).to_contain_text([label])

    sessions = notebook.tab("Sessions")
    first = sessions.locator(".hivelab-session", has_text="How many rows?")
    expect(first).to_contain_text("in cells")
    button(sessions, "New session").click()
    first.get_by_text("How many rows?").click()
    expect(first).to_contain_text(f"Forty-two. {HOSTILE}")
    assert_nothing_ran(notebook)
    button(first, "Resume in cells").click()
    expect(first.locator(".hivelab-chip")).to_have_text("in cells")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("A follow-up.")
    assert "Forty-two" in str(server.last.messages)
    button(first, "Delete").click()
    notebook.confirm()
    expect(first).to_have_count(0)

    notebook.say("A chat to come back to.")
    button(notebook.panel, "New chat").click()
    notebook.tab("Sessions").get_by_text("A chat to come back to.").click()
    button(sessions, "Continue in chat").click()
    expect(notebook.panel.get_by_role("tabpanel", name="Chat")).to_contain_text("In the chat.")
    notebook.say("Go on.")
    expect(notebook.panel).to_contain_text("Continued.")
    assert "In the chat." in str(server.last.messages)

    setup = notebook.tab("Setup")
    expect(setup.get_by_label("This kernel")).to_contain_text("custom:scripted")
    addon = setup.get_by_label("Addons").locator(".hivelab-health").filter(has_text="memory")
    expect(addon.get_by_role("img", name="ok")).to_be_visible()
    expect(setup.get_by_label("Providers")).to_contain_text("Needs ANTHROPIC_API_KEY")

    notebook.open("1", name="other.ipynb")
    expect(notebook.panel).to_contain_text("Hive is not loaded")
    expect(notebook.spend).to_be_hidden()
    notebook.switch_to("test.ipynb")
    expect(notebook.tab("Chat")).to_contain_text("Continued.")
    notebook.tab("Sessions").get_by_text("A chat to come back to.").click()
    button(sessions, "Delete").click()
    notebook.confirm()
    expect(notebook.tab("Chat")).to_contain_text("Ask about your data")


def test_a_failed_cell_is_explained_and_fixed_without_showing_its_password(notebook):
    server, panel = notebook.server, notebook.panel
    broken = 'password = "hunter2hunter2"\nprint(len(pasword))'
    fix = 'A typo.\n\n```python\npassword = "[secret 1]"\nprint(len(password))\n```'
    server.script("It prints a length.", fix, fix)
    notebook.open(broken)
    expect(notebook.tool("Fix this cell's error")).to_have_attribute("aria-disabled", "true")
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("NameError")
    notebook.tool("Explain this cell").click()
    expect(panel).to_contain_text("It prints a length.")
    assert "len(pasword)" in server.last.prompt
    expect(button(panel, "New chat")).to_be_enabled()

    notebook.tool("Fix this cell's error").click()
    expect(panel.locator(".hivelab-offer")).to_contain_text("-print(len(pasword))\n+print(len(password))")
    assert "NameError" in server.last.prompt
    assert not any("hunter2" in str(request.body) for request in server.requests)
    button(panel, "Reject").click()
    expect(panel).to_contain_text("Rejected.")
    assert notebook.sources() == [broken]

    notebook.lab.command("hive:fix-error")
    expect(button(panel, "Accept")).to_be_visible()
    editor = notebook.cells.nth(0).locator(".cm-content")
    editor.press("Control+End")
    editor.press("#")
    button(panel, "Accept").click()
    expect(panel.get_by_role("alert")).to_contain_text("changed or deleted since")
    editor.press("Backspace")
    button(panel, "Accept").click()
    expect(panel).to_contain_text("Accepted.")
    assert notebook.sources() == [broken.replace("pasword", "password")]


def test_a_new_hive_cell_from_the_palette_is_highlighted_as_markdown_and_runs(notebook):
    page = notebook.page
    notebook.server.script("Here it is.")
    notebook.open("import math")
    notebook.lab.command("apputils:activate-command-palette")
    page.locator(".lm-CommandPalette-input").fill("New Hive Cell")
    page.locator(".lm-CommandPalette-item[data-command='hive:new-cell']").click()
    prompt = notebook.cells.nth(2).locator(".cm-content")
    expect(prompt).to_be_focused()
    page.keyboard.type("Explain **why** it's not in @sales")
    assert notebook.sources() == ["import math", LOAD, "%%hive\nExplain **why** it's not in @sales"]
    expect(prompt).to_have_attribute("data-language", "markdown")
    expect(prompt.get_by_text("why")).to_have_css("font-weight", "700")
    expect(prompt.locator(".hivelab-mention")).to_have_text("@sales")
    expect(notebook.cells.nth(0).locator(".cm-content")).to_have_attribute("data-language", "python")
    page.keyboard.press("Control+Enter")
    expect(notebook.output(2)).to_contain_text("Here it is.")
    prompt.fill("x = 1")
    expect(prompt).to_have_attribute("data-language", "python")
