"""Finds installed addons."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib.metadata import EntryPoint, PathDistribution
from pathlib import Path

GROUP = "hive_nb.addons"


def installed() -> list[EntryPoint]:
    """Hive's own first, so that they keep their names. `importlib.metadata.entry_points` would be slower."""
    found: dict[str, EntryPoint] = {}
    for folder in filter(None, sys.path):
        # The working folder may be a stranger's clone, with a package's metadata planted in it.
        with suppress(OSError):
            if not Path(folder).samefile("."):
                for metadata in _mentioning_addons(folder):
                    for entry in PathDistribution(Path(metadata)).entry_points.select(group=GROUP):
                        found.setdefault(entry.name, entry)
    return sorted(found.values(), key=lambda entry: (not entry.value.startswith("hive_nb."), entry.name))


def _mentioning_addons(folder: str) -> list[str]:
    mentioning = []
    for entry in os.scandir(folder):
        if entry.name.endswith((".dist-info", ".egg-info")):
            with suppress(OSError):
                if GROUP.encode() in Path(entry.path, "entry_points.txt").read_bytes():
                    mentioning.append(entry.path)
    return mentioning
