"""Settings as attributes that remember which of them the user set, so that only those outrank files and environment."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

from hive_nb import project as projects
from hive_nb.configuration import TRAITS, Configuration, assign
from hive_nb.errors import HiveError
from hive_nb.settings import Settings


class _Overlay(threading.local):
    """Each thread's own, so that a run which starts elsewhere meanwhile gets none of it."""

    def __init__(self) -> None:
        self.settings: Mapping[str, Any] = {}
        self.environment: Mapping[str, str] = {}


class Configured(Settings):
    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._explicit: set[str] = set()
        self._overlay = _Overlay()
        for name, value in settings.items():
            assign(self, name, value)
        # A fault in a file or the environment is reported by the first run.
        with suppress(HiveError):
            for name, value in Configuration(settings).given.items():
                if name not in settings:
                    super().__setattr__(name, value)
        self._inherited = deepcopy({name: getattr(self, name) for name in TRAITS})

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in TRAITS:
            self._explicit.add(name)

    def configuration(
        self, cwd: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
    ) -> Configuration:
        """What is in force now. Files and the environment are read afresh."""
        values = {name: getattr(self, name) for name in TRAITS}
        # A table that differs was edited in place.
        explicit = {n: v for n, v in values.items() if n in self._explicit or v != self._inherited[n]}
        return Configuration({**explicit, **self._overlay.settings}, cwd, overrides, self._overlay.environment)

    @contextmanager
    def overlaid(self, settings: Mapping[str, Any], environment: Mapping[str, str]) -> Iterator[None]:
        """For front ends: runs that this thread starts in the block have these settings and variables for good."""
        overlay = self._overlay
        earlier = overlay.settings, overlay.environment
        overlay.settings, overlay.environment = {**overlay.settings, **settings}, {**overlay.environment, **environment}
        try:
            yield
        finally:
            overlay.settings, overlay.environment = earlier

    def untrusted_files(self) -> dict[str, bytes]:
        """The project's configuration files that are not in force yet, by name."""
        return self.configuration().untrusted_files

    def trust(self, files: Mapping[str, bytes] | None = None) -> list[str]:
        """Put the project's configuration in force: all of it as it is now, or just the content given."""
        configuration = self.configuration()
        files = configuration.untrusted_files if files is None else files
        projects.trust(configuration.home, configuration.project, files)
        return list(files)
