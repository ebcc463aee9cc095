"""Starting and ending agents' processes: forked from a template on Linux, started afresh elsewhere."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from hive_nb.workspace import channel, confinement, orphans

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration

FORKS = sys.platform == "linux"
_PATIENCE = 5.0
_TEMPLATE = "from hive_nb.workspace import template; template.main({})"
_FRESH = "from hive_nb.workspace import fresh; fresh.main({})"


class Handle(Protocol):
    scratch: Path
    confines_itself: bool

    def interrupt(self) -> None: ...

    def end(self) -> int | None:
        """Kill it and all that it started, and remove its folder. Returns its exit status, if known."""


class Launcher:
    """Its methods block, and may be called from any thread."""

    def __init__(self) -> None:
        self._template: _Template | None = None
        self._lock = threading.RLock()
        self._has_launched = self._was_in_vain = False

    def warm(self) -> None:
        """Start the template while the model thinks, unless that has proved to be in vain."""
        with self._lock:
            if self._has_launched or not self._was_in_vain:
                self._started_template()

    def rest_if_unused(self) -> None:
        """The template holds 100 MB, which a Hive whose agents run no code can do without."""
        with self._lock:
            self._was_in_vain = True
            if self._template and not self._has_launched:
                self._template.discard()
                self._template = None

    def launch(self, link: socket.socket, output: int, configuration: Configuration) -> Handle:
        with self._lock:
            self._has_launched, template = True, self._started_template()
            return _Forked(template, link, output) if template else _Fresh(link, output, configuration)

    def _started_template(self) -> _Template | None:
        if self._template and self._template.process.poll() is not None:
            self.close()
        if FORKS and self._template is None:
            self._template = _Template()
        return self._template

    def close(self) -> None:
        with self._lock:
            if self._template:
                self._template.close()
                self._template = None


def _python(program: str, folder: Path) -> tuple[list[str], dict[str, str]]:
    """The working folder is left off the path: a `pandas.py` in it would run before any confinement."""
    entries = [entry for entry in sys.path if entry and Path(entry).resolve() != Path.cwd()]
    path = os.pathsep.join([*entries, str(Path(__file__).parents[2])])
    environment = confinement.clean_environment(folder) | {"PYTHONPATH": path}
    return [sys.executable, "-P", "-c", program.format(os.getpid())], environment


class _Template:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="hive-")).resolve()
        self._closing = threading.Lock()
        self.control, theirs = socket.socketpair()
        argv, environment = _python(_TEMPLATE, self.folder)
        # Only installed code is imported here, and without its cached bytecode every start would be slow.
        del environment["PYTHONDONTWRITEBYTECODE"]
        with theirs:
            self.process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=self.folder,
                env=environment,
                start_new_session=True,  # Jupyter interrupts the kernel's whole process group.
            )

    def discard(self) -> None:
        """It never forked, so there is nothing to wind down."""
        self.control.close()
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def close(self) -> None:
        if not self._closing.acquire(blocking=False):  # Once only: afterwards its number may be another's.
            return
        self.control.close()
        self.process.terminate()
        try:
            self.process.wait(_PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        if self.process.returncode:
            orphans.end_session(self.process.pid)
        shutil.rmtree(self.folder, ignore_errors=True)


class _Forked:
    confines_itself = True

    def __init__(self, template: _Template, link: socket.socket, output: int) -> None:
        self._template = template
        self.scratch = Path(tempfile.mkdtemp(dir=template.folder))
        self._lifeline, theirs = socket.socketpair()
        with theirs:
            descriptors = [link.fileno(), output, theirs.fileno()]
            channel.send(template.control, {"scratch": str(self.scratch)}, descriptors=descriptors)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._lifeline.send(b"!")

    def end(self) -> int | None:
        try:
            with self._lifeline:
                self._lifeline.shutdown(socket.SHUT_WR)
                self._lifeline.settimeout(0.5)
                return int(self._lifeline.recv(16))
        except TimeoutError:
            pass  # A template that is still importing will see to it afterwards.
        except (ConnectionError, ValueError):
            self._template.close()  # It was killed, and can end nothing.
        return None


class _Fresh:
    confines_itself = False

    def __init__(self, link: socket.socket, output: int, configuration: Configuration) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="hive-")).resolve()
        argv, environment = _python(_FRESH, self.scratch)
        self._process = subprocess.Popen(
            confinement.confined_command(argv, configuration=configuration, scratch=self.scratch, writable=False),
            stdin=subprocess.PIPE if sys.platform == "win32" else link.fileno(),
            stdout=output,
            stderr=output,
            cwd=self.scratch,
            env=environment,
            start_new_session=True,
        )
        if sys.platform == "win32":
            with self._process.stdin as pipe:
                pipe.write(link.share(self._process.pid))

    def interrupt(self) -> None:
        if sys.platform != "win32":
            self._process.send_signal(signal.SIGINT)

    def end(self) -> int | None:
        import psutil

        with contextlib.suppress(psutil.Error):
            for process in psutil.Process(self._process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    process.kill()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        status = self._process.wait()
        shutil.rmtree(self.scratch, ignore_errors=True)
        return status
