"""`hive-nb mcp`, through the official client."""

import json
import subprocess
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import httpx
import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from tests.server.serving import HIVE_NB, TOKEN, Served
from tests.support.scripted import Say, tool

ROOTS = ["memory", "kg", "session", "board", "preset", "agent", "events", "fs", "git", "web", "multi"]


class User:
    def __init__(self, action="accept", **content):
        self.action, self.content, self.asked = action, content, []

    async def __call__(self, context, params):
        self.asked.append(params.message)
        return types.ElicitResult(action=self.action, content=self.content)


class Caller:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {each.name: each for each in self._portal.call(self._client.list_tools).tools}

    def text(self, name, command=None, /, *, fails=False, **arguments):
        arguments |= {"command": command} if command else {}
        result = self._portal.call(partial(self._client.call_tool, name, arguments))
        assert result.is_error == fails, result.content[0].text
        return result.content[0].text

    def __call__(self, *words, **arguments):
        return json.loads(self.text(*words, **arguments))


@contextmanager
def calling(transport, **options):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(transport, **options)) as client:
        yield Caller(portal, client)


def stdio(site, *flags):
    return StdioServerParameters(command=HIVE_NB[0], args=[*HIVE_NB[1:], "mcp", *flags], **site.options)


@asynccontextmanager
async def http(served):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False) as client,
        streamable_http_client(served.url, http_client=client) as streams,
    ):
        yield streams


@pytest.fixture(scope="module")
def served(site):
    with Served("mcp", "--http", **site.options) as started:
        yield started
        assert "Traceback" not in started.log


@pytest.fixture(scope="module")
def call(site):
    """Over stdio, from a client that cannot ask its user."""
    with calling(stdio(site)) as caller:
        yield caller


def test_roots_come_first_and_addons_tools_after(call):
    tools = list(call.tools())
    assert tools[: len(ROOTS)] == ROOTS
    assert "double" in tools
    assert call("double", number=21) == 42
    assert "must be of type integer" in call.text("double", number="x", fails=True)
    assert "search(query" in call.text("memory", "help")
    assert "search" in call.text("memory", "serach", fails=True)
    assert "There is no tool" in call.text("bash", "ls", fails=True)


def test_memory_and_the_graph(call):
    old = call("memory", "add", content="Active means an order in 90 days.", tags=["terms"], duration="long")["id"]
    new = call("memory", "add", content="Returns do not count as orders.", type="convention")["id"]
    assert call("memory", "search", query="active")[0]["id"] == old
    assert [row["id"] for row in call("memory", "query", tags=["terms"])] == [old]
    assert call("memory", "get", id=old)["expires_at"]
    call("memory", "kg edge", **{"from": new, "to": old, "relation": "refines"})
    assert call("kg", "traverse", start_node=old)["edges"] == [{"source": new, "type": "refines", "target": old}]
    assert call("kg", "remove-edge", **{"from": new, "to": old}) == {"removed": 1}
    call("memory", "delete", id=new)
    call.text("memory", "get", id=new, fails=True)
    assert "Not saved" in call.text("memory", "add", content="Use dummy-shop-key-123456.", fails=True)


def test_a_wrap_of_the_clients_notes_reaches_the_next_catchup(call, site):
    learned = [{"text": "Invoices are in cents.", "type": "fact"}]
    site.model.on("I fixed invoices.", json.dumps({"summary": "Fixed.", "learned": learned, "open": ["Refunds."]}))
    assert "Refunds." in call.text("session", "wrap", notes="I fixed invoices.")
    assert "Invoices are in cents." in call.text("project", "session catchup")
    wrapped = next(row["id"] for row in call("session", "list") if row["runs"])
    assert call("session", "show", session=wrapped)[0]["answer"] == "I fixed invoices."


def test_tools_keep_their_confinement_redaction_and_hooks_and_call_no_model(call, site):
    calls = len(site.model.requests)
    (site.project / "notes.txt").write_text("the key is dummy-shop-key-123456\n")
    (site.project / "forbidden.txt").write_text("hidden")
    (site.project.parent / "outside.txt").write_text("hidden")
    assert "the key is [secret]" in call.text("fs", "read", path="notes.txt")
    assert "notes.txt" in call.text("fs", "grep", pattern="the key")
    assert "hidden" not in call.text("fs", "read", path="../outside.txt", fails=True)
    assert "the guard says no" in call.text("fs", "read", path="forbidden.txt", fails=True)
    assert "--approve auto" in call.text("fs", "write", path="new.txt", content="x", fails=True)
    call.text("web", "fetch", url=site.model.url, fails=True)
    assert not (site.project / "new.txt").exists()
    assert len(site.model.requests) == calls


