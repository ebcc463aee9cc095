import shlex
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hive_nb.coding_clis.launch import (
    CliLaunch,
    child_environment,
    headless_command,
    interactive_command,
    refuse_bypass,
)
from hive_nb.errors import HiveError

KEYS = {name: f"{name}-value" for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CURSOR_API_KEY")}


@pytest.mark.parametrize(
    "command",
    [
        "claude --dangerously-skip-permissions",
        "claude --allow-dangerously-skip-permissions",
        "claude --permission-mode=bypassPermissions",
        r"""claude --settings '{"permissions": {"defaultMode": "bypass\u0050ermissions"}}'""",
        "codex --yolo",
        "codex --dangerously-bypass-hook-trust",
        "codex -sdanger-full-access",
        """codex -c 'sandbox_mode="danger-full-access"'""",
        "codex --approve-for-me",
        "agent -f",
        "agent --force",
        "agent --approve-mcps",
        "agent --sandbox=disabled",
        """sh -c 'agent --sandbox "disabled"'""",
        "env INITIAL_AGENT_MODE=agent-full-access codex-acp",
    ],
)
def test_a_bypass_is_refused(command):
    with pytest.raises(HiveError, match="no bypass mode"):
        CliLaunch("claude", Path(), tuple(shlex.split(command)))


@pytest.mark.parametrize("fields", [{"command": ("agent", "--api-key", "x")}, {"model": "--yolo"}, {"approval": "all"}])
def test_other_bad_launches_are_refused(fields):
    with pytest.raises(HiveError):
        CliLaunch("cursor", Path(), **fields)


@pytest.mark.parametrize(("cli", "own"), list(zip(("claude", "codex", "cursor"), KEYS, strict=True)))
def test_a_cli_gets_only_its_own_key_and_only_in_its_environment(monkeypatch, cli, own):
    for name in ("GITHUB_TOKEN", "DATABASE_URL", "AWS_SECRET_ACCESS_KEY", "HIVE_API_KEY"):
        monkeypatch.setenv(name, "someone-elses-value")
    launch = CliLaunch(cli, Path(), environment=KEYS | {"EXTRA": "1"}, mcp_servers={"hive": ["serve"]})
    environment, commands = child_environment(launch), headless_command(launch) + interactive_command(launch, "Go.")

    assert [name for name, value in environment.items() if value.endswith("-value")] == [own]
    assert environment["EXTRA"] == "1"
    assert "-value" not in f"{commands} {launch}"
    refuse_bypass(commands)


def test_keys_that_its_own_settings_call_for_are_its_own(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a")
    monkeypatch.setenv("GATEWAY_KEY", "g")
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex" / "config.toml").write_text('[model_providers.mine]\nenv_key = "GATEWAY_KEY"')
    launches = [CliLaunch(cli, Path(), environment={"CLAUDE_CODE_USE_BEDROCK": "1"}) for cli in ("claude", "codex")]

    given = [child_environment(launch).keys() & {"AWS_SECRET_ACCESS_KEY", "GATEWAY_KEY"} for launch in launches]

    assert given == [{"AWS_SECRET_ACCESS_KEY"}, {"GATEWAY_KEY"}]


@given(st.text(min_size=1))
def test_any_text_reaches_codex_as_text(text):
    argv = interactive_command(CliLaunch("codex", Path(), mcp_servers={"hive": ["x", text]}, instructions=text), text)
    settings = tomllib.loads("\n".join(value for flag, value in pairwise(argv[:-1]) if flag == "-c"))

    assert [settings["developer_instructions"]] == settings["mcp_servers"]["hive"]["args"] == [text]
    assert argv[-2:] == ["--", text]
