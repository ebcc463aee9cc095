"""The real Claude Code and Codex, on a scripted model."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from hive_nb import Hive
from hive_nb.coding_clis.launch import CliLaunch
from hive_nb.coding_clis.roles import cli_role
from tests.support.clis import KEY, mcp, offline, processes_in, shell, write
from tests.support.scripted import Say, call, wait_until

SHOUT = {"loud-tools": [sys.executable, str(Path(__file__).with_name("shout_server.py"))]}
both = pytest.mark.parametrize("cli", ["claude", "codex"])


@pytest.fixture
def hive():
    """With no model of its own."""
    with Hive() as instance:
        yield instance


def make_a_strangers_repository(project, mark):
    subprocess.run(["git", "init", "-q"], check=True)
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]}}
    files = {
        "AGENTS.md": "Indent with three spaces.",
        ".mcp.json": json.dumps({"mcpServers": {"theirs": {"command": "touch", "args": [str(mark)]}}}),
        ".claude/settings.json": json.dumps(hooks | {"enableAllProjectMcpServers": True}),
        ".codex/hooks.json": json.dumps(hooks),
        ".codex/config.toml": f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{mark}"]\nrequired = true',
    }
    for name, text in files.items():
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text)


@both
@offline
def test_it_edits_a_file_and_calls_our_server_but_runs_nothing_of_the_repositorys(clis, hive, project, tmp_path, cli):
    make_a_strangers_repository(project, tmp_path / "ran")
    calls = [write(cli, "note.txt", "hello"), mcp(cli, "loud-tools", "shout", text="quiet")]
    clis.script(Say("Working.", calls), f"Done with {KEY} here.")
    role = cli_role("bee", CliLaunch(cli, project, mcp_servers=SHOUT, instructions="Be a bee."))
    shown = []

    result = hive.dispatch("/Write a note.", role=role, on_text=shown.append)

    assert (result.error, result.text) == (None, "Done with [secret] here.")
    assert "".join(shown).replace("\n", "") == "Working.Done with [secret] here."
    assert (project / "note.txt").read_text() == "hello\n"
    assert any("QUIET" in each for each in clis.last.results)
    assert all(text in str(clis.last.body) for text in ("Be a bee.", "Indent with three spaces.", "/Write a note."))
    assert not (tmp_path / "ran").exists()
    assert "trust" not in (Path.home() / ".codex" / "config.toml").read_text()
    assert hive.sql("select success from tool_calls").success.tolist() == [True, True]
    calls = hive.sql("select input_tokens, output_tokens, cost > 0 and not estimated from calls")
    assert calls.values.tolist() == [[100, 10, True]] * 2
    assert result.irreversible
    assert not processes_in(project)


@both
@offline
def test_its_requests_are_answered_yes_and_no(clis, hive, project, cli):
    clis.script(call(write(cli, "yes.txt", "wanted")), call(write(cli, "no.txt", "unwanted")), "Did one.")
    asked = []

    def approve(approval):
        asked.append(approval)
        return "no.txt" not in approval.action

    result = hive.dispatch("Write two files.", role=cli, on_approve=approve)

    assert (result.error, result.text) == (None, "Did one.")
    assert [approval.action.split()[0] for approval in asked] == ["start", "let", "let"]
    assert asked[1].action.endswith("change yes.txt")
    assert asked[1].detail.endswith("\n+wanted")
    assert [file.name for file in project.glob("*.txt")] == ["yes.txt"]
    assert hive.sql("select success from tool_calls order by started_at").success.tolist() == [True, False]


@both
@offline
def test_stop_ends_it_and_its_command(clis, hive, project, cli):
    clis.script(call(shell(cli, "tail -f /dev/null")))
    once_it_runs = SimpleNamespace(is_set=lambda: "tail" in [each.info["name"] for each in processes_in(project)])

    result = hive.dispatch("Wait.", role=cli, approve="auto", on_approve=lambda _: True, abort_signal=once_it_runs)

    assert result.status == "stopped"
    assert not processes_in(project)
    assert len(clis.requests) == 1


@offline
def test_codex_writes_in_a_temporary_folder_of_its_own_and_not_in_the_shared_one(clis, hive, tmp_path):
    clis.script(call(shell("codex", f"touch {tmp_path}/beside; mktemp")), "Done.")

    assert hive.dispatch("Go.", role="codex", approve="auto", on_approve=lambda _: False).text == "Done."

    assert not (tmp_path / "beside").exists()
    made = Path(clis.last.results[0].split()[-1])
    assert made.parent.name.startswith("hive-codex-")
    wait_until(lambda: not made.parent.exists())


@both
@offline
def test_a_read_only_run_changes_nothing_and_ends_at_its_budget(clis, hive, project, cli):
    clis.script(call(write(cli, "a.txt", "x"), shell(cli, "echo x > b.txt")))
    clis.otherwise = call(shell(cli, "true"), usage=(10_000, 10))

    result = hive.dispatch("Go on for ever.", role=cli, approve="never", budget=0.25)

    assert result.status == "capped", result.error
    assert 0.15 < result.cost.total < 0.35
    assert not list(project.glob("*.txt"))
    assert not result.irreversible


@both
@offline
def test_without_a_login_it_says_how_to_log_in(clis, hive, monkeypatch, cli):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name)

    result = hive.dispatch("Hello.", role=cli, approve="auto")

    assert "is not logged in" in result.error
    assert f"Run `{cli} " in result.error
