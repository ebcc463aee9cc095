"""nbconvert, papermill, terminal IPython and the command line."""

import json
import os
import subprocess
import sys

import nbformat
import pytest

from tests.support.scripted import call, fail, python

UNICODE = "Zoë 12公斤 🐝"


def run(module, *arguments, env=None, input=""):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", input=input, env=os.environ | (env or {}))


def write_notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in ("%load_ext hive_nb", *sources)]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), "in.ipynb")


def test_nbconvert_exports_a_readable_page(server, project):
    write_notebook("%%hive\nSum it.")
    server.script(call(("python", {"code": "input()"}), ("ask_user", {"question": "Which year?"})), "It is $5.")
    assert run("nbconvert", "--execute", "--to", "html", "in.ipynb").returncode == 0
    page = (project / "in.html").read_text()
    for words in ("It is $5.", "input()", "Nobody could be asked: Which year?", "custom:scripted"):
        assert words in page
    assert 'widget-view+json">' not in page


def test_papermill_halts_at_a_change_that_nobody_could_approve(server, project):
    write_notebook("rows = [1, 2]", "%%hive\nClean rows.", "open('later', 'w')")
    server.script(python("rows = [1]", keep=["rows"]), "Cleaned.")
    finished = run("papermill", "in.ipynb", "out.ipynb")
    assert finished.returncode == 1
    assert "--approve auto" in finished.stderr
    assert not (project / "later").exists()


def test_terminal_ipython_prints_clean_text(server, project):
    (project / "cells.ipy").write_text("%load_ext hive_nb\nn = 6\n%hive what is n times 7?\n")
    server.script(python("n * 7"), "It is 42.")
    finished = run("IPython", "cells.ipy")
    lines = finished.stdout.splitlines()
    assert lines[:3] == ["[python] n * 7", "    -> 42", "It is 42."], finished.stdout
    assert lines[3].startswith("[custom:scripted, 220 tokens, $0.0002, ")


@pytest.mark.parametrize("through", ["argument", "stdin"])
def test_the_command_prints_only_the_answer_whatever_the_locale(server, hive, through):
    server.script(python(f"print('{UNICODE}')"), lambda request: request.results[0].strip() + "\x1b[2J")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    arguments = [UNICODE] if through == "argument" else []
    finished = run("hive_nb", "run", *arguments, env=ascii_only, input=UNICODE)
    assert (finished.returncode, finished.stdout) == (0, f"{UNICODE}\\x1b[2J\n")
    assert "custom:scripted" in finished.stderr
    assert server.last.prompt == hive.sql("SELECT prompt FROM runs").prompt[0] == UNICODE


def test_the_command_reports_a_failure_in_its_exit_code_and_as_json(server):
    server.script(fail(400, "no such model"))
    finished = run("hive_nb", "run", "--json", "--quiet", "go")
    assert finished.returncode == 1
    assert "no such model" in json.loads(finished.stdout)["error"]
    assert len(finished.stderr.splitlines()) == 1


def test_doctor_names_a_problem_and_calls_no_model(server):
    assert run("hive_nb", "doctor").returncode == 0
    finished = run("hive_nb", "doctor", env={"HIVE_MODEL": "nonesuch:x"})
    assert finished.returncode == 1
    assert "PROBLEM" in finished.stdout
    assert server.requests == []


def test_the_trust_command_needs_a_yes(server, project):
    (project / "hive.toml").write_text("budget = 9")
    assert "--yes" in run("hive_nb", "trust").stderr
    assert "hive.toml" in run("hive_nb", "trust", "--yes").stdout
    assert "$9.00 a run" in run("hive_nb", "doctor").stdout
