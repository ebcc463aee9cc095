"""Which project a folder belongs to, and whether the user trusts its configuration."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

from hive_nb.errors import HiveError

SWARM_CONF = ".beehive.conf"
SWARM_KEY = r"""(?im)^([\ufeff# \t]*(?:export +)?CONF_\w*API_KEY[ \t]*=[ \t]*["']?)([^\s"']+)"""
"""What comes before a key in that file, and the key."""
CONFIGURATION_FILES = ("hive.toml", ".mcp.json", ".env", SWARM_CONF)


def find_project(folder: Path) -> Path:
    """The nearest folder with a `hive.toml` or `.git`, else `folder` itself."""
    for candidate in (folder, *folder.parents):
        if (candidate / "hive.toml").is_file() or is_repository(candidate):
            return candidate
    return folder


def is_repository(folder: Path) -> bool:
    """A coding CLI's sandbox can leave a hollow `.git` in a shared folder such as /tmp."""
    git = folder / ".git"
    return git.is_file() or (git / "HEAD").exists() or (git.exists() and not folder.stat().st_mode & stat.S_ISVTX)


def configuration(project: Path) -> dict[str, bytes]:
    """The files through which a project could redirect keys or start programs."""
    try:
        return {name: (project / name).read_bytes() for name in CONFIGURATION_FILES if (project / name).is_file()}
    except OSError as error:
        raise HiveError(f"Cannot read {error.filename}: {error.strerror}. Fix its permissions.") from None


def is_trusted(home: Path, project: Path, name: str, content: bytes) -> bool:
    return _mark(home, project, name, content).exists()


def trust(home: Path, project: Path, files: Mapping[str, bytes]) -> None:
    """Trust exactly this content, in this project. Any edit ends the trust in the edited file."""
    try:
        for name, content in files.items():
            mark = _mark(home, project, name, content)
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.write_bytes(os.fsencode(project / name))
    except OSError as error:
        raise HiveError(f"Cannot write in {home}: {error.strerror}. Set HIVE_HOME to a writable folder.") from None


def _mark(home: Path, project: Path, name: str, content: bytes) -> Path:
    return home / "trusted" / hashlib.sha256(os.fsencode(project / name) + b"\0" + content).hexdigest()
