"""init, upgrade, status, validate, and the procedures that need no model."""

import json
import re

import pytest

from hive_nb import Hive
from hive_nb.errors import HiveError
from hive_nb.swarm import procedures
from hive_nb.swarm.duties import BeeDuties, QueenDuties
from hive_nb.swarm.procedures import PROCEDURES, procedure_text, rules
from tests.swarm.at_the_prompt import files_in, make_repository, swarm

SESSIONS = "plans/_meta/sessions.jsonl"


@pytest.fixture
def next_release(monkeypatch):
    def release(ending):
        packaged = procedures.packaged
        monkeypatch.setattr(procedures, "packaged", lambda name: packaged(name) + ending)

    return release


@pytest.fixture
def board(project):
    make_repository(project)
    with Hive() as hive:
        yield hive.board


def put(project, name, text):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(text)


def test_init_adds_only_what_is_missing(project):
    for name in ("CLAUDE.md", ".gitignore", ".claude/commands/review.md"):
        put(project, name, ".hive/ is mine")
    mine = files_in(project)
    assert "add    .skills/bee.md" in swarm("--init", "--dry-run").out
    assert files_in(project) == mine

    assert swarm("--init").status == 0
    made = files_in(project)
    assert made.items() >= mine.items()
    assert {".skills/bee.md", ".skills/queen.md", "plans/TEMPLATE.md", SESSIONS} < made.keys()
    assert len(PROCEDURES) == len(list(project.glob(".claude/commands/*.md"))) == 8
    assert (project / "plans/completed").is_dir()
    assert procedure_text(project, "buzz") in made[".claude/commands/buzz.md"].decode()
    assert "Hidden dependencies" in procedure_text(project, "review")
    assert swarm("init").status == 0
    assert files_in(project) == made


def test_init_in_a_workspace(project):
    for name in ("api", "web"):
        make_repository(project / name)
    put(project, "web/CLAUDE.md", "Mine")
    swarm("init")
    assert re.findall(r"`(\w+)/`", (project / "CLAUDE.md").read_text()) == ["api", "web"]
    assert (project / "api/CLAUDE.md").read_text().startswith("# api")
    assert (project / "web/CLAUDE.md").read_text() == "Mine"


def test_upgrade_replaces_our_text_and_keeps_edits(project, next_release):
    swarm("init")
    put(project, ".skills/bee.md", "Write tests first.")
    queen = project / ".skills/queen.md"
    queen.write_bytes(b"\xef\xbb\xbf" + queen.read_bytes().replace(b"\n", b"\r\n"))
    assert "edited" in swarm("upgrade").out
    assert not list(project.rglob("*.new"))

    next_release("Two.")
    before = files_in(project)
    assert {"action": "update", "path": ".skills/queen.md", "note": ""} in swarm("upgrade", "--dry-run", "--json").json
    assert files_in(project) == before
    assert ".skills/bee.md.new" in swarm("--upgrade").out
    assert queen.read_text().endswith("Two.")
    assert (project / ".skills/bee.md.new").read_text().endswith("Two.")
    assert rules(project, "bee") == "Write tests first."

    put(project, ".skills/bee.md.new", "Half merged")
    next_release("Three.")
    swarm("upgrade")
    assert (project / ".skills/bee.md.new").read_text() == "Half merged"
    assert (project / ".skills/bee.md.new2").read_text().endswith("Three.")


def test_upgrade_of_beehives_project_loses_nothing(project):
    for name in (".skills/bee.md", ".claude/commands/sting.md", ".hive/skills/a/SKILL.md", "WORKSPACE.md", SESSIONS):
        put(project, name, "Run bd ready.")
    put(project, ".gitignore", ".hive/\n")
    put(project, ".beads/issues.jsonl", "")
    theirs = files_in(project)
    typed = swarm("--upgrade")
    assert "hive-nb board import .beads/issues.jsonl" in typed.out
    assert files_in(project).items() >= theirs.items()
    assert rules(project, "bee") == (project / ".skills/bee.md.new").read_text().strip()
    swarm("upgrade")
    assert "bd ready" not in rules(project, "bee")
    put(project, ".skills/bee.md", "Merged by me.")
    assert rules(project, "bee") == "Merged by me."


