"""Flags and .beehive.conf, seen through --dry-run, and the checks before a launch."""

import socket
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import Hive
from hive_nb.swarm import backend, commands, flags
from hive_nb.swarm.conf import read_conf
from tests.support.scripted import Raw, Say, fail
from tests.swarm.at_the_prompt import KEY, files_in, hive_nb, make_repository, preview, stand_in, swarm


def conf(project, *lines):
    (project / ".beehive.conf").write_text("\n".join(lines))


def team(*words):
    return {agent["name"]: (agent["cli"], agent["model"]) for agent in preview(*words)["agents"]}


def test_with_nothing_set_the_agents_are_hives_own_and_a_dry_run_writes_nothing(project, tmp_path):
    plan = preview("Fix", "the", "build")
    assert [(agent["name"], agent["role"], agent["cli"]) for agent in plan["agents"]] == [
        ("queen", "queen", "hive"),
        *((f"bee-{number}", "bee", "hive") for number in (1, 2, 3)),
    ]
    assert (plan["session"], plan["approval_mode"]) == ("project", "auto")
    assert len({agent["folder"] for agent in plan["agents"]}) == 4
    assert files_in(tmp_path) == {}


def test_beehives_sample(project, shared):
    (project / ".beehive.conf").write_bytes((shared / "formats/beehive.conf").read_bytes())
    plan = preview()
    assert (plan["session"], plan["approval_mode"]) == ("shop hive", "manual")
    bee = ("claude", "claude-sonnet-4-6")
    assert team() == {"queen": ("claude", "claude-opus-4-6"), "bee-1": bee, "bee-2": bee}
    assert "not-a-real-key" not in str(plan) + str(preview("--tmux"))


@pytest.mark.parametrize(
    ("words", "models"),
    [
        ((), ["all", "bees", "second"]),
        (("--model", "m"), ["m", "m", "m"]),
        (("--model=m", "--bee-model", "b"), ["m", "b", "b"]),
        (("--queen-model", "q"), ["q", "bees", "second"]),
    ],
)
def test_which_model_wins(project, words, models):
    conf(project, "CONF_BEES=2", "CONF_MODEL=all", "CONF_MODEL_BEE=bees", "CONF_MODEL_BEE_2=second")
    assert list(team(*words).values()) == [("claude", model) for model in models]


def test_a_model_or_program_stays_with_the_cli_that_it_was_written_for(project):
    conf(
        project,
        *("CONF_CLI=claude", "CONF_CLI_CMD=my-claude", "CONF_MODEL=opus", "CONF_CLI_QUEEN=hive"),
        *("CONF_CLI_BEE_2=codex", "CONF_MODEL_BEE_2=gpt", "CONF_CLI_BEE_3=cursor", "CONF_CLI_CMD_CURSOR=agent"),
    )
    assert list(team().values()) == [("hive", None), ("claude", "opus"), ("codex", "gpt"), ("cursor", None)]
    assert [agent["command"][:1] for agent in preview()["agents"]] == [[], ["my-claude"], ["codex"], ["agent"]]
    assert set(team("--cli", "claude").values()) == {("claude", "opus")}
    assert {agent["command"][0] for agent in preview("--cli", "codex")["agents"]} == {"codex"}


@pytest.mark.parametrize("key", ["CONF_CLI_CMD", "CONF_AGENT_CMD", "CONF_CLAUDE_CMD"])
def test_a_command_is_a_path_or_words_and_is_never_expanded(project, key):
    program = stand_in(project / "my tools")
    conf(project, f'{key}="my tools/claude"')
    assert preview()["agents"][0]["command"][0] == str(program)
    conf(project, f"{key}=wrap $(touch ran) 'a b'")
    assert preview()["agents"][0]["command"][:4] == ["wrap", "$(touch", "ran)", "a b"]
    assert preview("--cli-cmd", "other")["agents"][0]["command"][0] == "other"
    assert not (project / "ran").exists()


def test_the_file_as_people_save_it(project):
    lines = [
        "\ufeffCONF_SESSION = 'Ann # 1'  # shared",
        "CONF_BEES=5",
        "  export CONF_BEES=2 # the last wins",
        "CONF_CLI=Codex\t# claude, codex",
        "CONF_CLI_CMD=          # none",
        "CONF_MODEL=a#b=c",
        "CONF_QUEEN=False",
        'CONF_THEME="unclosed',
        "touch ran",
    ]
    (project / ".beehive.conf").write_bytes("\r\n".join(lines).encode())
    assert preview()["session"] == "Ann # 1"
    assert team() == {"bee-1": ("codex", "a#b=c"), "bee-2": ("codex", "a#b=c")}
    assert list(team("--queen-only")) == ["queen"]
    (project / ".beehive.conf").write_text("CONF_BEES=2", encoding="utf-16")
    assert swarm("--dry-run").refused("Save it as UTF-8")


