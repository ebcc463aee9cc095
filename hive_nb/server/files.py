"""Files that clients upload, and files that agents send them."""

from __future__ import annotations

import mimetypes
import os
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any

from hive_nb.server.guard import LARGEST_UPLOAD
from hive_nb.server.refusal import Refusal

FOLDER = "uploads"
LARGEST_FOLDER = 2**30
MOST_SENT = 10_000
_SAVED_NAME = re.compile(r"[0-9a-f]{16}-[\w.-]{0,50}")


class Files:
    def __init__(self, project: Path) -> None:
        self._folder = project / FOLDER  # In the project, where agents may read.
        self._sent: OrderedDict[str, Path] = OrderedDict()

    def save(self, name: str, content: bytes) -> dict[str, Any]:
        """Blocks."""
        if len(content) > LARGEST_UPLOAD:
            raise Refusal(413, f"The file is over {LARGEST_UPLOAD >> 20} MB. Put it in the project folder instead.")
        path = self._folder / _saved_name(name)
        try:
            self._folder.mkdir(exist_ok=True)
            if self._folder.is_symlink():
                raise Refusal(409, f"{self._folder} is a link. Make it a folder.")
            if sum(file.lstat().st_size for file in self._folder.iterdir()) + len(content) > LARGEST_FOLDER:
                raise Refusal(409, f"{self._folder} holds {LARGEST_FOLDER >> 30} GB. Delete some of it.")
            path.write_bytes(content)
        except OSError as error:
            raise Refusal(507, f"Cannot write in {self._folder}: {error.strerror}.") from None
        return _description(name, path.name, path, len(content))

    def offer(self, path: Path) -> dict[str, Any]:
        saved_name, path = _saved_name(path.name), path.resolve()
        self._sent[saved_name] = path
        if len(self._sent) > MOST_SENT:
            self._sent.popitem(last=False)
        return _description(path.name, saved_name, path, path.stat().st_size if path.exists() else 0)

    def find(self, saved_name: str) -> Path:
        if _SAVED_NAME.fullmatch(saved_name):
            path = self._sent.get(saved_name, self._folder / saved_name)
            if os.path.isfile(path) and path.resolve() == path:  # noqa: PTH113 (never raises)
                return path
        raise Refusal(404, "There is no such file. Upload it to /api/upload first.")


def _saved_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]", "_", name)[-50:]
    return f"{os.urandom(8).hex()}-{plain}"


def _description(name: str, saved_name: str, path: Path, size: int) -> dict[str, Any]:
    kind = mimetypes.guess_type(saved_name)[0] or "application/octet-stream"
    return {
        "name": name,
        "savedName": saved_name,
        "path": str(path),
        "size": size,
        "mimeType": kind,
        "type": "image" if kind.startswith("image/") else "file",
        "src": f"/files/{saved_name}",
    }
