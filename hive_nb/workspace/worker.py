"""An agent's process: it confines itself, then runs that agent's calls on the copies that it is handed."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import os
import pickle
import random
import signal
import socket
import sys
import tempfile
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import psutil

from hive_nb.workspace import channel, codec, linux_sandbox, parcel
from hive_nb.workspace.execution import execute, explain
from hive_nb.workspace.fingerprint import fingerprint
from hive_nb.workspace.table_codec import CannotCross

images: list[bytes] = []
"""What the current call has drawn."""
_tables: list[dict[str, Any]] = []
_MOST_TABLES, _MOST_ROWS, _MOST_COLUMNS = 4, 20, 20
_MISSING = object()


def serve(link: socket.socket) -> NoReturn:
    """Standard output and error must already lead to the kernel."""
    try:
        setup = channel.receive(link).header
        _prepare(setup)
        session = _Session(setup["memory"])
        output, pid = os.dup(1), os.getpid()
        channel.send(link, {})
        while True:
            message = channel.receive(link, descriptors=1 if sys.platform == "linux" else 0)
            if "variable" in message.header:
                session.receive(message)
                continue
            _open_output()
            printed = sys.stdout
            reply, buffers = session.run(**message.header)
            with contextlib.suppress(ValueError, OSError):
                printed.flush()
            if os.getpid() != pid:  # The code forked, and only one of the two may answer.
                break
            os.write(output, setup["end_of_output"].encode())
            channel.send(link, reply, buffers)
            del reply, buffers
    except EOFError:
        pass
    except BaseException as error:  # noqa: BLE001 (the kernel reports it as a crash)
        os.write(2, f"{type(error).__name__}: {error}\n".encode())
    os._exit(1)


def _prepare(setup: dict[str, Any]) -> None:
    os.environ.clear()
    os.environ.update(setup["environment"], MPLBACKEND="module://hive_nb.workspace.figures")
    tempfile.tempdir = None
    os.chdir(setup["cwd"])
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # If the machine runs out of memory, this goes before the kernel.
            Path("/proc/self/oom_score_adj").write_text("1000")
        if setup["policy"]:
            linux_sandbox.confine(setup["policy"], one_group=True)
        linux_sandbox.libc("prctl", 1, int(signal.SIGKILL), 0, 0, 0)  # PR_SET_PDEATHSIG
    sys.path[:] = setup["path"]
    importlib.invalidate_caches()
    # The same code on the same data then prints the same, which replay depends on.
    random.seed(setup["seed"])
    np.random.seed(setup["seed"])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    warnings.formatwarning = lambda message, category, *_, **__: f"{category.__name__}: {message}\n"
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
    vars(builtins).update(input=_no_input, display=_display)
    pd.set_option("display.width", 200, "display.max_columns", 40, "display.max_colwidth", 100)


def _generators() -> dict[str, Any]:
    """The state of the two shared sources of random numbers."""
    return {"random": random.getstate(), "numpy.random": pickle.dumps(np.random.get_state())}


def _open_output() -> None:
    """One stream keeps prints and warnings in order. Each call gets its own, whatever became of the last."""
    stream = os.fdopen(1, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
    vars(sys).update(stdout=stream, stderr=stream, __stdout__=stream, __stderr__=stream)


def _no_input(*_: Any) -> NoReturn:
    raise EOFError("nobody can type here")


def _display(*values: Any, **_: Any) -> None:
    for value in values:
        figure = getattr(sys.modules.get("matplotlib.figure"), "Figure", ())
        if isinstance(value, figure):
            importlib.import_module("hive_nb.workspace.figures").collect(value)
        elif hasattr(type(value), "_repr_png_") and isinstance(png := value._repr_png_(), bytes):
            images.append(png)
        elif type(value) in (pd.DataFrame, pd.Series) and value.size and len(_tables) < _MOST_TABLES:
            print(text := repr(value))
            with contextlib.suppress(Exception):  # Only a view misses it.
                _tables.append({"text": text, **_preview(pd.DataFrame(value))})
        else:
            print(value if isinstance(value, np.number | np.bool_) else repr(value))


def _preview(frame: pd.DataFrame) -> dict[str, Any]:
    def cell(value: Any) -> str:
        if isinstance(value, float | np.floating) and abs(float(value)) >= 1e-3:
            value = round(float(value), 6)
        elif isinstance(value, pd.Timestamp):
            value = str(value).removesuffix(" 00:00:00")
        # Far more than a view shows, so that a secret is masked before it is cut.
        return str(value)[:1000]

    corner = frame.iloc[: _MOST_ROWS if len(frame) <= _MOST_ROWS else _MOST_ROWS // 2, :_MOST_COLUMNS]
    labels = [" ".join(map(str, label)) if isinstance(label, tuple) else label for label in corner.columns]
    columns: list[Any] = [corner.index.get_level_values(level) for level in range(corner.index.nlevels)]
    columns += [column for _, column in corner.items()]
    rows = [["" if name is None else name for name in corner.index.names] + labels, *zip(*columns, strict=True)]
    cells = [[cell(value) for value in row] for row in rows]
    return {"rows": cells, "index_columns": corner.index.nlevels, "shape": frame.shape}


def _echo(value: Any) -> None:
    """What a plotting call returns says nothing that its figure does not."""
    first = value[0] if type(value) is list and value else value
    if type(first).__name__ == "Figure" or not type(first).__module__.startswith(("matplotlib.", "seaborn.")):
        _display(value)


class _Session:
    def __init__(self, megabytes: int | None) -> None:
        sys.modules["__main__"] = main = ModuleType("__main__")
        self._namespace = vars(main)
        self._namespace.update(pd=pd, np=np)
        self._arrived: dict[str, list[Any]] = {}
        self._handed: dict[str, Any] = {}
        """The copies that the code has not changed, as far as is known."""
        self._large: set[str] = set()
        self._fingerprints: dict[str, str | None] = {}
        self._allowance = (megabytes or 0) << 20 or psutil.virtual_memory().available // 2
        self._data_limit = 0
        if sys.platform == "linux":
            self._allow(psutil.Process().memory_info().data + self._allowance)

    def _allow(self, size: int) -> None:
        """A mapped copy counts as data though it takes no memory, so it raises the limit by its size."""
        if sys.platform == "linux":
            import resource

            self._data_limit += size
            hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
            soft = self._data_limit if hard == resource.RLIM_INFINITY else min(self._data_limit, hard)
            resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def receive(self, message: channel.Received) -> None:
        name, size = message.header["variable"], message.header["size"]
        self._arrived[name] = message.buffers
        self._fingerprints.pop(name, None)
        if known := message.header["fingerprint"]:
            self._fingerprints[name] = known
        (self._large.add if size >= parcel.SHARED_FROM else self._large.discard)(name)
        for descriptor in message.descriptors:
            self._allow(size)
            self._arrived[name] = parcel.mapped(descriptor, message.header["spans"])
            os.close(descriptor)

    def run(
        self, code: str, number: int, keep: list[str], named: list[str], modules: list[str], may_mutate: bool
    ) -> tuple[dict[str, Any], list[Any]]:
        images.clear()
        _tables.clear()
        reply: dict[str, Any] = {"completed": 0, "error": None, "unloaded": {}, "kept": {}}
        buffers: list[Any] = []
        watched: list[str] = []
        before = {}
        generators = _generators()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            self._load(reply["unloaded"], modules)
            # Reading a large copy through is dear, so it is watched only when the code looks like a change.
            watched = [n for n in self._handed if n not in self._large or (may_mutate and n in named)]
            for name in watched:
                if name not in self._fingerprints:
                    self._fingerprints[name] = fingerprint(self._handed[name])
            before = {name: id(value) for name, value in self._namespace.items()}
            outcome = execute(code, self._namespace, number, _echo)
            reply["completed"] = outcome.completed
            if "matplotlib.pyplot" in sys.modules:
                importlib.import_module("hive_nb.workspace.figures").show()
            if outcome.error:
                raise outcome.error
            reply["kept"] = {name: self._encoded(name, buffers) for name in keep}
        except BaseException as error:  # noqa: BLE001 (whatever the code raises is its result)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            buffers.clear()
            reply["error"] = str(error) if isinstance(error, CannotCross) else explain(error)
            if isinstance(error, MemoryError):
                reply["error"] += f"\nThe code may allocate {self._allowance >> 20:,} MB (python_memory)."
            error.__traceback__ = None  # Its frames may hold what filled the memory.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        reply["bound"] = [n for n, value in self._namespace.items() if before and before.get(n) != id(value)]
        reply["mutated"] = [n for n in watched if fingerprint(self._handed[n]) != self._fingerprints.get(n)]
        for name in list(self._handed):
            if name in reply["mutated"] or self._namespace.get(name, _MISSING) is not self._handed[name]:
                del self._handed[name]
        for name in reply["kept"]:
            self._handed[name] = self._namespace[name]
            self._fingerprints.pop(name, None)
            if sum(buffer.nbytes for buffer in buffers) >= parcel.SHARED_FROM:
                self._large.add(name)
        reply["drew"] = [kind for kind, state in _generators().items() if state != generators[kind]]
        reply["images"], reply["tables"] = len(images), _tables
        return reply, [*buffers, *images]

    def _load(self, unloaded: dict[str, str], modules: list[str]) -> None:
        for module in modules:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)
        while self._arrived:
            name, pieces = self._arrived.popitem()
            unloaded[name] = "it was interrupted"
            try:
                self._handed[name] = self._namespace[name] = parcel.unpack(pieces)
                del unloaded[name]
            except Exception as error:  # noqa: BLE001 (any class's own __setstate__ may raise anything)
                unloaded[name] = f"{type(error).__name__}: {error}"
                self._namespace.pop(name, None)

    def _encoded(self, name: str, buffers: list[Any]) -> Any:
        if name not in self._namespace:
            raise CannotCross(f"Nothing was kept: the code ran, but left no variable named {name}.")
        try:
            return codec.encode(self._namespace[name], buffers)
        except CannotCross as part:
            raise CannotCross(
                f"Nothing was kept: the code ran, but {name} is or holds {part}, and only data can be kept "
                "(frames, arrays, numbers, text, dates, lists, dicts). Convert it, or make it with in_kernel."
            ) from None
