"""Turns flags and `.beehive.conf` into a plan. A flag beats the file, which beats the default."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple, get_args
from urllib.parse import urlsplit

from hive_nb.coding_clis.bypass import refuse_bypass
from hive_nb.errors import HiveError
from hive_nb.project import SWARM_CONF
from hive_nb.swarm.conf import Conf
from hive_nb.swarm.flags import Request
from hive_nb.swarm.plan import QUEEN, AgentPlan, Approval, Cli, Plan
from hive_nb.text import did_you_mean

CLIS: tuple[str, ...] = get_args(Cli)
_YES, _NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


class _Given(NamedTuple):
    value: str = ""
    source: str = ""
    """The flag or key."""

    def refusal(self, expected: str) -> HiveError:
        where = f" in {SWARM_CONF}" if self.source.startswith("CONF_") else ""
        return HiveError(f"{self.source}{where} must be {expected}.")

    def one_of(self, choices: tuple[str, ...], default: str) -> Any:
        choice = self.value.lower() or default
        if choice not in choices:
            refusal = self.refusal(f"{', '.join(choices[:-1])} or {choices[-1]}, not {self.value!r}")
            raise HiveError(f"{refusal}{did_you_mean(choice, choices)}")
        return choice


class Planner:
    def __init__(self, root: Path, request: Request, conf: Conf) -> None:
        self._root, self._request, self._conf = root, request, conf
        self.needing_trust: set[str] = set()
        """After `plan()`: the file's keys in use that start a program or redirect keys."""
        # The file and `--cli-cmd` are Beehive's, and there the default is Claude Code.
        usual = "claude" if conf.content is not None or request.cli_cmd else "hive"
        self._default_cli = self._first("--cli", "CONF_CLI").one_of(CLIS, usual)

    def plan(self) -> Plan:
        request = self._request
        names = []
        if request.queen_only or (not request.no_queen and self._first("CONF_QUEEN").one_of(_YES + _NO, "1") in _YES):
            names.append(QUEEN)
        if not request.queen_only:
            names += self.bee_names()
        if request.cli_cmd and self._default_cli == "hive":
            raise HiveError("--cli-cmd replaces a coding CLI's program. Say which with --cli claude, codex or cursor.")
        return Plan(
            self._root,
            self._first("--session", "CONF_SESSION").value or self._root.name or "swarm",
            tuple(map(self._agent, names)),
            self._first("--approval-mode", "CONF_APPROVAL_MODE").one_of(get_args(Approval), "auto"),
            self._environment(),
        )

    def bee_names(self) -> tuple[str, ...]:
        count = int(self._first("--bees", "CONF_BEES").one_of(("2", "3", "4", "5"), "3"))
        return tuple(f"bee-{number}" for number in range(1, count + 1))

    def _first(self, *sources: str) -> _Given:
        for source in sources:
            is_flag = source.startswith("--")
            value = getattr(self._request, source[2:].replace("-", "_")) if is_flag else self._conf[source]
            if value.strip():
                return _Given(value.strip(), source)
        return _Given()

    def _agent(self, name: str) -> AgentPlan:
        role, own = AgentPlan(name).role, name.upper().replace("-", "_")
        cli_flags, own_key, role_key = (f"--{role}-cli", "--cli"), f"CONF_CLI_{own}", f"CONF_CLI_{role.upper()}"
        cli = self._first(*cli_flags, own_key, role_key).one_of(CLIS, self._default_cli)
        # A model serves only the agents on the CLI that it was written for, so that Claude's never reaches Codex.
        roles_cli = self._first(*cli_flags, role_key).one_of(CLIS, self._default_cli)
        meant_for = {
            f"--{role}-model": roles_cli,
            "--model": self._default_cli,
            f"CONF_MODEL_{own}": self._conf[own_key].lower() or cli,
            f"CONF_MODEL_{role.upper()}": self._conf[role_key].lower() or roles_cli,
            "CONF_MODEL": self._default_cli,
        }
        model = self._first(*(source for source, its_cli in meant_for.items() if its_cli == cli))
        if model.value.startswith("-"):
            raise model.refusal(f"a model's name, not {model.value!r}")
        return AgentPlan(name, cli, () if cli == "hive" else self._command(cli), model.value)

    def _command(self, cli: str) -> tuple[str, ...]:
        sources = ["--cli-cmd"] if cli == self._default_cli else []
        sources.append(f"CONF_CLI_CMD_{cli.upper()}")
        if cli == (self._conf["CONF_CLI"].lower() or self._default_cli):
            sources += ["CONF_CLI_CMD", "CONF_AGENT_CMD"]
        given = self._first(*sources, *(["CONF_CLAUDE_CMD"] if cli == "claude" else []))
        if not given.value:
            return ()
        start = self._root if self._from_file(given) else Path.cwd()
        try:
            # Beehive takes a path with spaces in it as it stands.
            is_a_path = os.path.isfile(start / os.path.expanduser(given.value))  # noqa: PTH111, PTH113 (these never raise)
            program, *arguments = [given.value] if is_a_path else shlex.split(given.value)
        except ValueError:
            raise given.refusal("a command, with each of its quotes closed") from None
        refuse_bypass([program, *arguments])
        # Agents run in their worktrees, where a relative path would mean a file that a bee can rewrite.
        return (str(start / os.path.expanduser(program)) if os.sep in program else program, *arguments)  # noqa: PTH111

    def _environment(self) -> dict[str, str]:
        address = self._first("--base-url", "CONF_ANTHROPIC_BASE_URL")
        key = self._first("--api-key", "CONF_ANTHROPIC_API_KEY")
        profile, region = self._first("--profile", "CONF_AWS_PROFILE"), self._first("--region", "CONF_AWS_REGION")
        self._from_file(address)
        if address.value and not _is_an_address(address.value):
            raise address.refusal("a whole address, such as http://localhost:8090")
        if not re.fullmatch(r"(?!\$)[!-~]*", key.value):
            raise key.refusal("the key itself, with no spaces or variables. To use ANTHROPIC_API_KEY, leave it out")
        if not re.fullmatch(r"[a-z0-9-]*", region.value):  # It becomes part of a host's name.
            raise region.refusal(f"a region such as eu-west-1, not {region.value!r}")
        variables = {
            "ANTHROPIC_BASE_URL": address.value.rstrip("/"),
            "ANTHROPIC_API_KEY": key.value,
            "AWS_PROFILE": profile.value,
            "AWS_REGION": region.value,
            "CLAUDE_CODE_USE_BEDROCK": "1" if (profile.value or region.value) and not address.value else "",
        }
        return {name: value for name, value in variables.items() if value}

    def _from_file(self, given: _Given) -> bool:
        """Also notes that the value needs trust, if so."""
        if given.source.startswith("CONF_"):
            self.needing_trust.add(given.source)
        return given.source in self.needing_trust


def _is_an_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and text.isprintable()
    except ValueError:
        return False
