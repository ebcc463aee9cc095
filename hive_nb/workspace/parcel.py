"""One variable, packed once for any number of agents. Pickle is safe in this direction only."""

from __future__ import annotations

import contextlib
import functools
import io
import mmap
import os
import pickle
import shutil
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import cloudpickle

from hive_nb.workspace.credentials import holds_secret
from hive_nb.workspace.fingerprint import CACHED_FUNCTION
from hive_nb.workspace.names import quoted_in

SHARED_FROM = 1 << 20
"""From this size a parcel is a file, which every process maps copy-on-write."""


@dataclass(eq=False)
class Parcel:
    size: int
    needs: set[str]
    """The notebook's names that functions in it use."""
    has_code: bool
    """Functions take their globals along, which no fingerprint covers."""
    pieces: list[Any]
    descriptor: int | None = None
    spans: list[tuple[int, int]] = field(default_factory=list)
    fingerprint: str | None = None
    """Of the value as it was packed, if the parcel is held for later runs."""

    def detach(self) -> None:
        """Copy the pieces, which until now are views of the user's own memory."""
        if self.size >= SHARED_FROM and sys.platform == "linux":
            with contextlib.suppress(OSError):  # With no room for the file, each agent gets the bytes instead.
                if shutil.disk_usage(tempfile.gettempdir()).free > 2 * self.size:
                    self.descriptor, self.spans = _written(self.pieces, self.size)
                    weakref.finalize(self, os.close, self.descriptor)
                    self.pieces = []
        self.pieces = [bytes(piece) for piece in self.pieces]


def pack(value: Any, namespace: Mapping[str, Any]) -> Parcel:
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    pickler = _Pickler(stream, protocol=5, buffer_callback=buffers.append)
    pickler.namespace, pickler.needs = namespace, set()
    pickler.dump(value)
    pieces = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
    return Parcel(sum(map(len, pieces)), pickler.needs, pickler.has_code, pieces)


def _written(pieces: Sequence[memoryview], size: int) -> tuple[int, list[tuple[int, int]]]:
    """A nameless file fills twice as fast as a memfd, and the system can take its memory back."""
    spans = []
    with tempfile.TemporaryFile() as file:
        os.posix_fallocate(file.fileno(), 0, size)  # Spares the writes from finding room page by page.
        for piece in pieces:
            file.write(bytes(-file.tell() % 64))
            spans.append((file.tell(), len(piece)))
            file.write(piece)
        file.flush()
        # Read-only, so that no agent can change what the others read.
        return os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY), spans


def mapped(descriptor: int, spans: Sequence[Sequence[int]]) -> list[memoryview]:
    """A shared parcel's pieces, writable and private to this process."""
    whole = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    return [whole[start : start + length] for start, length in spans]


def unpack(pieces: Sequence[Any]) -> Any:
    return pickle.loads(pieces[0], buffers=pieces[1:])


class _AgentsNamespace:
    def __reduce__(self) -> Any:
        return _agents_namespace, ()


def _agents_namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _viewed(array: Any, dtype: Any) -> Any:
    return array.view(dtype)


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    namespace: Mapping[str, Any]
    needs: set[str]
    has_code = False

    def reducer_override(self, value: Any) -> Any:
        if value is os.environ:
            raise TypeError("it holds the environment")
        if type(value) is getattr(sys.modules.get("numpy"), "ndarray", None) and value.dtype.kind in "mM":
            return _viewed, (value.view("i8"), value.dtype)  # numpy would copy times into the pickle itself.
        if type(value) is CACHED_FUNCTION and value.__module__ == "__main__":  # Else only its name would go.
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if type(value) is not FunctionType or reduced is NotImplemented:
            return reduced
        make, (code, own_globals, *arguments), (attributes, slots), *rest = reduced
        used, self.has_code = slots["__globals__"], True
        if value.__globals__ is self.namespace:
            # As in the notebook, the function sees the variables as they are when it is called.
            self.needs.update(used, quoted_in(code))
            own_globals, used = _AgentsNamespace(), {}
        slots["__globals__"] = {name: held for name, held in used.items() if not holds_secret(name, held)}
        return make, (code, own_globals, *arguments), (attributes, slots), *rest
