"""The layout in real tmux, on a socket of its own, and other terminals."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

from hive_nb import Hive
from hive_nb.swarm import commands, flags
from hive_nb.swarm.colony import Colony, folder_for
from tests.support.scripted import Raw, tool, wait_until
from tests.swarm.at_the_prompt import KEY, files_in, make_repository, stand_in, swarm


class Tmux:
    def __init__(self, socket):
        self.socket = socket

    def __call__(self, *words):
        return subprocess.run(["tmux", "-u", "-S", self.socket, *words], capture_output=True, text=True).stdout

    def panes(self, shape):
        return self("list-panes", "-a", "-F", shape).splitlines()

    def screens(self):
        return [self("capture-pane", "-p", "-J", "-S", "-", "-t", pane) for pane in self.panes("#{pane_id}")]

    def launch(self, *words):
        return swarm("--tmux-socket", self.socket, *words)


@pytest.fixture
def tmux(project, monkeypatch):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    monkeypatch.delenv("TMUX", raising=False)
    make_repository(project)
    with TemporaryDirectory() as folder:  # A socket's path must be short.
        own = Tmux(f"{folder}/socket")
        yield own
        own("kill-server")


def started(program, *names):
    records = [program.with_name(f"{name}.json") for name in names]
    wait_until(lambda: all(map(Path.exists, records)))
    return [json.loads(record.read_text()) for record in records]


def test_a_titled_pane_for_each_agent_and_no_key_in_sight(tmux, server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"shell-{KEY}")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    server.script(Raw(b"ok"))
    program = stand_in(tmp_path / "bin")
    words = ("--cli-cmd", program, "--bees", "5", "--queen-model", "opus", "--base-url", server.address)
    launched = tmux.launch(*words, "--api-key", KEY, "--json", "Tidy up")
    agents = launched.json["agents"]
    seen = started(program, *(agent["name"] for agent in agents))

    assert tmux.panes("#{@agent}") == ["queen (claude) opus", *(f"bee-{number} (claude)" for number in range(1, 6))]
    assert len(set(tmux.panes("#{pane_left},#{pane_top}"))) == 6
    assert min(map(int, tmux.panes("#{pane_height}"))) > 10
    for agent, record in zip(agents, seen, strict=True):
        assert record["folder"] == agent["folder"]
        assert agent["name"] in record["argv"][-1].lower()
        assert (Path(record["folder"]) / ".git").is_file()
        assert record["terminal"]
        assert record["environment"]["ANTHROPIC_API_KEY"] == KEY
        assert record["environment"]["ANTHROPIC_BASE_URL"] == server.address
        assert "OPENAI_API_KEY" not in record["environment"]
    (epic,) = swarm("status", "--json").json["issues"]
    assert epic["title"] == "Tidy up"
    assert epic["id"] in seen[0]["argv"][-1]

    wait_until(lambda: all("stand-in at work" in screen for screen in tmux.screens()))
    process = psutil.Process(int(tmux("display-message", "-p", "#{pid}")))
    shown = [launched, tmux.screens(), tmux.panes("#{pane_start_command}"), process.environ()]
    shown += [tmux("show-environment", "-g"), tmux("show-environment"), tmux("show-messages")]
    shown += [each.cmdline() for each in (process, *process.children())]
    shown += [content for name, content in files_in(tmp_path).items() if not name.startswith("bin/")]
    assert KEY not in str(shown)
    assert not list(tmp_path.glob("hive-swarm-*"))


@pytest.mark.parametrize("name", ["v1.2: a;", "#(touch ran) #{pid} #[é", "-d"])
def test_names_and_goals_stay_text_and_a_session_is_never_replaced(tmux, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HIVE_HOME", str(tmp_path / "home #(touch ran) #S;"))
    program, goal = stand_in(tmp_path / "bin"), "a ; kill-server ; #(touch ran) $(touch ran);"
    words = ("--cli-cmd", program, "--bees", "2", f"--session={name}", "--model", "#(touch ran);", goal)
    attach = tmux.launch(*words, "--json").json["attach"]
    assert "#(touch ran);" in started(program, "queen")[0]["argv"]
    assert swarm("status", "--json").json["issues"][0]["description"] == goal
    assert tmux("list-sessions", "-F", "#S") == name.replace(".", "_").replace(":", "_") + "\n"
    assert tmux("display-message", "-p", "-t", attach[-1], "#{window_panes}") == "3\n"

    running = tmux.panes("#{pane_pid} #{pane_dead}")
    assert tmux.launch(*words).refused("left alone", "--session")
    assert tmux.panes("#{pane_pid} #{pane_dead}") == running
    assert not list(tmp_path.rglob("ran"))


def test_no_queen_on_bedrock_in_a_server_that_was_already_running(tmux, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_MODEL", "stale")
    tmux("new-session", "-d", "-s", "project-two", "cat")
    monkeypatch.delenv("ANTHROPIC_MODEL")
    program = stand_in(tmp_path / "bin")
    words = ("--cli-cmd", program, "--bees", "2", "--no-queen", "--profile", "dev", "--region", "eu-west-1")
    assert "attach -t project" in tmux.launch(*words).out
    assert tmux.panes("#S #{@agent}") == ["project bee-1 (claude)", "project bee-2 (claude)", "project-two "]
    environment = started(program, "bee-2")[0]["environment"]
    assert environment.items() >= {"AWS_PROFILE": "dev", "AWS_REGION": "eu-west-1"}.items()
    assert environment["CLAUDE_CODE_USE_BEDROCK"] == "1"
    assert "ANTHROPIC_MODEL" not in environment


def test_one_of_hives_bees_works_in_its_pane_beside_clis(tmux, hive, server, project, tmp_path):
    (project / ".beehive.conf").write_text("CONF_BEES=2\nCONF_CLI_BEE_1=hive")
    task = hive.board.add("Say hello")
    hive.board.assign(task, "bee-1")
    server.script(tool("submit", evidence="Said it"), "Done.")
    assert tmux.launch("--cli-cmd", stand_in(tmp_path / "bin")).status == 0
    wait_until(lambda: "Submitted" in tmux.screens()[1], 60)
    assert hive.board.get(task).is_submitted


def test_an_addon_can_be_the_terminal_and_hives_agents_share_the_budget(project):
    class Tabs:
        def __init__(self):
            self.manifest, self.layouts = {"id": "tabs"}, []

        def initialize(self, host):
            host.extend("swarm:terminal", self.layouts.append)

    make_repository(project)
    with Hive(model="custom:mine", api_key=KEY, max_workers=3) as hive:
        hive.addons.mount(tabs := Tabs())
        assert commands.carry_out(hive, flags.parse(["--tmux", "--budget", "$6", "Go"])) is None
    (layout,) = tabs.layouts
    assert [pane.name for pane in layout.panes] == ["queen", "bee-1", "bee-2", "bee-3"]
    wanted = {"HIVE_BUDGET": "1.5", "HIVE_MODEL": "custom:mine", "HIVE_API_KEY": KEY, "HIVE_MAX_WORKERS": "3"}
    assert all(pane.environment.items() >= wanted.items() and pane.folder.is_dir() for pane in layout.panes)
    assert KEY not in repr(layout)


def test_queen_only_asks_then_runs_her_cli_in_this_terminal(project, tmp_path):
    make_repository(project)
    program = stand_in(tmp_path / "bin", stays=False)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\n")
    command = [sys.executable, "-m", "hive_nb", "swarm", "--queen-only", "--cli-cmd", program]
    subprocess.run(command, stdin=terminal, stdout=terminal, stderr=terminal, check=True)
    assert b"Launch? [Y/n]" in os.read(keyboard, 4000)
    os.close(keyboard)
    os.close(terminal)
    assert started(program, "queen")[0]["terminal"]
    assert sorted(files_in(program.parent)) == ["claude", "queen.json"]


def test_queen_only_leads_the_bees_that_run_elsewhere(project, hive, server):
    make_repository(project)
    epic = hive.board.add("Greet", type="epic")
    task = hive.board.add("Say hello", parent=epic)
    assert swarm("--queen-only", "--epic", epic, "--json").json["success"]
    assert not server.requests

    def finish(_):
        for each in (task, epic):
            hive.board.verify(each, "Done by hand")
        return "Assigned."

    server.script(tool("assign", task=task, bee="bee-2"), finish)
    with Colony(hive.board, project, folder_for(hive.configuration().home, project), ()).place_of("bee-2"):
        assert swarm("--queen-only", "--epic", epic).status == 0
    assert server.last.results == ["Assigned to bee-2."]
