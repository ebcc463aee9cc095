"""The environment of a coding CLI: what any program needs, and only the keys that are its own."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hive_nb.coding_clis.kinds import KINDS

if TYPE_CHECKING:
    from hive_nb.coding_clis.launch import CliLaunch

_ORDINARY = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|(COLOR)?TERM|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|TE?MP|XDG_\w+|DBUS_SESSION_BUS_ADDRESS"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE"
    r"|(DY)?LD_LIBRARY_PATH|VIRTUAL_ENV|CONDA_PREFIX|PYTHONPATH|GOPATH|(HIVE|JAVA|CARGO|RUSTUP)_HOME"
    r"|DO_NOT_TRACK|DISABLE_(TELEMETRY|AUTOUPDATER|ERROR_REPORTING)"
    r"|SYSTEMROOT|WINDIR|COMSPEC|PATHEXT|USERPROFILE|(LOCAL)?APPDATA",
    re.IGNORECASE,
)
_CLAUDES_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_",),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_", "CLOUD_ML_", "VERTEX_"),
}
_SOME_CLIS_OWN = tuple(
    start for starts in (*(kind.variables for kind in KINDS.values()), *_CLAUDES_CLOUDS.values()) for start in starts
)


def child_environment(launch: CliLaunch) -> dict[str, str]:
    """Several CLIs may be given the same `environment`. Each gets none of it that is another's."""
    everything = {**os.environ, **launch.environment}
    own = KINDS[launch.cli].variables
    if launch.cli == "claude":
        own += tuple(start for switch, starts in _CLAUDES_CLOUDS.items() if everything.get(switch) for start in starts)
    named = _keys_in_codex_settings(everything) if launch.cli == "codex" else set()
    return {
        name: value
        for name, value in everything.items()
        if _ORDINARY.fullmatch(name)
        or name.startswith(own)
        or name in named
        or (name in launch.environment and not name.startswith(_SOME_CLIS_OWN))
    }


def _keys_in_codex_settings(environ: Mapping[str, str]) -> set[str]:
    """The variables from which the user's own model providers take their keys."""
    file = Path(environ.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        providers = tomllib.loads(file.read_text("utf-8-sig")).get("model_providers", {})
        return {provider.get("env_key") for provider in providers.values()}
    except (OSError, ValueError, AttributeError, TypeError):
        return set()  # Codex says what is wrong with it.
