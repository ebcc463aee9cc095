"""The board from a shell, a kernel, an agent, an MCP client and SQL."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from mcp import StdioServerParameters

from hive_nb import Hive
from hive_nb.cli.main import main
from tests.board.samples import issue, link, write
from tests.server.test_mcp import calling
from tests.support.scripted import call, delegate, tool, wait_until


@pytest.fixture
def shell(capsys):
    def run(*words, status=0):
        assert main(["board", *words]) == status
        out, error = capsys.readouterr()
        return error if status == 1 else json.loads(out) if "--json" in words else out

    return run


def test_ready_json_has_beads_shape_and_loads_no_heavy_library(board):
    child = issue("t-1.1", labels=["b", "a"], dependencies=[link("t-1", "parent-child")], comments=[{"text": "Hi"}])
    board.import_file(write([issue("t-1", status="blocked"), {"_type": "issue", **child}]))
    board.add("Later", after="t-1.1")
    command = [sys.executable, "-X", "importtime", "-m", "hive_nb", "board", "ready", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    del child["comments"]
    counts = {"dependency_count": 0, "dependent_count": 1, "comment_count": 1}
    assert json.loads(done.stdout) == [child | counts | {"issue_type": "task", "labels": ["a", "b"], "parent": "t-1"}]
    assert not {"pandas", "duckdb", "httpx", "IPython"} & set(done.stderr.split())


def test_a_task_from_start_to_finish_in_a_shell(shell, monkeypatch):
    id = shell("add", "Fix", "the", "--priority", "P1", "login", "--labels", "a,b", "--json")["id"]
    assert shell("ready") == f"{id} [P1] Fix the login: task, ready\n"
    shell("assign", id, "bee-1")
    monkeypatch.setenv("BD_ACTOR", "bee-1")
    assert shell("--json", "claim", "--lease", "5m")["assignee"] == "bee-1"
    shell("submit", id, "--", "--lf", "passes\x1b[2J")
    assert shell("claim", "--json", status=3) is None
    assert "bees may not close" in shell("close", id, status=1)
    assert "cannot act as another" in shell("close", id, "--actor", "queen", status=1)
    monkeypatch.delenv("BD_ACTOR")
    assert r"bee-1: Submitted: --lf passes\x1b[2J" in shell("show", id)
    assert shell("health", "--json") == [f"Submitted, and not yet verified: {id}."]
    shell("verify", id, "Checked")
    assert [event["actor"] for event in shell("history", id, "--json")] == ["user", "user", "bee-1", "bee-1", "user"]
    assert json.loads(shell("export"))["close_reason"] == "Checked"
    assert shell() == "1 of 1 task finished.\n"
    assert "Did you mean ready" in shell("redy", status=1)


def test_the_magic_takes_text_literally_and_follows_other_processes(kernel, board):
    title = 'Why is "{x}" $5 under pytest --lf # 12?'
    kernel.must("%hive_board add --type epic Big plan")
    for _ in range(2):
        cell = kernel.must(f"id = %hive_board add {title} --parent 'Big plan' --description It's -- odd --priority=0")
    assert "Already there" in cell.text
    task = board.get(kernel.value("id"))
    assert (task.title, task.description, task.priority) == (title, "It's -- odd", 0)
    assert board.get(task.parent).title == "Big plan"
    assert "Did you mean --priority" in kernel.run("%hive_board add Another --priorty 1").error
    assert "Write it as: comment ID TEXT" in kernel.run(f"%hive_board comment {task.id}").error
    kernel.must(f"%hive_board comment {task.id} -- --priority is text")
    assert board.get(task.id).comments[0].text == "--priority is text"
    kernel.must("frame = %hive_board ready --limit 1")
    assert kernel.value("frame.title.tolist()") == [title]

    board.add("<script>alert(1)</script>")
    cell = kernel.must("%hive_board")
    assert "&lt;script&gt;" in cell.shown("text/html")
    assert "<script>" not in cell.shown("text/html")
    assert "0 of 2 tasks finished" in cell.text
    board.close(task.id)
    kinds = set()

    def both_views_were_redrawn():
        message = kernel.client.get_iopub_msg(timeout=30)
        if "1 of 2 tasks finished" in str(message["content"]):
            kinds.add(message["msg_type"])
        return kinds == {"comm_msg", "update_display_data"}

    wait_until(both_views_were_redrawn)


def test_the_board_role_plans_and_other_agents_are_not_offered_its_tools(hive, server, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "dummy-shop-key-123456")
    server.script(delegate("Plan it", role="board"), "Planned.")
    plan = [
        {"title": "Epic", "type": "epic"},
        {"title": "Load", "parent": "Epic", "description": "Use dummy-shop-key-123456"},
        {"title": "Chart", "parent": "Epic", "after": ["Load"], "assignee": "", "labels": []},
    ]
    adding = call(*[("change_board", {"action": "add", **fields}) for fields in plan])
    server.on("Plan it", adding, tool("read_board", view="path"), lambda request: request.results[-1])
    result = hive.dispatch("Put a plan on the board")

    assert result.success, result.error
    assert not [name for name in server.requests[0].tools if "board" in name]
    assert "Chart: task, waiting" in server.requests[-1].results[-1]
    assert hive.board.critical_path().title.tolist() == ["Load", "Chart"]
    assert set(hive.board.history().actor) == {"agent"}
    assert "dummy-shop-key" not in hive.board.get("Load").line


def test_a_read_only_run_reads_the_board_and_cannot_change_it(hive, server):
    id = hive.board.add("Load")
    server.script(call(("change_board", {"action": "close", "id": id}), ("read_board", {"view": "ready"})), "Done.")
    assert hive.dispatch("Close it", role="board", approve="never").success
    refusal, listing = server.requests[-1].results
    assert "read-only" in refusal
    assert listing == f"{id} [P2] Load: task, ready"


def test_a_run_that_read_the_board_replays_until_the_board_changes(hive, server):
    id = hive.board.add("Load")
    server.script(tool("read_board", view="overview"), "One is ready.", "All done.")

    def ask():
        with Hive() as again:
            result = again.dispatch("How is it going?", role="board", replay="auto")
            return result.text, result.replayed

    assert [ask(), ask()] == [("One is ready.", False), ("One is ready.", True)]
    hive.board.close(id)
    assert ask() == ("All done.", False)


def test_an_mcp_client_works_the_board_under_either_name(board, project):
    server = StdioServerParameters(command=sys.executable, args=["-m", "hive_nb", "mcp"], env=dict(os.environ))
    with calling(server) as mcp:
        id = mcp("project", "kanban create", title="Load", priority="high")["id"]
        later = mcp("board", "create", title="Chart", after=[id])["id"]
        assert [(task["id"], task["priority"]) for task in mcp("board", "ready")] == [(id, 1)]
        assert mcp("board", "claim", actor="ann")["id"] == id
        assert mcp.text("board", "claim") == "There is nothing to claim."
        assert "does not hold" in mcp.text("board", "submit", task_id=id, text="Mine", fails=True)
        assert mcp("kanban", "update", task_id=id, new_status="inreview")["stage"] == "submitted"
        assert "cycle" in mcp.text("board", "update", task_id=id, after=[later], fails=True)
        mcp("kanban", "update", task_id=id, new_status="done")
        assert mcp.text("board", "status").startswith("1 of 2 tasks finished.")
    assert board.ready().id.tolist() == [later]


def test_the_tables_follow_changes_and_deletions(hive, board):
    board.import_file(write([issue("odd id"), issue("t-2", labels=["x"], dependencies=[link("odd id")])]))
    assert hive.sql("SELECT task_id, depends_on_id FROM task_dependencies").values.tolist() == [["t-2", "odd id"]]
    board.comment("t-2", "Hello")
    board.delete("odd id")
    assert hive.sql("SELECT id, is_ready, labels[1] FROM tasks").values.tolist() == [["t-2", True, "x"]]
    assert hive.sql("SELECT author, text FROM task_comments").values.tolist() == [["user", "Hello"]]
    assert hive.sql("FROM task_history ORDER BY number").event.tolist() == board.history().event.tolist()


def test_a_store_written_by_version_0_1_0_opens_whole(tmp_path):
    """It has two runs, of which the second is still in its journal, two linked memories and a schedule."""
    with tarfile.open(Path(__file__).with_name("store-0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path / "old", filter="data")
    expected = json.loads((tmp_path / "old/tables.json").read_text())
    with Hive(home=str(tmp_path / "old")) as hive:
        hive.board.add("New")
        for table, rows in expected.items():
            query = f"SELECT md5(regexp_replace(t::VARCHAR, '[0-9-]{{10}} [0-9:.+-]+', '', 'g')) FROM {table} t"
            assert sorted(hive.sql(query).iloc[:, 0]) == rows, table
        assert hive.sql("FROM runs ORDER BY started_at").answer.tolist() == ["One.", "Two."]
        assert hive.sql("FROM tasks").title.tolist() == ["New"]
        assert hive.memory.search("active customer").text.tolist() == ["Active means an order in 90 days"]
