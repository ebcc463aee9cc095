import os
import signal
import sys
import threading

import psutil
import pytest

from hive_nb.workspace import confinement
from tests.support.scripted import tool, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not confinement.available(), reason="needs Landlock")
ESCAPING = "setsid sleep 61 & (sleep 62 &); (trap '' TERM HUP; sleep 63) & "


@pytest.fixture(params=["mounts", "working copy"])
def either_way(request, monkeypatch):
    """Many containers give no mount namespace."""
    if request.param == "working copy":
        monkeypatch.setattr(confinement, "protects_configuration", lambda: False)
    elif not confinement.protects_configuration():
        pytest.skip("needs mount namespaces")


def sleepers(project):
    found = psutil.process_iter(["name", "cwd", "status"])
    return [p for p in found if p.info["name"] == "sleep" and p.info["cwd"] == str(project)]


def test_a_command_is_shown_for_approval_and_runs_only_then(use, project):
    assert "declined" in use("bash", command="touch made", answer=False)
    assert [(a.kind, a.detail, a.contained) for a in use.asked] == [("bash", "touch made", True)]
    assert not (project / "made").exists()


def test_output_exit_code_and_no_input(use):
    result = use("bash", command="echo Zoë; echo oops >&2; read line || exit 3")
    assert result.endswith("Zoë\noops\n[Exit code 3.]")


def test_no_key_reaches_a_command(use, make, monkeypatch, either_way):
    monkeypatch.setenv("WAREHOUSE_LOGIN", "dummy-in-environment")
    make(".env", "A=dummy-in-file")
    make("sub/.env", "A=dummy-in-file")
    result = use("bash", command="env; cat .env sub/.env")
    assert "PATH=" in result
    assert "dummy-in" not in result


def test_output_is_bounded(use):
    result = use("bash", command="echo first; head -c 50000000 /dev/zero | tr '\\0' x; echo; echo last")
    assert len(result) < 31_000
    assert result.startswith("first")
    assert result.endswith("last\n[The whole output had 50,000,012 bytes.]")


def test_ordinary_coding_work_goes_ahead_under_auto(use, make, project, either_way):
    make("test_a.py", "def test_a():\n    assert 1 + 1 == 3\n")
    make("old/junk.txt")
    make("stays/.gitignore")
    command = "sed s/3/2/ test_a.py > t && mv t test_a.py && mkdir -p out/x && echo hi > out/x/y && rm -r old"
    result = use("bash", command=f"{command} && pwd && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q")
    assert result.startswith(f"{project}\n"), result
    assert "1 passed" in result
    assert "[" not in result.rpartition("passed")[2]
    assert sorted(path.name for path in project.iterdir()) == ["out", "stays", "test_a.py"]
    assert (project / "out/x/y").read_text() == "hi\n"
    assert "== 2" in (project / "test_a.py").read_text()


def test_auto_never_changes_configuration_notebooks_or_the_outside(use, make, project, either_way):
    names = [".gitignore", ".git/config", "sub/.tool", "sub/hive.toml", "open.ipynb", "sub/other.ipynb"]
    paths = [make(name, "# mine") for name in names]
    (project / ".link").symlink_to("sub/.tool")
    attempts = [f"echo x > {name}; echo x > t; mv t {name}; rm -f t {name}" for name in (*names, ".link", "../outside")]
    attempts += ["echo x > .link; echo x > hive.toml; mkdir -p .vscode new; touch .git/hook new/.rc ../outside"]
    assert "dot_files" in use("bash", command="; ".join(attempts))
    assert {path.read_text() for path in paths} == {"# mine"}
    assert str((project / ".link").readlink()) == "sub/.tool"
    for name in ("hive.toml", ".vscode", ".git/hook", "new/.rc", "../outside"):
        assert not (project / name).exists(), name


def test_renaming_a_folder_loses_nothing_in_it(use, make, project, either_way):
    for name in ("a/.gitignore", "a/book.ipynb", "a/code.py"):
        make(name, "mine")
    make("a/big.bin", b"\0" * (17 << 20))
    use("bash", command="mv a b")
    assert sorted({path.name for path in project.glob("*/*") if path.stat().st_size}) == [
        ".gitignore",
        "big.bin",
        "book.ipynb",
        "code.py",
    ]


