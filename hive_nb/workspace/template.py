"""Linux: a clean process with pandas imported, which forks the agents' processes and cleans up after them.

It never runs anyone's code, so it stays safe to fork. Each agent's process has a lifeline to the kernel:
a byte on it asks for an interrupt, its closing for the end, and the exit status is the answer.
"""

from __future__ import annotations

import contextlib
import gc
import os
import selectors
import shutil
import signal
import socket
from dataclasses import dataclass
from pathlib import Path

from hive_nb.workspace import channel, linux_sandbox, worker


@dataclass(frozen=True, slots=True)
class _Child:
    lifeline: socket.socket
    scratch: str


class _Template:
    def __init__(self) -> None:
        self._control = socket.socket(fileno=os.dup(0))
        self._children: dict[int, _Child] = {}
        self._selector = selectors.PollSelector()
        self._wakeup, self._waker = socket.socketpair()

    def serve(self, kernel: int) -> None:
        linux_sandbox.libc("prctl", 36, 1, 0, 0, 0)  # PR_SET_CHILD_SUBREAPER: orphans come here to be reaped.
        self._waker.setblocking(False)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self._selector.register(self._control, selectors.EVENT_READ)
        self._selector.register(self._wakeup, selectors.EVENT_READ)
        try:
            # A process that the kernel forked may hold its sockets open after its death.
            while os.getppid() == kernel:
                for key, _ in self._selector.select(0.5):
                    if key.fileobj is self._control:
                        self._fork(channel.receive(self._control, descriptors=3))
                    elif key.fileobj is self._wakeup:
                        self._wakeup.recv(4096)
                        self._reap()
                    elif key.data in self._children:
                        self._obey(key.data)
        finally:
            for pid in list(self._children):
                self._end(pid)

    def _fork(self, request: channel.Received) -> None:
        link, output, lifeline = request.descriptors
        if (pid := os.fork()) == 0:
            try:
                os.setpgid(0, 0)  # It stays in this session, where the kernel finds it if this process is killed.
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (output, 2)):
                    os.dup2(source, target)
                os.closerange(3, link)
                os.closerange(link + 1, 1 << 16)
                os.set_inheritable(link, False)
                worker.serve(socket.socket(fileno=link))
            finally:
                os._exit(1)
        os.close(link)
        os.close(output)
        self._children[pid] = child = _Child(socket.socket(fileno=lifeline), request.header["scratch"])
        self._selector.register(child.lifeline, selectors.EVENT_READ, pid)

    def _obey(self, pid: int) -> None:
        with contextlib.suppress(OSError):
            if self._children[pid].lifeline.recv(1):
                os.killpg(pid, signal.SIGINT)
                return
        self._end(pid)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            # Only looked at, so that the group's number cannot be reused before the group is killed.
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid in self._children:
                    self._end(ended.si_pid)
                else:
                    os.waitpid(ended.si_pid, 0)

    def _end(self, pid: int) -> None:
        child = self._children.pop(pid)
        os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        with contextlib.suppress(ChildProcessError):
            while True:
                os.waitpid(-pid, 0)
        shutil.rmtree(child.scratch, ignore_errors=True)
        self._selector.unregister(child.lifeline)
        with child.lifeline, contextlib.suppress(OSError):
            child.lifeline.send(str(status).encode())


def main(kernel: int) -> None:
    folder = Path.cwd()
    gc.freeze()  # Collections in a child would otherwise copy every page that it shares with this process.
    try:
        _Template().serve(kernel)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)
