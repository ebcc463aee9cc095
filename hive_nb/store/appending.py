"""Small files that many processes add lines to."""

from __future__ import annotations

import os
from pathlib import Path

_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


def append(path: Path, text: str) -> None:
    """In one write, so that processes need no lock. Raises OSError."""
    try:
        descriptor = os.open(path, _FLAGS, 0o600)
    except FileNotFoundError:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, _FLAGS, 0o600)
    try:
        data = text.encode(errors="replace")
        if os.write(descriptor, data) < len(data):
            raise OSError(f"There is no room for all of a line in {path}.")
    finally:
        os.close(descriptor)
