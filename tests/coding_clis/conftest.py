import os
import sys

import pytest

from tests.support.clis import clis  # noqa: F401

PRELUDE = """\
import json, os, signal, subprocess, sys, time
def say(**message): print(json.dumps(message), flush=True)
def hear(): return json.loads(input())
def task(mode="default"):
    hear()
    say(type="control_response", response={"subtype": "success", "response": {"current_permission_mode": mode}})
    return hear()["message"]["content"]
def finish(text, **fields): say(type="result", subtype="success", result=text, **fields)
def serve(**result): say(id=hear()["id"], result=result)
"""


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a program of this name and Python source on the PATH, to misbehave as a real CLI cannot be made to."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}/usr/bin{os.pathsep}/bin")

    def install(source, name="claude"):
        (folder / name).write_text(f"#!{sys.executable} -S\n{PRELUDE}{source}")
        (folder / name).chmod(0o755)

    return install