@settings(max_examples=60)
@given(value=st.text(st.sampled_from("ab =#$`;\\'é"), max_size=12).map(str.strip), space=st.sampled_from(["", " "]))
def test_a_quoted_value_is_read_as_written(project, value, space):
    conf(project, f'CONF_SESSION{space}={space}"{value}" # it\'s "a" comment')
    assert read_conf(project)["CONF_SESSION"] == value


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--bees 1", "--bees must be 2, 3, 4 or 5"),
        ("--bees six", "--bees must be"),
        ("--cli copilot", "hive, claude, codex or cursor"),
        ("--approval-mode bypass", "auto or manual"),
        ("--queen-only --no-queen", "conflicts with --no-queen"),
        ("--queen-only --tmux", "conflicts with --tmux"),
        ("--cli hive --cli-cmd x", "Say which"),
        ("--cli-cmd=--dangerously-skip-permissions", "no bypass mode"),
        ("--model=--yolo", "a model's name"),
        ("--base-url localhost:8090", "a whole address"),
        ("--region evil.example/", "a region"),
        ("--budget nan", "an amount"),
        (f"--apikey={KEY}", "Did you mean --api-key?"),
        ("--session", "expected one argument"),
        ("--init --status", "one at a time"),
        ("upgrade the parser", "quote all of it"),
        ("./mistyped", "is not a folder"),
    ],
)
def test_bad_flags_get_one_line(words, complaint):
    typed = swarm("--dry-run", *words.split())
    assert typed.refused(complaint)
    assert KEY not in typed.err


def test_a_goal_is_text():
    assert flags.parse(["Drop", "--bees", "2", "it", "--", "--init", "-y"]).text == "Drop it --init -y"
    assert flags.parse(["status of x; see --init"]).command == "launch"
    assert flags.parse(["x" * 5000]).text == "x" * 5000


def test_a_path_names_the_project_and_siblings_make_a_workspace(tmp_path):
    members = [make_repository(tmp_path / "work" / name) for name in ("api", "web")]
    conf(tmp_path / "work", "CONF_BEES=2")
    plan = preview(tmp_path / "work")
    assert (plan["session"], len(plan["agents"])) == ("work", 3)
    assert plan["repositories"] == list(map(str, members))


def test_a_clones_command_and_address_need_trust_and_an_edit_ends_it(project, server, tmp_path):
    make_repository(project)
    program = stand_in(tmp_path / "bin")
    lines = (f"CONF_CLI_CMD={program}", f"CONF_ANTHROPIC_BASE_URL={server.address}", f"CONF_ANTHROPIC_API_KEY={KEY}")
    conf(project, *lines)
    assert swarm("--yes", "Go").refused("CONF_ANTHROPIC_BASE_URL and CONF_CLI_CMD", "hive-nb trust")
    assert swarm("status").status == 0
    assert preview("--cli-cmd", program, "--base-url", server.address)["obstacles"] == []
    assert not server.requests

    assert ".beehive.conf" in hive_nb("trust", "--yes").out
    server.script(fail(503))
    assert swarm("--yes", "Go").refused("/health", "503", "nothing was started")
    assert server.last.path == "/health"
    assert KEY not in str(server.last.headers)
    conf(project, *lines, "CONF_BEES=2")
    assert swarm("--yes", "Go").refused("hive-nb trust")
    assert list(files_in(tmp_path / "bin")) == ["claude"]


def test_the_file_costs_an_ordinary_run_no_warning_and_its_key_is_masked(project, hive, server):
    conf(make_repository(project), f"CONF_ANTHROPIC_API_KEY = '{KEY}' # ours")
    server.script(f"It is {KEY}")
    assert hive.dispatch("Hello").text == "It is [secret]"
    assert hive.configuration().ignored_files == []


def test_a_proxy_that_is_down_or_silent_stops_the_launch(server, monkeypatch):
    monkeypatch.setattr(backend, "HEALTH_SECONDS", 0.2)
    server.script(Say(wait=(held := threading.Event())))
    assert swarm("--base-url", f"{server.address}/", "Go").refused("no answer in")
    held.set()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        typed = swarm("--base-url", f"http://ann:{KEY}@127.0.0.1:{deaf.getsockname()[1]}", "Go")
    assert typed.refused("health check")
    assert KEY not in typed.err


@pytest.mark.parametrize(
    ("model", "path", "header"),
    [("claude-sonnet-4-6", "/v1/messages", "x-api-key"), ("custom:mine", "/chat/completions", "authorization")],
)
def test_hives_agents_use_the_proxy_for_that_launch_only(project, server, monkeypatch, model, path, header):
    make_repository(project)
    monkeypatch.setenv("HIVE_MODEL", "openai:other")
    monkeypatch.setenv("HIVE_API_KEY", "the-users-own-key")
    server.script(Raw(b"ok"))
    words = ["--model", model, "--base-url", f"{server.address}/proxy", "--api-key", KEY, "Go"]
    with Hive() as hive:
        launch = commands.carry_out(hive, flags.parse(words))
        with launch.swarm() as team:
            team.run(launch.goal)
        assert hive.configuration().settings.api_key == "the-users-own-key"
    assert [request.path for request in server.requests[:2]] == ["/proxy/health", f"/proxy{path}"]
    assert server.last.headers[header].endswith(KEY)


def test_flags_that_no_agent_would_heed_are_refused(server):
    assert swarm("--model", "openai:x", "--base-url", server.address, "Go").refused("no agent is one of those")
    assert swarm("--profile", "dev", "Go").refused("--cli claude")
    assert swarm("--cli-cmd", "/no/such/claude", "Go").refused("Cannot find the program /no/such/claude")
    assert not server.requests
