import shutil
import subprocess

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb.tools import subtasks
from tests.support.scripted import tool, wait_until


def test_glob_lists_in_order_and_says_what_it_left_out(use, make):
    for name in ("b.csv", "a.csv", "data/c.csv", "data/deep/d.py", ".github/ci.yml"):
        make(name)
    assert use.run(
        tool("glob", pattern="*.csv"),
        tool("glob", pattern="./data/**/*.{csv,py}"),
        tool("glob", pattern="*/*.py", path="data"),
        tool("glob", pattern="**", limit=1),
    ) == [
        "a.csv\nb.csv",
        "data/c.csv\ndata/deep/d.py",
        "data/deep/d.py",
        ".github/ci.yml\n[1 of 5 files. Narrow the pattern.]",
    ]
    assert "outside the project" in use("glob", pattern="../*")
    assert "outside the project" in use("glob", pattern="/*")


def test_grep_finds_lines(use, make):
    make("a.py", "one\r\nTotal = 2\r\n")
    make("sub/b.txt", "total = 2\n" + "x" * 5000 + "total" + "y" * 5000)
    make("blob.bin", b"\0total = 2")
    assert use("grep", pattern="total = 2$", ignore_case=True) == "a.py:2:Total = 2\nsub/b.txt:1:total = 2"
    assert use("grep", pattern="2", glob="*.txt") == "sub/b.txt:1:total = 2"
    assert use("grep", pattern="totaly", path="sub/b.txt") == f"sub/b.txt:2:…{'x' * 80}total{'y' * 155}…"
    assert "there are more" in use("grep", pattern="2", limit=1)
    assert "not a valid regular expression" in use("grep", pattern="(")


def test_secret_outside_and_ignored_files_are_skipped(use, make, project):
    for name in (".env", "id_rsa", ".git/config", "data/big.csv", "kept.txt"):
        make(name, "needle")
    make(".gitignore", "data/\n")
    (project.parent / "outside.txt").write_text("needle")
    for name, target in {"out.txt": "../outside.txt", "up": "..", "soft.txt": ".env"}.items():
        (project / name).symlink_to(target)
    (project / "hard.txt").hardlink_to(project / ".env")
    assert use("grep", pattern="needle") == "kept.txt:1:needle"
    assert use("grep", pattern="needle", include_ignored=True) == "data/big.csv:1:needle\nkept.txt:1:needle"
    assert "include_ignored" in use("glob", pattern="data/*.csv")


def test_the_projects_own_modules_are_not_imported(use, make):
    make("pickle.py", "raise SystemExit('imported')")
    assert use("glob", pattern="*") == "pickle.py"


_FILES = ["a.py", "b.log", ".c", "#d", "x/a.py", "x/b.log", "x/y/a.py", "x/y/x", "y/x/b.log", "y/a b"]
_PATTERNS = "* *.log a.py /a.py x x/ /x x/* x/** **/y */ x/y y/x/ **/x/*.log x/**/a.py [ab].* ?.py \\#d #d y/**/"
_RULES = st.lists(st.tuples(st.sampled_from(["", "", "!"]), st.sampled_from(_PATTERNS.split())), max_size=4)


@pytest.mark.skipif(not shutil.which("git"), reason="git is the oracle")
@settings(max_examples=30)
@given(top=_RULES, below=_RULES, private=_RULES)
def test_exactly_what_git_ignores_is_skipped(use, make, tmp_path, monkeypatch, top, below, private):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    git = {"env": {"HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}, "text": True}
    subprocess.check_output([shutil.which("git"), "init", "-q"], **git)
    for name in _FILES:
        make(name)
    for name, rules in {".gitignore": top, "x/.gitignore": below, ".git/info/exclude": private}.items():
        make(name, "".join(f"{sign}{pattern} \n" for sign, pattern in rules))
    listed = subprocess.check_output([shutil.which("git"), "ls-files", "-o", "--exclude-standard"], **git)
    found = use("glob", pattern="**")
    assert sorted([] if found.startswith("No files") else found.split("\n")) == sorted(listed.splitlines())


def test_a_catastrophic_regex_meets_the_time_limit(use, make, monkeypatch):
    monkeypatch.setattr(subtasks, "SECONDS", 1)
    make("a.txt", "a" * 60 + "!")
    assert "simpler pattern" in use("grep", pattern="(a+)+$")


def test_a_catastrophic_regex_does_not_survive_stop(kernel, server, make):
    make("a.txt", "a" * 60 + "!")
    server.script(tool("grep", pattern="(a+)+$"))
    process = psutil.Process(kernel.value("__import__('os').getpid()"))
    request = kernel.start("%%hive --role explore\nsearch")

    def searches():
        return [child for child in process.children() if "subtasks" in " ".join(child.cmdline())]

    wait_until(searches)
    [search] = searches()
    kernel.interrupt()
    assert not kernel.finish(request).ok
    assert not search.is_running()
