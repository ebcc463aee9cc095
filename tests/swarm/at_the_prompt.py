"""`hive-nb`, as typed, and small stand-ins for the coding CLIs."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from hive_nb.cli.main import main

KEY = "dummy-key-of-the-proxy=="
STAND_IN = """\
import json, os, sys, time
seen = {"argv": sys.argv[1:], "folder": os.getcwd(), "environment": dict(os.environ), "terminal": os.isatty(0)}
record = os.path.join(os.path.dirname(sys.argv[0]), os.path.basename(os.getcwd()) + ".json")
with open(record + ".draft", "w") as file:
    json.dump(seen, file)
os.rename(record + ".draft", record)
print("\\033]2;a title of its own\\007stand-in at work", flush=True)
"""


class Typed(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *phrases):
        assert self.status == 1, self.out
        assert len(self.err.splitlines()) == 1, self.err
        return all(phrase in self.err for phrase in phrases)


def hive_nb(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        return Typed(main(list(map(str, words))), out.getvalue(), err.getvalue())


def swarm(*words):
    Path(".git").mkdir(exist_ok=True)  # Else a repository above the test's folder would be the one written to.
    return hive_nb("swarm", *words)


def preview(*words):
    return swarm("--dry-run", "--json", *words).json


def make_repository(folder):
    folder.mkdir(exist_ok=True, parents=True)
    identity = ("-c", "user.name=A", "-c", "user.email=a@example.invalid")
    for words in (("init", "-q"), (*identity, "commit", "-q", "--allow-empty", "-m", "First")):
        subprocess.run(["git", "-C", folder, *words], check=True)
    return folder


def stand_in(folder, name="claude", stays=True):
    """It records how it was started in FOLDER/AGENT.json."""
    folder.mkdir(exist_ok=True)
    program = folder / name
    program.write_text(f"#!{sys.executable} -S\n{STAND_IN}{'sys.stdin.read()' * stays}\n")
    program.chmod(0o755)
    return program


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
