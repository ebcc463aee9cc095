"""How a coding CLI is to be started, and its command lines. No key is ever on one."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from hive_nb.coding_clis.bypass import refuse_bypass
from hive_nb.coding_clis.environment import child_environment
from hive_nb.coding_clis.kinds import KINDS, Kind
from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.text import did_you_mean

__all__ = ["CliLaunch", "child_environment", "headless_command", "interactive_command", "refuse_bypass"]

_LONGEST_TOOL_SECONDS = 86_400
"""Codex gives an MCP tool a minute, and a swarm's tools wait for other agents."""


@dataclass(frozen=True)
class CliLaunch:
    cli: str
    """`claude`, `codex` or `cursor`."""
    cwd: Path
    command: tuple[str, ...] = ()
    """In place of the CLI's own program. Hive's flags follow it."""
    model: str = ""
    approval: Literal["auto", "manual"] = "auto"
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    mcp_servers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The argv of stdio servers, by name. Their tools are allowed without asking."""
    instructions: str = ""
    read_only: bool = False

    def __post_init__(self) -> None:
        if self.cli not in KINDS:
            raise HiveError(f"There is no CLI {self.cli!r}.{did_you_mean(self.cli, KINDS)} Use {', '.join(KINDS)}.")
        if self.approval not in ("auto", "manual"):
            raise HiveError(f"The approval mode must be auto or manual, not {self.approval!r}. There is no bypass.")
        if self.model.startswith("-"):
            raise HiveError(f"{self.model!r} is a flag, not a model. Name one that {self.kind.title} knows.")
        for name in self.mcp_servers:
            if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
                raise HiveError(f"The MCP server {name!r} needs a name of letters and digits, joined by - or _.")
        refuse_bypass(self.command)
        line, redact = " ".join(self.command), Redactor()
        redact.learn(self.environment)
        if redact(line) != line or re.search("--(api-key|auth-token)", line):
            raise HiveError(f"The command holds a key, which any user of this machine could read. {self.kind.log_in}")

    @property
    def kind(self) -> Kind:
        return KINDS[self.cli]

    @property
    def program(self) -> list[str]:
        return list(self.command or [self.kind.program])

    @property
    def is_cursor_itself(self) -> bool:
        return self.cli == "cursor" and Path(self.program[0]).stem in ("cursor-agent", "agent")


def headless_command(launch: CliLaunch) -> list[str]:
    """The task and the instructions follow on its input, as do all of Codex's settings."""
    if launch.cli == "codex":
        return [*launch.program, "app-server"]
    if launch.cli == "cursor":
        # Other agents that speak the protocol take none of Cursor's flags.
        return [*launch.program, *_cursor_flags(launch), "acp"] if launch.is_cursor_itself else launch.program
    return [
        *launch.program,
        *_claude_flags(launch),
        # Headless, it would run a repository's hooks and servers without asking whether to trust it.
        "--setting-sources=user",
        "--strict-mcp-config",
        "--disallowedTools=AskUserQuestion,EnterPlanMode,EnterWorktree",
        "--print",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--include-partial-messages",
        "--permission-prompt-tool=stdio",
        "--no-session-persistence",
    ]


def interactive_command(launch: CliLaunch, prompt: str) -> list[str]:
    """The same agent in a terminal, where the CLI puts its own questions."""
    if launch.cli == "claude":
        flags = _claude_flags(launch)
        flags += [f"--append-system-prompt={launch.instructions}"] * bool(launch.instructions)
    elif launch.cli == "codex":
        flags = _codex_flags(launch)
    else:
        flags = _cursor_flags(launch)
        prompt = "\n\n".join(filter(None, (launch.instructions, _servers_for_cursor(launch), prompt)))
    return [*launch.program, *flags, *(["--", prompt] if prompt else [])]


def _claude_mode(launch: CliLaunch) -> str:
    return "dontAsk" if launch.read_only else "acceptEdits" if launch.approval == "auto" else "manual"


