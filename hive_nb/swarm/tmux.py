"""The default `swarm:terminal`: a tmux session with a titled pane for each agent. Nothing is typed into a pane."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from hive_nb.errors import HiveError
from hive_nb.redaction import Redactor, is_secret

if TYPE_CHECKING:
    from hive_nb.swarm.terminal import Layout, Pane

_LONGEST_START = 30
_HANDOVER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("handover.py")))
_SESSION_OPTIONS = {"mouse": "on", "status-left-length": "40"}
# A CLI sets its pane's title to what it likes, so the border shows an option that only we set.
_WINDOW_OPTIONS = {"remain-on-exit": "on", "pane-border-status": "top", "pane-border-format": " #{@agent} "}


def require() -> None:
    if not shutil.which("tmux"):
        raise HiveError("--tmux needs tmux 3 or later, and it is not on the PATH. Install it, or leave out --tmux.")
    if not find_spec("libtmux"):
        raise HiveError("--tmux needs the extra `swarm`: pip install 'hive-nb[swarm]'")


def open_session(layout: Layout) -> list[str]:
    """Returns the command that shows it."""
    tmux = _Tmux(layout.socket)
    with TemporaryDirectory(prefix="hive-swarm-") as folder:
        pipes = [Path(folder, pane.name) for pane in layout.panes]
        for pipe in pipes:
            os.mkfifo(pipe, 0o600)
        starts = [
            ("-c", _literal(str(pane.folder)), *_HANDOVER, str(pipe))
            for pane, pipe in zip(layout.panes, pipes, strict=True)
        ]
        session, window, first, name = tmux.new_session(layout.session, starts[0])
        try:
            for option, value in _WINDOW_OPTIONS.items():
                tmux("set-option", "-w", "-t", window, option, value)
            for option, value in _SESSION_OPTIONS.items():
                tmux("set-option", "-t", session, option, value)
            ids = [first]
            for start in starts[1:]:
                ids.append(tmux("split-window", "-d", "-P", "-F", "#{pane_id}", "-t", ids[-1], *start))
                tmux("select-layout", "-t", window, "tiled")
            for pane, pane_id in zip(layout.panes, ids, strict=True):
                tmux("set-option", "-p", "-t", pane_id, "@agent", pane.title.replace("#", "##"))
                tmux("select-pane", "-t", pane_id, "-T", _literal(pane.title))
            for pane, pipe in zip(layout.panes, pipes, strict=True):
                _hand_over(pane, pipe)
        except BaseException:
            tmux.server.cmd("kill-session", "-t", session)  # By its id, so only the one that was just made.
            raise
    verb = "switch-client" if os.environ.get("TMUX") and not layout.socket else "attach"
    return ["tmux", *tmux.socket_flags, verb, "-t", name if re.fullmatch(r"\w[\w -]*", name) else session]


class _Tmux:
    def __init__(self, socket: str) -> None:
        from libtmux import Server

        is_a_path = os.sep in socket
        self.server = Server(socket_path=socket) if is_a_path else Server(socket_name=socket or None)
        self.socket_flags = ["-S" if is_a_path else "-L", socket] if socket else []

    def __call__(self, *words: str) -> str:
        done = self.server.cmd(*map(_whole, words))
        if done.returncode:
            raise HiveError(f"tmux refused {words[0]}: {' '.join(done.stderr)}. It must be version 3 or later.")
        return "".join(done.stdout)

    def new_session(self, name: str, start: tuple[str, ...]) -> list[str]:
        """The ids of the session, its window and its pane, and its name as tmux has it.

        This may start the server, which keeps its first environment for every later shell. libtmux cannot set one.
        """
        redact = Redactor()
        redact.learn(os.environ)
        keyless = {k: v for k, v in os.environ.items() if not is_secret(k, v) and redact(v) == v}
        shape = "#{session_id} #{window_id} #{pane_id} #{session_name}"
        words = ("new-session", "-d", "-P", "-F", shape, "-x", "200", "-y", "50", "-n", "swarm", "-s", _literal(name))
        done = subprocess.run(
            ["tmux", "-u", *self.socket_flags, *map(_whole, (*words, *start))],
            env=keyless,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if "duplicate session" in done.stderr:
            raise HiveError(
                f"tmux already has a session named {name!r}, which was left alone. Attach to it, or choose another "
                "name with --session."
            )
        if done.returncode or not done.stdout:
            raise HiveError(f"tmux did not start a session: {done.stderr.strip()}. Check that tmux works here.")
        return done.stdout.removesuffix("\n").split(" ", 3)


def _literal(text: str) -> str:
    """For where tmux expands formats, in which `#(...)` runs a command. It leaves `#[` as it is."""
    return re.sub(r"#++(?!\[)", lambda found: found[0] * 2, text)


def _whole(word: str) -> str:
    """tmux takes a `;` at the end of any word for the end of a command."""
    return f"{word[:-1]}\\;" if word.endswith(";") else word


def _hand_over(pane: Pane, pipe: Path) -> None:
    deadline = time.monotonic() + _LONGEST_START
    while True:
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            break
        except OSError as error:
            if error.errno != errno.ENXIO or time.monotonic() > deadline:  # ENXIO: nobody reads it yet.
                raise HiveError(f"The pane of {pane.name} did not start. Check that tmux works here.") from None
            time.sleep(0.01)
    os.set_blocking(descriptor, True)
    with os.fdopen(descriptor, "w") as stream:
        json.dump([list(pane.command), str(pane.folder), dict(pane.environment)], stream)
