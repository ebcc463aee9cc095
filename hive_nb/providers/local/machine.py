"""How much memory and how many cores this process may use, inside a container too."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEMORY_FILES = [  # Limit, use, and the part of the use that is spare file cache: cgroup v2, then v1.
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
]


def available_memory(root: Path = Path("/")) -> int:
    amounts = [psutil.virtual_memory().available]
    for group in _control_groups("memory", root):
        for limit_file, used_file, spare_name in _MEMORY_FILES:
            limit, used = _numbers(group / limit_file), _numbers(group / used_file)
            if limit and used:
                words = _words(group / "memory.stat")
                spare = int(words[words.index(spare_name) + 1]) if spare_name in words else 0
                amounts.append(limit[0] - used[0] + spare)
    return min(amounts)


def usable_cores(root: Path = Path("/")) -> int:
    """llama.cpp's threads wait for each other, so one more than there are cores slows them all."""
    counts = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    for group in _control_groups("cpu", root):
        share = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(share) == 2:  # No limit is written as "max" or -1, which leaves only the period.
            counts.append(math.ceil(share[0] / share[1]))
    return min(counts)


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The process's own group and those above it, any of which may set the limit."""
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / group for group in (own, *own.parents))


def _numbers(*paths: Path) -> list[int]:
    return [int(word) for path in paths for word in _words(path) if word.isdecimal()]


def _words(path: Path) -> list[str]:
    try:
        return path.read_text("utf-8", "replace").split()
    except OSError:
        return []
