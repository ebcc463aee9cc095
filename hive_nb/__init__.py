"""A team of AI agents inside a Jupyter notebook."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from hive_nb.engine.result import Result
    from hive_nb.errors import HiveError
    from hive_nb.hive import Hive, current

__version__ = "0.2.1"
__all__ = ["Hive", "HiveError", "Result", "current"]

# Worker processes import this package too, so it loads nothing until a name is asked for.
_HOMES = {"Hive": "hive", "current": "hive", "HiveError": "errors", "Result": "engine.result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hive_nb' has no attribute {name!r}")
    return getattr(import_module(f"hive_nb.{_HOMES[name]}"), name)


def load_ipython_extension(shell: InteractiveShell) -> None:
    import_module("hive_nb.notebook.magics").install(shell)
