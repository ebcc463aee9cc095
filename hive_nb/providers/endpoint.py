"""Where a model's requests go, and with which key."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from hive_nb.errors import HiveError
from hive_nb.providers.table import Provider
from hive_nb.redaction import Secret

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    model: str
    base_url: str
    key: Secret
    key_source: str
    """The setting or variable to name when the key is refused."""

    @property
    def name(self) -> str:
        return f"{self.provider.id}:{self.model}"

    def url(self, path: str) -> str:
        """The address of `path`. A query in either part is kept, as some gateways need one."""
        base, _, base_query = self.base_url.partition("?")
        path, _, query = path.partition("?")
        base = base.rstrip("/").removesuffix(path)
        if re.search(r"/v1(beta)?$", base):  # People write a base address both with and without the version.
            path = re.sub(r"^/v1(beta)?", "", path)
        query = "&".join(filter(None, (base_query, query)))
        return f"{base}{path}?{query}" if query else base + path


def shown(url: str) -> str:
    """An address without the parts that may hold a password."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])


def _find_key(provider: Provider, configuration: Configuration, owner: str) -> tuple[str, str]:
    """The provider's key, or "", and where it comes from. The settings are for the provider `owner`."""
    settings = configuration.settings
    if settings.api_key and provider.id == (owner or "custom"):
        return settings.api_key, "api_key"
    if provider.id == "custom" and settings.base_url and owner not in ("", "custom"):
        return "", "api_key"  # The address is another provider's.
    for variable in provider.key_variables:
        if key := configuration.provider_key(variable):
            return key, variable
    return "", provider.key_variables[0] if provider.needs_key else "api_key"


def find_endpoint(provider: Provider, model: str, configuration: Configuration, owner: str) -> Endpoint:
    provider = provider.for_model(model)
    key, source = _find_key(provider, configuration, owner)
    if provider.needs_key and not key:
        raise HiveError(f"{provider.id}:{model} needs a key. Set {source} in the environment or in a .env file.")
    if not (key.isascii() and key.isprintable()):
        raise HiveError(f"{source} holds a character that no key has, such as a line break. Copy it again.")
    return Endpoint(provider, model, _base_url(provider, configuration, owner), Secret(key), source)


def _base_url(provider: Provider, configuration: Configuration, owner: str) -> str:
    environ = configuration.environ

    def fill(found: re.Match[str]) -> str:
        names = found[1].split("|")
        value = next(filter(None, map(environ.get, names)), found[2])
        if not value:
            raise HiveError(f"{provider.name} needs its address. Set {names[0]} or base_url.")
        return value.strip().rstrip("/")

    source, url = "base_url", configuration.settings.base_url if provider.id in (owner, "custom") else ""
    if not url:
        source = provider.variable("BASE_URL")
        url = environ.get(source, "")
    if not url:
        source = f"The address of {provider.name}"
        url = re.sub(r"\{([\w|]+)=?(.*?)\}", fill, provider.base_url)
    if not url:
        raise HiveError(
            f"A {provider.id}: model needs its server's address. Set base_url, as in http://localhost:8000/v1."
        )
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl()
    except ValueError:
        pass
    raise HiveError(f"{source} is not a valid address. Write it in full, as in http://localhost:8000/v1.")
