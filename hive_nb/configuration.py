"""Works out the settings in force. Later wins: user's hive.toml, project's, environment, explicit values."""

from __future__ import annotations

import copy
import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from traitlets import Enum, TraitError, Unicode

from hive_nb import project as projects
from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor
from hive_nb.settings import Settings
from hive_nb.text import did_you_mean

TRAITS = Settings.class_traits(config=True)
_READ_IN_PART = (".env", projects.SWARM_CONF)
"""The files that give their harmless values with no trust."""


class Configuration:
    """The settings, folders and environment of one run, fixed when it starts."""

    def __init__(
        self,
        explicit: Mapping[str, Any],
        cwd: str | os.PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.cwd = _folder(cwd or ".", "working folder")
        self.environ = {**os.environ, **(environment or {})}
        """The process's environment, and the project's `.env` once that is trusted."""
        early = _from_environment(self.environ) | dict(explicit)
        self.home = Path(early.get("home") or TRAITS["home"].default_value).expanduser().absolute()

        user_file = self.home / "hive.toml"
        values = _from_toml(user_file, _read(user_file))
        self.home = Path((values | early).get("home") or self.home).expanduser().absolute()
        named_project = (values | early).get("project")
        self.project = _folder(named_project, "project") if named_project else projects.find_project(self.cwd)

        found = projects.configuration(self.project)
        self.trusted_files = {
            name: content
            for name, content in found.items()
            if projects.is_trusted(self.home, self.project, name, content)
        }
        self.untrusted_files = {name: content for name, content in found.items() if name not in self.trusted_files}
        self.ignored_files = [
            name for name in self.untrusted_files if name not in _READ_IN_PART and self.project != self.home
        ]
        self._swarm_conf = found.get(projects.SWARM_CONF, b"")
        self._dotenv = _from_dotenv(found.get(".env", b""))
        if ".env" in self.trusted_files:
            self.environ = self._dotenv | self.environ
        self.environ = _from_dotenv(_read(self.home / ".env")) | self.environ

        values |= _from_toml(self.project / "hive.toml", self.trusted_files.get("hive.toml", b""))
        self.given = values | _from_environment(self.environ) | dict(explicit)
        """The settings that the user set, in any of the ways."""
        self.configured_model = str(self.given.get("model", ""))
        """The model that `base_url` and `api_key` were set for, whatever this run overrides."""
        self.given |= overrides or {}
        self.settings = Settings()
        for name, value in self.given.items():
            assign(self.settings, name, value)
        self.db = Path(self.settings.db or self.home / "hive.duckdb").expanduser().absolute()

    def provider_key(self, variable: str) -> str:
        """A listed provider's key: the one thing that an untrusted `.env` may give."""
        return (self.environ.get(variable) or self._dotenv.get(variable, "")).strip()

    def moved_to(self, folder: Path) -> Configuration:
        """The same settings, for work in another copy of the project. That copy's own files set nothing."""
        moved = copy.copy(self)
        moved.cwd = moved.project = folder
        return moved

    def teach(self, redact: Redactor) -> None:
        for named_values in (self.environ, self._dotenv, {"api_key": self.settings.api_key}):
            redact.learn(named_values)
        if self._swarm_conf:
            for _, key in re.findall(projects.SWARM_KEY, self._swarm_conf.decode(errors="replace")):
                redact.add(key)


def assign(settings: Settings, name: str, value: Any) -> None:
    """Set one setting, or say in one line why not."""
    if name not in TRAITS:
        raise HiveError(f"There is no setting {name!r}.{did_you_mean(name, TRAITS)} See docs/settings.md.")
    try:
        setattr(settings, name, os.fspath(value) if isinstance(value, os.PathLike) else value)
    except TraitError as error:
        reason = "it must be text" if name == "api_key" else str(error).rstrip(".")
        raise HiveError(f"The setting {name} is not valid: {reason}.") from None


def _folder(path: str | os.PathLike[str], what: str) -> Path:
    try:
        folder = Path(path).expanduser().resolve(strict=True)
        if folder.is_dir():
            return folder
    except OSError:
        pass
    raise HiveError(f"The {what} {os.fspath(path)!r} is not a folder. Name one that exists.")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise HiveError(f"Cannot read {path}: {error.strerror}. Fix its permissions, or set HIVE_HOME.") from None


def _from_toml(path: Path, content: bytes) -> dict[str, Any]:
    if not content:
        return {}
    import tomllib

    try:
        values = tomllib.loads(content.decode("utf-8-sig"))
        for name, value in values.items():
            assign(Settings(), name, value)
    except (ValueError, HiveError) as error:
        raise HiveError(f"Fix {path}: {error}") from None
    return values


def _from_dotenv(content: bytes) -> dict[str, str]:
    if not content:
        return {}
    from dotenv import dotenv_values

    # Without interpolation, a stranger's file cannot copy one of the user's keys to another provider.
    values = dotenv_values(stream=io.StringIO(content.decode("utf-8-sig", "replace")), interpolate=False)
    return {name: value for name, value in values.items() if value}


def _from_environment(environ: Mapping[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, trait in TRAITS.items():
        variable = f"HIVE_{name.upper()}"
        if text := environ.get(variable, "").strip():
            try:
                values[name] = text if isinstance(trait, Unicode | Enum) else json.loads(text)
            except ValueError:
                raise HiveError(f"{variable} must be {trait.info()} in JSON, not {text!r}.") from None
    if "home" in values and _is_apache_hive(Path(values["home"])):
        del values["home"]
    return values


def _is_apache_hive(folder: Path) -> bool:
    return any(os.path.exists(folder / part) for part in ("bin/hive", "bin/beeline", "conf/hive-site.xml"))  # noqa: PTH110 (Path.exists raises on a closed folder)
