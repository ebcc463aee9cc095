"""A damaged file gives a result or one clear line, and costs nothing that was good."""

import json
import os
import re
import warnings
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hive_nb.mcp_bridge.entries import read_entries
from hive_nb.runner.instructions import load_roles
from hive_nb.skills.skill import read_skill
from hive_nb.store.journal import Journal, read_records
from hive_nb.swarm.conf import read_conf
from tests.faults.mangling import examples, mangled_json, result_or_one_line, soup, spliced
from tests.support.scripted import tool

MEMORY = {
    "id": "a",
    "text": "Active means an order in 90 days",
    "type": "fact",
    "importance": 5,
    "tags": ["x"],
    "project": "shop",
    "source": "me",
    "created_at": "2026-01-01",
    "expires_at": "2036-01-01",
    "uses": 1,
    "links": "related_to:a",
}
SERVER = {"command": "x", "args": ["${A:-b}"], "env": {"A": "b"}, "cwd": ".", "type": "stdio", "timeoutSeconds": 5}
WHEN = "2026-01-01T00:00:00Z"
TASK = {
    "id": "a-1",
    "title": "Load",
    "status": "open",
    "priority": 1,
    "issue_type": "task",
    "assignee": "me",
    "created_at": WHEN,
    "updated_at": WHEN,
    "defer_until": WHEN,
    "labels": ["x"],
    "estimated_minutes": 5,
    "dependencies": [{"issue_id": "a-1", "depends_on_id": "a-2", "type": "waits-for", "metadata": "{}"}],
    "comments": [{"author": "me", "text": "Soon", "created_at": WHEN}],
    "hive": {"lease_until": WHEN, "attempts": 1},
}
FRONT_MATTER = soup(
    *(f"\n{name}:" for name in ("name", "description", "tools", "max_turns", "read_only", "model", "tags", "version")),
    *("x", "1", "-1", "0x", "1e999", "true", "2030-13-45", "[", "]", "{", "}", "\n  -", "&a", "*a", "?", "|", "<<:"),
    *(
        "!!int",
        "!!float",
        "!!timestamp",
        "!!binary",
        "!!set",
        "!!bool",
        "1:" * 300 + "1.0",
        "[" * 30,
        "0x" + "f" * 5000,
    ),
).map(lambda text: f"---\nname: x\ndescription: y\n{text}\n---\nDo it.".encode(errors="surrogatepass"))


def damaged(value):
    return mangled_json(value) | mangled_json(value) | spliced(json.dumps(value).encode())


def answer_after_a_call(server):
    server.otherwise = lambda request: "ok" if request.results else tool("cells")


def test_a_damaged_journal_gives_every_line_that_is_whole(hive, tmp_path):
    folder = Path(f"{hive.configuration().db}.journals")

    @examples(8)
    @given(st.data())
    def fold(data):
        journal, run = Journal(folder), os.urandom(8).hex()
        for number in range(5):
            journal.append("calls", {"id": f"{run}-{number}", "run_id": run, "error": "é\u2028\r\n"})
        journal.close()
        good = journal.path.read_bytes()
        start, end = sorted(data.draw(st.lists(st.integers(0, len(good)), min_size=2, max_size=2)))
        bad = good[:start] + data.draw(st.sampled_from([b"", b"\0" * 9, b"\n00000000 \n", b"\xff"])) + good[end:]
        journal.path.write_bytes(bad)
        whole = [line for line in good.splitlines() if line in bad.split(b"\n")[:-1]]
        with warnings.catch_warnings(action="ignore"):
            assert len(hive.sql("FROM calls WHERE run_id = ?", [run])) == len(whole)

    fold()


def test_a_checksum_of_nothing_is_a_damaged_line():
    assert list(read_records(b"00000000 \n")) == [None]


