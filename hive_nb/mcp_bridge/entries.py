"""Reads the `mcpServers` JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_TRANSPORTS = ("stdio", "http", "streamable-http", "streamable_http", "streamableHttp")


@dataclass(frozen=True)
class Entry:
    """One server, with its variables filled in."""

    name: str
    file: Path
    command: tuple[str, ...] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    cwd: Path
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    tools: bool | list[str]
    auto_approve: bool | list[str]
    read_only: bool | list[str]
    timeout: float
    startup: float

    def redactor(self) -> Redactor:
        """For the secrets written in the JSON itself, which Hive knows from nowhere else."""
        redact = Redactor()
        tokens = {name: value.rpartition(" ")[2] for name, value in self.headers.items()}
        options = dict(zip(self.command, self.command[1:], strict=False))
        options |= {word.partition("=")[0]: word.partition("=")[2] for word in self.command if "=" in word}
        for named_values in (self.env, tokens, options, dict(parse_qsl(self.url.partition("?")[2]))):
            redact.learn(named_values)
        return redact


def read_entries(files: Mapping[Path, bytes], environ: Mapping[str, str]) -> tuple[dict[str, Entry], list[str]]:
    """The servers by name, later files winning, and a line for each fault."""
    entries: dict[str, Entry] = {}
    faults = []
    for file, content in files.items():
        try:
            parsed = json.loads(content)
        except (ValueError, RecursionError) as error:
            faults.append(f"Fix {file}: it is not JSON ({error}).")
            continue
        servers = parsed.get("mcpServers") if isinstance(parsed, dict) else None
        if not isinstance(servers, dict):
            faults.append(f'Fix {file}: it must hold {{"mcpServers": {{"NAME": {{...}}}}}}.')
            continue
        for name, fields in servers.items():
            entries.pop(name, None)
            try:
                if not isinstance(fields, dict):
                    raise HiveError("it must be an object with a command or a url")
                if not fields.get("disabled"):
                    entries[name] = _entry(name, file, fields, environ)
            except HiveError as error:
                faults.append(f"The MCP server {name[:64]!r} in {file} was left out: {error}.")
    return entries, faults


def _entry(name: str, file: Path, fields: dict[str, Any], environ: Mapping[str, str]) -> Entry:
    def value_of(found: re.Match[str]) -> str:
        value = environ.get(found[1]) or (environ.get(found[1]) if found[2] is None else found[2])
        if value is None:
            raise HiveError(f"the variable {found[1]} is not set; set it, or write ${{{found[1]}:-default}}")
        return value

    def text(key: str, value: Any) -> str:
        if not isinstance(value, str | int | float):
            raise HiveError(f"{key} must hold text")
        if not isinstance(value, str):
            return json.dumps(value)
        closed = value.rfind("}") + 1  # Past it, each `${` would be followed to the end in vain.
        return _VARIABLE.sub(value_of, value[:closed]) + value[closed:]

    def given(key: str, kind: Any, default: Any, wanted: str) -> Any:
        if not isinstance(value := fields.get(key, default), kind):
            raise HiveError(f"{key} must be {wanted}")
        return value

    def table(key: str) -> dict[str, str]:
        return {each: text(key, value) for each, value in given(key, dict, {}, "an object").items()}

    def choice(key: str, default: bool) -> Any:
        return given(key, bool | list, default, "true, false or a list of tool names")

    def seconds(key: str, default: float) -> float:
        if not 0 < (value := given(key, int | float, default, "a number")) <= 86_400:
            raise HiveError(f"{key} must be above 0 and at most 86,400")
        return float(value)

    if not 0 < len(name) <= 64:
        raise HiveError("its name must have 1 to 64 characters")
    if fields.get("type", "stdio") not in _TRANSPORTS:
        raise HiveError("its type must be stdio or http (streamable HTTP)")
    program, url = text("command", fields.get("command", "")), text("url", fields.get("url", ""))
    if bool(program) == bool(url):
        raise HiveError("it needs either a command or a url")
    if url and not url.startswith(("http://", "https://")):
        raise HiveError("its url must start with https:// or http://")
    return Entry(
        name,
        file,
        (program, *(text("args", word) for word in given("args", list, [], "a list"))),
        table("env"),
        # Not the project, for the user's own: `npx` and `python -m` prefer code in the working folder.
        file.parent / text("cwd", fields.get("cwd", ".")),
        url,
        table("headers"),
        choice("tools", True),
        choice("autoApprove", False),
        choice("readOnly", False),
        seconds("timeoutSeconds", 60),
        seconds("startupSeconds", 10),
    )
