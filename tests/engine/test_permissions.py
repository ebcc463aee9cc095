"""Every role against every tool, with a model that ignores its tool list."""

import sqlite3
import time

import pytest

from hive_nb import Hive, HiveError
from tests.support.scripted import ScriptedServer, call, delegate, python, tool

READ = {"python", "read_file", "glob", "grep", "env", "web_fetch", "web_search", "look_up"}
CHANGE = {"keep", "in_kernel", "write_file", "edit_file", "bash", "mutate"}
ACT = READ | CHANGE | {"ask_user", "send_file"}
LEAD = {"python", "keep", "in_kernel", "agent", "task_stop", "send_message", "ask_user", "look_up", "mutate"}
ALLOWED = {"coordinator": LEAD} | dict.fromkeys(["explore", "plan", "planner", "reviewer"], READ)
ALLOWED |= dict.fromkeys(["general", "coder", "debugger"], ACT)


@pytest.mark.parametrize("approve", ["auto", "never"])
@pytest.mark.parametrize(
    ("role", "as_worker"), [*((role, False) for role in ALLOWED), *((role, True) for role in list(ALLOWED)[1:])]
)
def test_a_role_can_use_its_tools_and_no_other(server, project, monkeypatch, role, as_worker, approve):
    (project / "a.txt").write_text("old")
    namespace, mutated = {}, []
    with Hive(namespace=namespace) as hive, ScriptedServer() as web:
        monkeypatch.setenv("SEARXNG_URL", web.address)
        hive.web_hosts = ["127.0.0.1"]
        hive.tool(lambda: "found", name="look_up", read_only=True)
        hive.tool(lambda: mutated.append(1), name="mutate")
        attempts = {
            "python": ("python", {"code": "1"}),
            "keep": ("python", {"code": "kept = 1", "keep": ["kept"]}),
            "in_kernel": ("python", {"code": "direct = 1", "in_kernel": True}),
            "read_file": ("read_file", {"path": "a.txt"}),
            "glob": ("glob", {"pattern": "*"}),
            "grep": ("grep", {"pattern": "old"}),
            "env": ("env", {}),
            "web_fetch": ("web_fetch", {"url": web.address}),
            "web_search": ("web_search", {"query": "x"}),
            "write_file": ("write_file", {"path": "b.txt", "content": "x"}),
            "edit_file": ("edit_file", {"path": "a.txt", "old_text": "old", "new_text": "new"}),
            "bash": ("bash", {"command": "touch c.txt"}),
            "ask_user": ("ask_user", {"question": "?"}),
            "send_file": ("send_file", {"path": "a.txt"}),
            "send_message": ("send_message", {"message": "hi"}),
            "agent": ("agent", {"role": "explore", "task": "inner"}),
            "task_stop": ("task_stop", {"task_id": "w9"}),
            "look_up": ("look_up", {}),
            "mutate": ("mutate", {}),
        }
        results = []
        server.on("try them", call(*attempts.values()), lambda request: (results.extend(request.results), "ok")[1])
        server.script(*([delegate("try them", role=role)] if as_worker else []))
        server.otherwise = "ok"
        options = {"approve": approve, "on_approve": lambda _: True, "on_ask": lambda _: "yes"}
        result = hive.dispatch("go", **options) if as_worker else hive.dispatch("try them", role=role, **options)

    assert result.success, result.error
    allowed = ALLOWED[role] - (CHANGE | {"send_file"} if approve == "never" else set())
    assert {name for name, text in zip(attempts, results, strict=True) if not text.startswith("Refused")} == allowed
    effects = {
        "keep": "kept" in namespace,
        "in_kernel": "direct" in namespace,
        "write_file": (project / "b.txt").exists(),
        "edit_file": (project / "a.txt").read_text() == "new",
        "bash": (project / "c.txt").exists(),
        "mutate": bool(mutated),
    }
    assert {name for name, happened in effects.items() if happened} == allowed & CHANGE


def test_a_read_only_role_of_the_users_gains_nothing_through_a_worker(hive, server, project):
    folder = project / ".agents" / "roles"
    folder.mkdir(parents=True)
    (folder / "boss.md").write_text("---\ntools: [agent]\nread_only: true\n---\nLead.")
    server.script(delegate("write it", role="general"), "done")
    server.on("write it", tool("write_file", path="x.txt", content="x"), "tried")
    assert hive.dispatch("go", role="boss", approve="auto").success
    assert not (project / "x.txt").exists()


def test_with_nobody_to_ask_the_answer_is_no_and_the_run_fails_at_its_end(server):
    namespace = {"rows": [1, 2]}
    server.script(python("other = 5", keep=["other"]), python("rows = [1]", keep=["rows"]), "Cleaned!")
    with Hive(namespace=namespace) as hive:
        assert "--approve auto" in hive.dispatch("go").error
    assert namespace == {"rows": [1, 2]}


@pytest.mark.parametrize(("answer", "asked", "written"), [(True, 2, 2), ("always", 1, 2), (False, 2, 0), ("ok?", 2, 0)])
def test_only_a_clear_yes_approves_and_always_covers_the_rest(hive, server, project, answer, asked, written):
    server.script(call(*[("write_file", {"path": name, "content": "x"}) for name in "ab"]), "done")
    seen = []
    assert hive.dispatch("go", role="general", on_approve=lambda approval: (seen.append(approval), answer)[1]).success
    assert (len(seen), len(list(project.iterdir()))) == (asked, written)


def test_a_users_tool_gets_checked_arguments_on_the_users_thread(hive, server):
    connection = sqlite3.connect(":memory:")

    @hive.tool(read_only=True)
    def add(numbers: list[int], schema: str = "main") -> dict:
        """Add in SQL."""
        return {schema: connection.execute(f"SELECT {'+'.join(map(str, numbers))}").fetchone()[0]}

    server.script(call(("add", {"numbers": [1, 2]}), ("add", {"numbers": [1], "extra": 1})), "done")
    assert hive.dispatch("go").irreversible == []
    assert server.last.results[0] == '{"main":3}'
    assert "extra" in server.last.results[1]
    with pytest.raises(HiveError, match="built-in"):
        hive.tool(add, name="bash")


def test_a_users_tool_that_hangs_is_aborted(hive, server):
    hive.stall_timeout = 0.5
    hive.tool(lambda: time.sleep(100), name="hang")
    server.script(tool("hang"))
    result = hive.dispatch("go")
    assert "Stalled" in result.error
    assert result.irreversible == ["hang"]