def test_a_damaged_recording_costs_only_itself(hive, server):
    answer_after_a_call(server)
    hive.dispatch("Go", replay="auto", cell_id="cell")
    (file,) = hive.configuration().home.glob("recordings/*/*.jsonl")
    good = file.read_bytes()

    @examples(40)
    @given(spliced(good.strip()) | st.sampled_from([b"null", b"7", b"[]", b"{}", b'{"format": 1}', b"[" * 100_000]))
    def replay(line):
        file.write_bytes(good + b"\n" + line)
        result = hive.dispatch("Go", replay="auto", cell_id="cell")
        assert result.success, result.error

    replay()


def test_a_damaged_session_file(hive, server, project):
    answer_after_a_call(server)
    hive.dispatch("Go", session="shared", replay="auto", cell_id="cell")
    file = hive.sessions.export(project / "session.json", "shared")

    @examples(20)
    @given(damaged(json.loads(file.read_bytes())))
    def import_and_go_on(content):
        file.write_bytes(content)
        with result_or_one_line():
            session = hive.sessions.import_(file)
            hive.sessions.export(project / "again.md", session)
            hive.sessions.export(project / "again.json", session)
            hive.sessions.resume(session)
            for result in (hive.dispatch("More", follow_up=True), hive.dispatch("Go", replay="auto", cell_id="cell")):
                assert result.success, result.error

    import_and_go_on()
    assert hive.sessions.show("shared").answer.tolist() == ["ok"]


@examples(40)
@given(damaged([MEMORY]) | spliced(f"{','.join(MEMORY)}\n{','.join(map(str, MEMORY.values()))}\n".encode()))
def test_a_damaged_memory_file_is_imported_whole_or_not_at_all(hive, project, content):
    (project / "memories.txt").write_bytes(content)
    before, added = len(hive.memory.list(all=True)), 0
    with result_or_one_line():
        added = hive.memory.import_("memories.txt").added
    assert 0 <= len(hive.memory.list(all=True)) - before <= added


@examples(60)
@given(FRONT_MATTER)
def test_front_matter(hive, project, content):
    roles = hive.configuration().home / "roles"
    roles.mkdir(parents=True, exist_ok=True)
    (roles / "good.md").write_text("Be good.")
    (roles / "bad.md").write_bytes(content)
    faults = []
    assert "good" in load_roles(hive.configuration(), {}, faults.append)
    assert not re.search("\n", "".join(faults))
    with result_or_one_line():
        assert read_skill(roles / "bad.md", "user").instructions == "Do it."


@examples(100)
@given(damaged({"mcpServers": {"a": SERVER, "b": {"url": "http://127.0.0.1/?k=v", "headers": {"A": "b"}}}}))
def test_a_damaged_mcp_file_costs_only_its_own_servers(content):
    good = json.dumps({"mcpServers": {"good": SERVER}}).encode()
    entries, faults = read_entries({Path("mine"): good, Path("theirs"): content}, {})
    assert "good" in entries
    assert all(entry.redactor() for entry in entries.values())
    assert "\n" not in "".join(faults)


@examples(15)
@given(damaged(TASK))
def test_a_damaged_beads_file_leaves_the_board_readable(hive, project, content):
    folder = project / os.urandom(8).hex()
    folder.mkdir()
    hive.project = str(folder)
    (folder / "in.jsonl").write_bytes(b'{"id": "a-2", "title": "Good"}\n' + content)
    added = 0
    with result_or_one_line():
        added = hive.board.import_file(folder / "in.jsonl").added
    for listing in (hive.board.ready, hive.board.critical_path, hive.board.history):
        assert len(listing()) <= 2
    assert len(hive.board.list()) == hive.board.export(folder / "out.jsonl") == added
    assert len(hive.sql("FROM tasks WHERE project = ?", [str(folder)])) == added


@examples(60)
@given(soup("CONF_A", "export", "=", "#", "“", "$(x)", "\r\n"))
def test_a_damaged_swarm_setting_costs_only_itself(project, text):
    (project / ".beehive.conf").write_bytes(f"{text}\nCONF_B='good' # yes".encode(errors="surrogatepass"))
    with result_or_one_line():
        assert read_conf(project)["CONF_B"] == "good"
