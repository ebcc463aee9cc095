"""The kernel's end of one agent's process. Everything here blocks, so it runs on worker threads."""

from __future__ import annotations

import codecs
import contextlib
import os
import selectors
import shutil
import signal
import socket
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import psutil

from hive_nb.workspace import channel, confinement
from hive_nb.workspace.execution import Output
from hive_nb.workspace.recipe import seed_of

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.workspace.launch import Handle, Launcher
    from hive_nb.workspace.parcel import Parcel

_GRACE = 1.0
"""Seconds between the interrupt, which keeps the state, and the kill, which a C loop needs."""
_LONGEST_START = 120.0


class ProcessLost(Exception):
    """The process is gone, and its state with it. The message completes "The process ..."."""


class AgentProcess:
    def __init__(self, launcher: Launcher, configuration: Configuration, agent_id: str) -> None:
        self._launcher, self._configuration, self._agent_id = launcher, configuration, agent_id
        self._handle: Handle | None = None
        self._link: socket.socket | None = None
        self._ended = False
        self._status: int | None = None
        self._state = threading.Lock()
        self._in_use = threading.Lock()
        self._end_of_output = f"\0{os.urandom(8).hex()}"
        self._outputs: SimpleQueue[Output] = SimpleQueue()
        self.timed_out = False
        self.scratch = ""

    def call(self, parcels: Mapping[str, Parcel], request: dict[str, Any]) -> channel.Received:
        """Hand over these variables and run the code. Raises `ProcessLost`."""
        self.timed_out = False
        try:
            with self._in_use:
                link = self._link or self._start()
                for name, parcel in parcels.items():
                    header = {"variable": name, "size": parcel.size, "spans": parcel.spans}
                    header["fingerprint"] = parcel.fingerprint
                    shared = [] if parcel.descriptor is None else [parcel.descriptor]
                    channel.send(link, header, parcel.pieces, shared)
                channel.send(link, request)
                self._wait(link)
                return channel.receive(link, limit=psutil.virtual_memory().available)
        except MemoryError:
            self.end()
            raise ProcessLost("returned more than the kernel has memory for") from None
        except (OSError, EOFError, ValueError, TypeError) as error:
            self.end()
            if self._handle is None and isinstance(error, OSError):
                raise ProcessLost(f"could not be started ({error})") from None
            raise ProcessLost("was killed" if self.timed_out else _cause(self._status)) from None

    def output(self) -> Output:
        """What the last call printed, even if it crashed."""
        try:
            return self._outputs.get(timeout=_GRACE)
        except Empty:
            return Output()

    def end(self) -> None:
        with self._state:
            if self._ended:
                return
            self._ended = True
            if self._handle:
                self._status = self._handle.end()
        if self._link:
            with contextlib.suppress(OSError):
                self._link.shutdown(socket.SHUT_RDWR)
            with self._in_use:  # The number must not be reused while a thread still waits on it.
                self._link.close()

    def _start(self) -> socket.socket:
        with self._state:
            if self._ended:
                raise EOFError
            self._link, theirs = socket.socketpair()
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 21)  # Kept frames come this way.
            reader, writer = os.pipe()
            threading.Thread(target=self._drain, args=(reader,), name="hive-output", daemon=True).start()
            with theirs, os.fdopen(writer, "wb"):
                self._handle = handle = self._launcher.launch(theirs, writer, self._configuration)
        self.scratch = str(handle.scratch)
        _lend_font_list(handle.scratch)
        confine = handle.confines_itself and confinement.available()
        setup = {
            "policy": confinement.policy(self._configuration, handle.scratch) if confine else None,
            "environment": confinement.clean_environment(handle.scratch),
            "cwd": str(self._configuration.cwd),
            "path": [str(entry) for entry in sys.path],
            "memory": self._configuration.settings.python_memory,
            "seed": seed_of(self._agent_id),
            "end_of_output": self._end_of_output,
        }
        self._link.settimeout(_LONGEST_START)
        channel.send(self._link, setup)
        channel.receive(self._link)
        return self._link

    def _wait(self, link: socket.socket) -> None:
        assert self._handle
        with selectors.DefaultSelector() as selector:
            selector.register(link, selectors.EVENT_READ)
            if selector.select(min(self._configuration.settings.python_timeout, 2e6)):
                return
            self.timed_out = True
            self._handle.interrupt()
            if not selector.select(_GRACE):
                raise TimeoutError

    def _drain(self, reader: int) -> None:
        """Reads all the time, so that the process never waits on a full pipe."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        output, held = Output(), ""
        with open(reader, "rb", buffering=0) as pipe:
            while data := pipe.read(1 << 16):
                *finished, held = (held + decoder.decode(data)).split(self._end_of_output)
                for text in finished:
                    output.write(text)
                    self._outputs.put(output)
                    output = Output()
                # The mark may arrive in two reads.
                output.write(held[: -len(self._end_of_output)])
                held = held[-len(self._end_of_output) :]
        output.write(held)
        self._outputs.put(output)


def _cause(status: int | None) -> str:
    if status is None:
        return "ended unexpectedly"
    if status >= 0:
        return f"exited with status {status}"
    if status == -9:
        return "was killed, perhaps for lack of memory"
    return f"crashed ({signal.strsignal(-status)})"


def _lend_font_list(scratch: Path) -> None:
    """Without it, matplotlib spends seconds on a search for fonts in every process."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "matplotlib"
    for folder in (cache, Path(os.environ.get("MPLCONFIGDIR") or Path.home() / ".matplotlib")):
        with contextlib.suppress(OSError):
            for fonts in folder.glob("fontlist-*.json"):
                shutil.copy(fonts, scratch)
