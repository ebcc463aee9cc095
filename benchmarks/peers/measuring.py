"""One measurement: a fresh process with a fresh home, watched from outside so that its children count too."""

import itertools
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.peers.server import Server

MEMORIES = 1000
_QUIET = {
    "AGNO_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "OTEL_SDK_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
_REMEMBER = """
import sys
from benchmarks.peers.contestants.hive import ask, hive
from benchmarks.peers.work import prompt
hive.memory.import_(sys.argv[1])
assert len(hive.memory.list()) == int(sys.argv[2])
ask(prompt(0))
"""
_LOAD_EXT = """
import time
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
start = time.perf_counter()
shell.run_line_magic("load_ext", "hive_nb")
print(time.perf_counter() - start)
"""


class Failed(Exception):
    pass


class TooSlow(Exception):
    pass


class Sample(NamedTuple):
    since_start: float
    seconds: float
    cpu: float
    memory: int
    requests: int
    server_cpu: float


class Bench:
    def __init__(self, folder):
        self._server = Server()
        self._project, self._home, self._used_home = (folder / name for name in ("project", "home", "used-home"))
        self._errors = folder / "errors"
        self._project.mkdir()
        self._used_home.mkdir()
        self._environment = _QUIET | {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(Path(__file__).parents[2]),
            "HOME": str(self._home),
            "BENCH_URL": self._server.url,
        }
        self._remember(folder / "memories.csv")

    def measure(self, module, variables, work, size, patience):
        """Raises `Failed` or `TooSlow`."""
        shutil.rmtree(self._home, ignore_errors=True)
        shutil.copytree(self._used_home, self._home)
        command = [sys.executable, "-m", "benchmarks.peers.work", module, work, str(size)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._server.requests, started = 0, time.perf_counter()
        with (
            self._errors.open("w") as errors,
            psutil.Popen(
                command, env=self._environment | variables, cwd=self._project, stderr=errors, **pipes
            ) as child,
        ):
            deadline = threading.Timer(patience, child.kill)
            deadline.start()
            try:
                return self._watch(child, started, is_warmed=work != "cold")
            except EOFError:
                if time.perf_counter() - started >= patience:
                    raise TooSlow from None
                raise Failed(self._errors.read_text()[-2000:]) from None
            finally:
                deadline.cancel()

    def seconds_to_load_the_extension(self):
        return float(self._in_used_home(_LOAD_EXT))

    def _watch(self, child, started, *, is_warmed):
        earlier_cpu, server_cpu = 0, time.process_time()
        if is_warmed:
            _figures(child)
            earlier_cpu = _settled_cpu_of_children(child)
            self._server.requests, server_cpu = 0, time.process_time()
            child.stdin.write("\n")
        seconds, cpu = _figures(child)
        since_start, server_cpu = time.perf_counter() - started, time.process_time() - server_cpu
        cpu += _settled_cpu_of_children(child) - earlier_cpu
        memory = sum(process.memory_info().rss for process in (child, *child.children(recursive=True)))
        return Sample(since_start, seconds, cpu, memory, self._server.requests, server_cpu)

    def _remember(self, file):
        """A home that has been used: it has the memories, a tenth of them on the prompts' subject, and one run."""
        subjects = "revenue churn margin refunds stock traffic signups returns payroll freight".split()  # noqa: SIM905
        pairs = itertools.islice(zip(itertools.count(), itertools.cycle(subjects)), MEMORIES)
        file.write_text(
            "text\n" + "".join(f"The {subject} of shop s{n} is kept in ledger l{n}.\n" for n, subject in pairs)
        )
        self._in_used_home(_REMEMBER, file, str(MEMORIES))

    def _in_used_home(self, *program):
        environment = self._environment | {"HOME": str(self._used_home)}
        return subprocess.check_output([sys.executable, "-c", *program], env=environment, cwd=self._project)


def _figures(child):
    for line in child.stdout:
        if line.startswith("figures"):
            return [float(figure) for figure in line.split()[1:]]
    raise EOFError


def _settled_cpu_of_children(parent):
    """Seconds that they have used, ended ones too, once they have come to rest."""
    before = None
    while True:
        times = parent.cpu_times()
        total, children = times.children_user + times.children_system, parent.children(recursive=True)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                total += sum(child.cpu_times()[:4])
        if not children or total == before:
            return total
        before = total
        time.sleep(0.2)