def test_the_editor_can_save_while_a_command_runs(use, make, either_way):
    notebook, text = make("open.ipynb", "old"), make("notes.txt", "old")

    def save():
        wait_until(lambda: any(p.name() == "sleep" for p in psutil.Process().children(recursive=True)))
        notebook.write_text("saved")
        text.write_text("saved")
        make(".ipynb_checkpoints/open.ipynb")

    threading.Thread(target=save).start()
    assert use("bash", command=f"until grep -q saved {text}; do sleep 0.3; done", timeout=20) == "(no output)"
    assert (notebook.read_text(), text.read_text()) == ("saved", "saved")


def test_dot_files_always_takes_a_person(use, make, either_way):
    path = make(".gitignore", "old")
    assert "nobody is there" in use("bash", command="echo new > .gitignore", dot_files=True)
    use("bash", command="echo new > .gitignore; touch .made", dot_files=True, answer=True)
    assert path.read_text() == "new\n"
    assert path.with_name(".made").exists()


def test_auto_covers_neither_the_home_folder_nor_an_unconfined_command(use, project, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("HOME", str(project))
        assert "in your home folder: nobody is there" in use("bash", command="true")
    monkeypatch.setattr(confinement, "available", lambda: None)
    assert "with no confinement: nobody is there" in use("bash", command="true")
    assert use("bash", command="echo ran", answer=True) == "ran"


@pytest.mark.parametrize("ending", ["sleep 0.3; echo end", "sleep 64"])
def test_nothing_outlives_the_command_or_its_timeout(use, project, ending):
    result = use("bash", command=ESCAPING + ending, timeout=2)
    assert result.endswith("end" if "end" in ending else "[Stopped at the timeout of 2 s.]")
    assert not sleepers(project)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_stop_or_the_kernel(kernel, server, project, how):
    if not confinement.protects_configuration():
        pytest.skip("finds processes by their folder, which is a copy's here")
    pid = kernel.value("__import__('os').getpid()")
    server.script(tool("bash", command=f"touch .new; {ESCAPING} sleep 64"))
    request = kernel.start("%%hive --role coder --approve auto\nrun")
    wait_until(lambda: len(sleepers(project)) == 4)
    os.kill(pid, how)
    if how == signal.SIGINT:
        assert not kernel.finish(request).ok
    wait_until(lambda: not sleepers(project) and not (project / ".new").exists(), 5)


def test_a_command_cannot_keep_a_dot_file_by_closing_its_folder(use, project, either_way):
    use("bash", command="mkdir a b; touch a/.x b/.x; chmod 500 a; chmod 100 b")
    assert not any((project / name).exists() for name in ("a/.x", "b/.x"))


def test_undo_reverses_an_edit_that_a_command_then_reformatted(use, make, project, either_way):
    path = make("a.py", "x=1\n")
    use.run(
        tool("write_file", path="a.py", content="x=2\n"),
        tool("write_file", path="try.py", content=""),
        tool("bash", command="sed -i 's/=/ = /' a.py; rm try.py"),
    )
    assert path.read_text() == "x = 2\n"
    use.hive.undo()
    assert path.read_text() == "x=1\n"
    assert list(project.iterdir()) == [path]


def test_undo_knows_that_bash_ran(use, make):
    use.run(tool("bash", command="true"), tool("write_file", path="a", content=""), tool("bash", command="true"))
    assert use.hive.undo().irreversible == ["bash"]


def test_env_looks_up_programs_and_packages_only(use, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", "dummy-value")
    lines = use("env", query="bash, PsUtil WAREHOUSE").split("\n")
    assert lines[0].startswith("Linux")
    assert lines[1:] == [
        "bash: program",
        f"PsUtil: Python package {psutil.__version__}",
        "WAREHOUSE: not found",
    ]
    assert "pandas: Python package" in use("env")
    assert "plain names" in use("env", query="../x")


def test_a_killed_supervisor_leaves_no_process_or_folder(use, project):
    def kill_it():
        wait_until(lambda: len(sleepers(project)) == 2)
        (supervisor,) = [child for child in psutil.Process().children() if "supervisor" in str(child.cmdline())]
        folders.append(supervisor.cwd())
        supervisor.kill()

    folders = []
    threading.Thread(target=kill_it).start()
    assert "supervisor failed" in use("bash", command="sleep 61 & sleep 62", dot_files=True, answer=True)
    wait_until(lambda: not sleepers(project), 5)
    assert not os.path.lexists(folders[0])
