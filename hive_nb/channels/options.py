"""Reads one table of a channel's settings, and says in one line what is wrong with it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from hive_nb.errors import HiveError
from hive_nb.redaction import Secret

if TYPE_CHECKING:
    from hive_nb.addons.host import AddonHost

Value = TypeVar("Value")
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "a table"}


class ChannelOptions:
    def __init__(self, host: AddonHost, values: Mapping[str, Any], environ: Mapping[str, str]) -> None:
        self.environ = environ
        self._host, self._values = host, values

    @classmethod
    def listed(cls, host: AddonHost, name: str) -> list[ChannelOptions]:
        """One for each table in the addon's list of this name."""
        tables, environ = host.config.get(name), host.hive.configuration().environ
        if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
            raise HiveError(f"its settings need {name}, a list of tables. See docs/channels.md.")
        return [cls(host, table, environ) for table in tables]

    def text(self, name: str, *, required: bool = False) -> str:
        text = self._expanded(self._of_kind(name, str))
        if required and not text:
            raise HiveError(f"{name} is missing or empty. Set it, or the variable that it names.")
        return text

    def secret(self, name: str, *, required: bool = False) -> str:
        secret = Secret(self.text(name, required=required))
        self._host.redact.add(secret)
        return secret

    def texts(self, name: str) -> list[str]:
        return [text for item in self._of_kind(name, list) if (text := self._expanded(str(item)))]

    def table(self, name: str) -> dict[str, str]:
        return {key: self._expanded(str(item)) for key, item in self._of_kind(name, dict).items()}

    def _of_kind(self, name: str, kind: type[Value]) -> Value:
        value = self._values.get(name) or kind()
        if not isinstance(value, kind):
            raise HiveError(f"{name} must be {_KINDS[kind]}. See docs/channels.md.")
        return value

    def _expanded(self, text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda found: self.environ.get(found[1], ""), text).strip()


def encrypted_address(name: str, url: str) -> str:
    parts = urlsplit(url)
    is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
    if not (parts.hostname and (parts.scheme == "https" or is_local)):
        raise HiveError(f"{name} must be an https address, or http on this machine.")
    return url