def _claude_flags(launch: CliLaunch) -> list[str]:
    sandbox = {"enabled": True, "failIfUnavailable": False, "autoAllowBashIfSandboxed": launch.approval == "auto"}
    settings = {"sandbox": sandbox}
    flags = ["--permission-mode", _claude_mode(launch), "--settings", json.dumps(settings)]
    if launch.model:
        flags += ["--model", launch.model]
    # Written with `=`, or these lists would swallow what follows.
    if launch.read_only:
        flags.append("--tools=Read,Glob,Grep")
    if launch.mcp_servers:
        flags.append(f"--mcp-config={json.dumps({'mcpServers': _servers(launch)})}")
        flags.append(f"--allowedTools={','.join(f'mcp__{name}' for name in launch.mcp_servers)}")
    return flags


def codex_sandbox(launch: CliLaunch) -> str:
    """Codex asks only for what its sandbox forbids, so `manual` starts from the read-only one."""
    return "workspace-write" if launch.approval == "auto" and not launch.read_only else "read-only"


def codex_policy(launch: CliLaunch) -> str:
    return "never" if launch.read_only else "on-request"


def codex_settings(launch: CliLaunch, *, use_key: bool = False) -> dict[str, Any]:
    """Its own login is used, unless `use_key` or the environment names another address."""
    settings: dict[str, Any] = {"approvals_reviewer": "user", "shell_environment_policy.ignore_default_excludes": False}
    for name, server in _servers(launch).items():
        settings[f"mcp_servers.{name}"] = server | {
            "env_vars": ["HIVE_HOME", "PYTHONPATH"],
            "required": True,
            "startup_timeout_sec": 60,
            "tool_timeout_sec": _LONGEST_TOOL_SECONDS,
            "default_tools_approval_mode": "approve",
        }
    environment = child_environment(launch)
    if (address := environment.get("OPENAI_BASE_URL")) or use_key:
        provider = {"name": "Hive", "base_url": address or "https://api.openai.com/v1"}
        if key := codex_key_variable(environment):
            provider["env_key"] = key
        settings |= {"model_provider": "hive", "model_providers.hive": provider}
    if launch.instructions:
        settings["developer_instructions"] = launch.instructions
    return settings


def codex_key_variable(environment: Mapping[str, str]) -> str | None:
    return next(filter(environment.get, ("CODEX_API_KEY", "OPENAI_API_KEY")), None)


def _codex_flags(launch: CliLaunch) -> list[str]:
    # A shared background server would have neither this environment nor this lifetime.
    flags = ["--no-daemon", "--sandbox", codex_sandbox(launch), "--ask-for-approval", codex_policy(launch)]
    if launch.model:
        flags += ["--model", launch.model]
    settings = codex_settings(launch)
    if Redactor()(address := str(settings.get("model_providers.hive"))) != address:
        raise HiveError("OPENAI_BASE_URL holds a password, which would be on Codex's command line. Use OPENAI_API_KEY.")
    return flags + [word for name, value in settings.items() for word in ("-c", f"{name}={_toml(value)}")]


def _cursor_flags(launch: CliLaunch) -> list[str]:
    model = ["--model", launch.model] if launch.model else []
    return ["--sandbox", "enabled", *model, *(["--mode", "ask"] if launch.read_only else [])]


def _servers_for_cursor(launch: CliLaunch) -> str:
    """In a terminal, Cursor has no flag for them."""
    return "\n".join(
        f"If you lack the tools of the MCP server {name}, ask the user to add it to Cursor's mcp.json and restart "
        f"you. Its command is: {shlex.join(argv)}"
        for name, argv in launch.mcp_servers.items()
    )


def _servers(launch: CliLaunch) -> dict[str, dict[str, Any]]:
    return {name: {"command": argv[0], "args": list(argv[1:])} for name, argv in launch.mcp_servers.items()}


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_toml(item)}" for name, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