def test_an_agent_is_watched_continued_and_held_to_its_budget(call, site):
    assert "reviewer" in [row["name"] for row in call("preset", "list")]
    site.model.on("count", tool("double", number=4), Say("Eight.", usage=(100_000, 0)))
    call("swarm", "agent spawn", task="count", name="bee", role="explore", presets=["reviewer"], max_budget_usd=0.5)
    ended = call("agent", "collect", agent_id="bee")
    assert (ended["status"], ended["text"], ended["tool_calls"]) == ("done", "Eight.", 1)
    assert ended["remaining_usd"] == pytest.approx(0.4, abs=0.001)
    assert call("preset", "get", name="reviewer")["prompt"] in site.model.last.messages[0]["content"]
    assert "double: 8" in [entry["detail"] for entry in call("events", "tail", agent_id="bee")]

    site.model.on("more", Say("Sixteen.", usage=(399_000, 0)))
    for prompt, status in (("more", "done"), ("and then", "capped")):
        call("agent", "dispatch", agent_id="bee", prompt=prompt)
        assert call("agent", "collect", agent_id="bee")["status"] == status
    assert site.model.last.results == ["8"]
    assert "--budget" in call.text("agent", "spawn", task="count", max_budget_usd=3, fails=True)


def test_an_agent_can_be_killed(call, site):
    site.model.on("forever", Say("word " * 3000, pause=0.02))
    id = call("agent", "spawn", task="forever")["agent_id"]
    assert call("agent", "collect", agent_id=id, timeout=0.1)["status"] == "running"
    assert call("agent", "kill", agent_id=id)["status"] == "stopped"
    assert id not in [row["agent_id"] for row in call("agent", "status")]


def test_multi_follows_dependencies_and_skips_what_a_failure_blocks(call):
    operations = [
        {"id": "last", "tool": "double", "number": 2, "depends_on": ["first"]},
        {"id": "first", "tool": "double", "arguments": {"number": 1}},
        {"id": "bad", "tool": "fs", "command": "read", "path": "missing"},
        {"id": "blocked", "tool": "double", "number": 3, "depends_on": ["bad"]},
    ]
    results = {row["id"]: row["result"] for row in call("multi", operations=operations, fails=True)}
    assert list(results) == call("multi", operations=operations, dry_run=True)["order"]
    assert list(results).index("first") < list(results).index("last")
    assert (results["last"], results["blocked"]) == ("4", "Skipped, because bad failed.")
    assert call("multi", tool="double", number=5)[0]["result"] == "10"
    operations[1]["depends_on"] = ["last"]
    assert "wait for each other" in call.text("multi", operations=operations, fails=True)


def test_http_needs_the_token_and_its_own_origin(served):
    assert httpx.post(served.url, json={}, trust_env=False).status_code == 401
    assert served.http.post(served.url, json={}, headers={"origin": "https://other.example"}).status_code == 403


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_approvals_and_questions_go_to_the_clients_user(served, site, mode):
    user, file = User("decline", answer="blue"), site.project / f"{mode}.txt"
    with calling(http(served), mode=mode, elicitation_callback=user) as call:
        assert "declined" in call.text("fs", "write", path=file.name, content="new", fails=True)
        assert not file.exists()
        user.action = "accept"
        call.text("fs", "write", path=file.name, content="new")
        assert file.read_text() == "new"
        assert file.name in user.asked[-1]

        site.model.on(f"ask {mode}", tool("ask_user", question="Which colour?"), "Noted.")
        id = call("agent", "spawn", task=f"ask {mode}")["agent_id"]
        assert call("agent", "collect", agent_id=id)["status"] == "done"
        assert (user.asked[2:], site.model.last.results) == (["Which colour?"], ["blue"])


def test_git_is_approved_and_its_arguments_stay_text(served, site):
    git = partial(subprocess.check_output, cwd=site.project, text=True)
    git(["git", "init", "--quiet"])
    (home := site.project.with_name("user")).mkdir(exist_ok=True)
    (home / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    (site.project / "--all").write_text("text")
    user, message = User(), "Add $(touch injected); it"
    with calling(http(served), elicitation_callback=user) as call:
        call.text("git", "stage", files=["--all"])
        call.text("git", "commit", message=message)
        assert f"Ada: {message}" in call.text("git", "log")
    assert len(user.asked) == 3
    assert git(["git", "ls-files"]).split() == ["--all"]
    assert not (site.project / "injected").exists()


def test_a_read_only_server_with_no_model_hides_tools_that_stay_callable(own_site):
    del own_site.env["HIVE_MODEL"], own_site.env["HIVE_BASE_URL"]
    own_site.env["HIVE_VISIBLE_TOOLS"] = '["fs", "mem*"]'
    with calling(stdio(own_site, "--approve", "never")) as call:
        tools = call.tools()
        assert list(tools) == ["memory", "fs"]
        assert "write" not in tools["fs"].input_schema["properties"]["command"]["enum"]
        assert call("double", number=1) == 2
        assert "read-only" in call.text("fs", "write", path="x", content="x", fails=True)
        assert "read-only" in call.text("memory", "add", content="A fact.", fails=True)
