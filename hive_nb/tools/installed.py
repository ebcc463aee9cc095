"""What is installed on this machine. Nothing is run, and no environment variable is shown."""

from __future__ import annotations

import os
import platform
import re
import shutil
import sys
from importlib.metadata import distributions
from pathlib import Path

from hive_nb.engine.tools import ToolError

MOST_NAMES = 50
_USUAL = "bash git make gcc node Rscript uv pandas numpy pyarrow polars matplotlib scipy scikit-learn pytest"


def program_path() -> str:
    """The search path for commands, on which `python` is the kernel's own."""
    return os.pathsep.join(dict.fromkeys([str(Path(sys.executable).parent), *os.get_exec_path()]))


def describe(query: str) -> str:
    names = (query.replace(",", " ").strip() or _USUAL).split()
    if len(names) > MOST_NAMES or not all(re.fullmatch(r"[\w.+-]{1,80}", name) for name in names):
        raise ToolError(f"The query must be up to {MOST_NAMES} plain names of programs or packages.")
    versions: dict[str, str] = {}
    for metadata in (distribution.metadata for distribution in distributions()):
        if metadata and "Name" in metadata:
            versions.setdefault(_normalised(metadata["Name"]), metadata["Version"])
    lines = [f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}"]
    for name in names:
        package = _normalised(name)
        found = ["program"] if shutil.which(name, path=program_path()) else []
        if package in versions:
            found.append(f"Python package {versions[package]}")
        similar = ", ".join(sorted(other for other in versions if package in other)[:5] if query else ())
        lines.append(f"{name}: {', '.join(found) or 'not found' + (similar and f' (packages: {similar})')}")
    return "\n".join(lines)


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