@pytest.mark.parametrize("link", [".claude", ".skills/bee.md", "plans", SESSIONS, "CLAUDE.md"])
@pytest.mark.parametrize("exists", [True, False])
def test_nothing_is_written_through_a_link_out_of_the_project(project, tmp_path, link, exists):
    outside = tmp_path / "outside"
    outside.mkdir()
    if exists and "." in link[1:]:
        (outside / "target").write_text("Private")
    elif exists:
        (outside / "target").mkdir()
    (project / link).parent.mkdir(parents=True, exist_ok=True)
    (project / link).symlink_to(outside / "target")
    before = files_in(outside)
    complaints = "".join(swarm(command).err for command in ("init", "upgrade", "session-report"))
    assert files_in(outside) == before
    assert "is a link" in complaints or link == "CLAUDE.md"


def test_an_edited_procedure_is_used_but_never_read_through_a_link(project, tmp_path):
    swarm("init")
    put(project, ".claude/commands/deep-plan.md", "---\ndescription: x\n---\nAsk Ann.")
    assert procedure_text(project, "/Deep_Plan") == "Ask Ann."
    (tmp_path / "private").write_text("Private")
    (project / ".skills/bee.md").unlink()
    (project / ".skills/bee.md").symlink_to(tmp_path / "private")
    with pytest.raises(HiveError, match="is a link"):
        rules(project, "bee")
    with pytest.raises(HiveError, match="Did you mean bedtime"):
        procedure_text(project, "bed-time")


def test_the_texts_name_only_tools_that_their_readers_have(project):
    def has(duties, word):
        return word in PROCEDURES or word in ("summary", "resume") or hasattr(duties, word)

    readers = {rules(project, "bee"): [BeeDuties], rules(project, "queen"): [QueenDuties]}
    for name, procedure in PROCEDURES.items():
        readers[procedure_text(project, name)] = [QueenDuties, *[BeeDuties] * (not procedure.queen_only)]
    for text, roles in readers.items():
        named = re.findall(r"`([^`]+)`", text)
        assert named
        assert [word for word in named if not any(has(role, word) for role in roles)] == []


def test_status_has_beehives_shape(board):
    first, done = board.add("First"), board.add("Done")
    second = board.add("Second \x1b[2J", after=[first])
    board.assign(first, "bee-1")
    board.verify(done, "Fine")
    status = swarm("--status", "--json").json
    assert status["project"] == "project"
    assert {issue["id"] for issue in status["issues"]} == {first, second, done}
    assert [issue["id"] for issue in status["ready"]] == [first]
    item = {"agent": "bee-1", "status": "open", "item_id": first, "title": "First"}
    assert status["agents"] == [{"agent": "bee-1", "items": [item]}]
    words = swarm("status").out
    assert second in words
    assert done not in words
    assert "\x1b" not in words


def test_validate_tells_the_truth_in_its_status(project, board):
    board.add("One")
    assert "board: 1 task, 1 open" in swarm("--validate").out
    put(project, SESSIONS, '\ufeff{"summary": "a\u2028b"}\r\n\r\n')
    assert swarm("validate", "--json").json["valid"]
    put(project, SESSIONS, "{}\n\n{cut")
    put(project, ".beehive.conf", "CONF_BEES=9")
    typed = swarm("validate")
    assert typed.refused("2 errors", "CONF_BEES in .beehive.conf")
    assert "sessions.jsonl:3" in typed.out


def test_board_health_and_session_report_need_no_model(project, board):
    held, stuck, _ = board.add("Held"), board.add("Stuck"), board.add("Free")
    board.assign(held, "bee-2")
    board.acting_as("bee-2").claim(lease=60)
    board.block(stuck, "No access")
    assert "0 of 3 tasks finished" in swarm("board").out
    assert stuck in swarm("health").out

    put(project, SESSIONS, '{"ts": "cut')
    report = swarm("session-report", "Began", "the work", "--json").json
    assert list(report) == ["date", "summary", "agents", "changes", "blockers", "ready_count", "resume", "ts"]
    assert report["summary"] == "Began the work"
    assert report["agents"] == {"bee-2": {"item": held, "status": "in_progress"}}
    assert (len(report["changes"]), report["blockers"], report["ready_count"]) == (3, [f"{stuck}: Stuck"], 1)
    board.acting_as("bee-2").submit(held, "Ran it")
    swarm("session-report")
    *_, first, second = (project / SESSIONS).read_text().splitlines()
    assert json.loads(first) == report
    assert json.loads(second)["changes"] == [f"{held} submitted: Held"]
