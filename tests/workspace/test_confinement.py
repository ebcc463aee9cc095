"""Ordinary mistakes, on files and servers that each test sets up itself."""

import os
import subprocess
import sys

import pytest

from hive_nb.configuration import Configuration
from hive_nb.workspace import confinement

pytestmark = pytest.mark.skipif(not confinement.available(), reason="this system has no confinement")
ATTEMPT = """
import os, socket
def allowed(action):
    try:
        action()
    except OSError:
        return False
    return True
"""


@pytest.fixture(params=["as the system allows", "without mounts"])
def either_way(request, monkeypatch):
    if request.param == "without mounts":
        monkeypatch.setattr(confinement, "protects_configuration", lambda: False)


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("dummy")


def readable(run, *paths):
    return run(f"{ATTEMPT}print(*[p for p in {paths!r} if allowed(lambda: open(p).read())])").said[0].split()


@pytest.mark.usefixtures("either_way")
def test_code_reads_the_project_but_not_its_keys_or_anything_outside(run, project):
    hidden = (".env", "sub/deep/.env.local", "sub/server.pem", "../outside.txt", "../hive-home/notes")
    hidden += ("../jupyter-runtime/kernel-1.json",)
    write(project, "data.csv", "sub/deep/more.csv", *hidden)
    (project / "link").symlink_to(".env")
    assert readable(run, "data.csv", "sub/deep/more.csv", "link", *hidden) == ["data.csv", "sub/deep/more.csv"]


@pytest.mark.usefixtures("either_way")
def test_a_project_that_is_the_home_folder_hides_its_dot_folders(run, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    monkeypatch.setenv("HIVE_HOME", str(project / "state"))
    write(project, "data.csv", ".config/tool/token", "state/notes")
    assert readable(run, "data.csv", ".config/tool/token", "state/notes") == ["data.csv"]


@pytest.mark.usefixtures("either_way")
def test_code_writes_only_to_scratch_and_has_no_network_or_signals(run, project, server):
    write(project, "data.csv")
    attempts = [
        "open(os.environ['TMPDIR'] + '/ok', 'w').close()",
        "open('new.txt', 'w')",
        "open('data.csv', 'w')",
        "os.remove('data.csv')",
        "os.chmod('data.csv', 0)",
        f"socket.create_connection(('127.0.0.1', {server.server_port}))",
        f"os.kill({os.getpid()}, 0)",
    ]
    [said] = run(ATTEMPT + f"[{', '.join(f'allowed(lambda: {attempt})' for attempt in attempts)}]").said
    assert said == str([True] + [False] * 6)
    assert (project / "data.csv").read_text() == "dummy"


def test_libraries_and_the_projects_modules_work_confined(run, project, df, monkeypatch):
    (project / "helpers.py").write_text("def double(x): return 2 * x")
    monkeypatch.syspath_prepend(project)
    code = "import duckdb, helpers, polars\nhelpers.double(duckdb.sql('select sum(day) from df').fetchall()[0][0])"
    assert run(code, variables={"df": df}).said == ["12"]


@pytest.mark.skipif(sys.platform != "linux" or not confinement.protects_configuration(), reason="needs mounts")
def test_a_writable_command_cannot_change_dot_files_or_settings(project, tmp_path):
    names = ["data.csv", "hive.toml", ".git/config", "sub/.gitignore", "../outside.txt"]
    write(project, *names)
    (scratch := tmp_path / "scratch").mkdir()
    script = "".join(f"echo changed > {name}; " for name in names)
    argv = confinement.confined_command(
        ["sh", "-c", script], configuration=Configuration({}), scratch=scratch, writable=True
    )
    subprocess.run(argv, env=confinement.clean_environment(scratch), capture_output=True)
    assert [name for name in names if (project / name).read_text() != "dummy"] == ["data.csv"]


@pytest.mark.usefixtures("either_way")
def test_a_crowded_folder_with_a_key_in_it_stays_readable(run, project):
    write(project, ".env", *(f"{n}.txt" for n in range(3000)))
    assert readable(run, "0.txt", "2999.txt", ".env") == ["0.txt", "2999.txt"]
