"""What a name after `local:` means, and which size plain `local` picks."""

from __future__ import annotations

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from hive_nb.configuration import Configuration
from hive_nb.errors import HiveError
from hive_nb.text import did_you_mean

GB = 10**9
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/\w[\w.-]{0,95})(?::(\w[\w.-]{0,95}))?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Source:
    """Where a model comes from. One with no repository is the user's own file."""

    name: str
    repositories: tuple[str, ...] = ()
    """On the hub, best first: a ready GGUF is a third of the size of the weights that it is made from."""
    variant: str = ""
    """Part of the name of the GGUF file to take."""
    quantisation: str = "Q8_0"
    """What the weights are converted to, if there is no ready file."""
    memory: int = 0
    """What must be free for plain `local` to pick it: the model's own needs and room for the kernel."""

    def file(self, home: Path) -> Path:
        if not self.repositories:
            return Path(self.name)
        return home / "models" / f"{self.name.replace('/', '--').replace(':', '@')}.gguf"


DEMO = Source(
    "SmolLM2-360M",
    ("HuggingFaceTB/SmolLM2-360M-Instruct-GGUF", "HuggingFaceTB/SmolLM2-360M-Instruct"),
    variant="Q8_0",
)
SIZES = (
    Source("SmolLM3-3B", ("ggml-org/SmolLM3-3B-GGUF", "HuggingFaceTB/SmolLM3-3B"), "", "Q4_0", 4 * GB),
    Source(
        "SmolLM2-1.7B",
        ("HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF", "HuggingFaceTB/SmolLM2-1.7B-Instruct"),
        quantisation="Q4_0",
        memory=3 * GB,
    ),
    DEMO,
)


def find(name: str, configuration: Configuration) -> Source:
    if not name:
        return _size_that_fits(configuration.home)
    for size in SIZES:
        if name.lower() in (size.name.lower(), size.repositories[-1].lower()):
            return size
    on_hub = _HUB_NAME.fullmatch(name)
    if name.lower().endswith(".gguf") and not (on_hub and on_hub[2]):
        path = configuration.cwd / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown ~user)
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a closed folder)
            raise HiveError(f"There is no model file {path}. Check the path, or use plain `local`.")
        return Source(str(path))
    if on_hub:
        return Source(name, (on_hub[1],), on_hub[2] or "")
    names = [size.name for size in SIZES]
    raise HiveError(
        f"There is no embedded model {name!r}.{did_you_mean(name, names)} After `local:` put "
        f"{', '.join(names)}, the path of a .gguf file, or a Hugging Face name such as OWNER/REPOSITORY."
    )


@functools.cache  # Once a process: the loaded model itself uses up the memory that it was chosen for.
def _size_that_fits(home: Path) -> Source:
    from hive_nb.providers.local.machine import available_memory

    free = available_memory()
    for size in SIZES:
        # A tighter fit is better than another download.
        if free >= size.memory * (0.7 if os.path.isfile(size.file(home)) else 1):  # noqa: PTH113
            return size
    return DEMO
