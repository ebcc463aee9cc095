"""The server's own options, and the Hive SDK's `hive.config.json`. A flag beats the file, which beats a variable."""

from __future__ import annotations

import ipaddress
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.text import one_line

SERVE_PORT, MCP_PORT = 4450, 4451
SHORTEST_PUBLIC_TOKEN = 16
# HOST is left out: shells and conda set it for reasons of their own, and it would take the server off loopback.
_KEYS: dict[str, dict[str, tuple[type, str]]] = {
    "server": {"port": (int, "PORT"), "host": (str, ""), "logLevel": (str, "LOG_LEVEL")},
    "auth": {"enabled": (bool, ""), "apiKey": (str, "AUTH_API_KEY")},
    "provider": {
        "id": (str, "PROVIDER_ID"),
        "apiKey": (str, "API_KEY"),
        "model": (str, "MODEL"),
        "baseUrl": (str, "BASE_URL"),
    },
    "heartbeat": {
        "enabled": (bool, "HEARTBEAT_ENABLED"),
        "intervalMs": (int, "HEARTBEAT_INTERVAL_MS"),
        "model": (str, "HEARTBEAT_MODEL"),
        "prompt": (str, "HEARTBEAT_PROMPT"),
    },
}
_KINDS = {int: "a whole number", str: "text", bool: "true or false"}


@dataclass(frozen=True)
class Address:
    """Where to listen, and whom to let in."""

    host: str
    port: int
    token: str
    is_token_new: bool
    allowed_hosts: frozenset[str]
    origins: frozenset[str]

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def address(hive: Hive, host: str | None, port: int, allowed_hosts: Sequence[str], token: str = "") -> Address:
    environ, host = hive.configuration().environ, host or "127.0.0.1"
    token = (environ.get("HIVE_TOKEN") or token).strip()
    origins = {origin.strip().rstrip("/").lower() for origin in environ.get("CORS_ORIGINS", "").split(",")}
    names = {name.lower() for name in ("localhost", "127.0.0.1", "::1", host, *allowed_hosts)}
    found = Address(
        host, port, token or secrets.token_hex(24), not token, frozenset(names), frozenset(origins - {"", "*", "null"})
    )
    if not 0 <= port <= 65535:
        raise HiveError(f"A port is a number from 0 to 65535, not {port}.")
    if not found.is_loopback and len(found.token) < SHORTEST_PUBLIC_TOKEN:
        raise HiveError(f"To listen on {host}, set HIVE_TOKEN to {SHORTEST_PUBLIC_TOKEN} characters or more.")
    return found


def read(hive: Hive) -> dict[str, dict[str, Any]]:
    """Every section, with the SDK's environment variables where the file is silent."""
    configuration = hive.configuration()
    path, environ = configuration.home / "hive.config.json", configuration.environ
    given = _expanded(_document(path), environ)
    sections = {name: given.get(name, {}) for name in (*_KEYS, "plugins")}
    for name, section in sections.items():
        if not isinstance(section, dict):
            raise HiveError(f"Fix {path}: {name} must be an object.")
    for name, settings in sections["plugins"].items():
        if not isinstance(settings, dict):
            raise HiveError(f"Fix {path}: plugins.{name} must be an object.")
    for name, keys in _KEYS.items():
        for key, (kind, variable) in keys.items():
            section, where = sections[name], f"{path}: {name}.{key}"
            if section.get(key) in (None, ""):
                section.pop(key, None)
                if not environ.get(variable):
                    continue
                section[key], where = environ[variable], variable
            section[key] = _typed(section[key], kind, where)
    return sections


def apply(hive: Hive, sections: Mapping[str, Mapping[str, Any]], *, keep_model: bool) -> None:
    """Before the addons are mounted, since they read their settings once."""
    own = hive.configuration().settings.addon_settings
    added = {name: dict(settings) for name, settings in sections["plugins"].items()}
    if sections["heartbeat"]:
        added.setdefault("schedule", {})["heartbeat"] = sections["heartbeat"]
    hive.addon_settings = {name: own.get(name, {}) | added.get(name, {}) for name in own | added}
    if (provider := sections["provider"]).get("id") and not keep_model:
        key, url = provider.get("apiKey", ""), provider.get("baseUrl", "")
        hive.use_provider(provider["id"], provider.get("model", ""), api_key=key, base_url=url)


def _document(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise HiveError(f"Fix {path}: {one_line(str(error))}") from None
    if not isinstance(document, dict):
        raise HiveError(f"Fix {path}: it must hold a JSON object.")
    return document


def _expanded(value: Any, environ: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item, environ) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, environ) for item in value]
    return re.sub(r"\$\{(\w+)\}", lambda found: environ.get(found[1], ""), value) if isinstance(value, str) else value


def _typed(value: Any, kind: type, where: str) -> Any:
    if kind is not str and isinstance(value, str) and re.fullmatch(r"true|false|0|[1-9][0-9]{0,17}", value):
        value = json.loads(value)
    if type(value) is not kind:
        raise HiveError(f"Fix {where}, which must be {_KINDS[kind]}.")
    return value
