"""Finds installed addons. `importlib.metadata` would do, but every first answer would wait for its import."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

_SECTION = re.compile(r"^\[hive_nb\.addons\]\s*$(.*?)(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_ENTRY = re.compile(r"^[ \t]*([^#;=\s][^=\n]*?) *= *([\w.]+) *(?:: *([\w.]+))?", re.MULTILINE)


class EntryPoint(NamedTuple):
    name: str
    module: str
    attribute: str

    def load(self) -> Any:
        return reduce(getattr, filter(None, self.attribute.split(".")), import_module(self.module))


def installed() -> list[EntryPoint]:
    """Hive's own come first, so that they keep their names."""
    found: dict[str, EntryPoint] = {}
    for folder in filter(None, sys.path):
        # The working folder may be a stranger's clone, with a package's metadata planted in it.
        with suppress(OSError):
            if not Path(folder).samefile("."):
                for entry in _entry_points(folder):
                    found.setdefault(entry.name, entry)
    return sorted(found.values(), key=lambda entry: (not entry.module.startswith("hive_nb."), entry.name))


def _entry_points(folder: str) -> Iterator[EntryPoint]:
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each package doubles the time)
        if name.endswith((".dist-info", ".egg-info")):
            with suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb") as file:  # noqa: PTH123
                for section in _SECTION.findall(file.read().decode(errors="replace")):
                    yield from map(EntryPoint._make, _ENTRY.findall(section))
