"""The manual's examples run, a page at a time: each Python block as a cell, and shell blocks as scripts."""

import ast
import json
import os
import re
import shlex
import sqlite3
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from hive_nb import Hive
from hive_nb.cli.main import _parser
from hive_nb.notebook import parsing
from hive_nb.swarm import flags
from tests.docs.manual import PAGES, ROOT, tokens
from tests.support.kernel import Kernel
from tests.support.scripted import delegate, python, tool
from tests.swarm.acting import Actors, repository

SHELLS = {"sh", "bash", "console"}
DATA = {"", "text", "json", "toml", "markdown", "diff"}

NOT_RUN = {  # By how a cell or a shell line starts.
    "pip install ": "It installs.",
    "make demo": "It installs, and downloads a model.",
    "make test": "It would run these tests again.",
    "%hive_memory semantic on": "It downloads two models.",
    "python -m benchmarks.answers ": "It downloads a model.",
    "python -m benchmarks.interactive ": "It takes minutes, and writes 1 GB.",
    "hive-nb serve &": "It never returns.",
    "curl ": "It needs that server, on its fixed port.",
    "bd ": "It is beads' program.",
    "%%hive --role claude ": "It starts a coding CLI.",
    "from pathlib import Path\nfrom hive_nb import Hive\nfrom hive_nb.coding_clis": "It starts a coding CLI.",
    "hive-nb swarm --cli claude ": "It starts coding CLIs.",
    "CONF_CLI": "It is a line of .beehive.conf.",
    "CONF_SESSION": "It is a line of .beehive.conf.",
}

LOAD = """
%load_ext hive_nb
from hive_nb import current
hive = current()
"""
TABLES = """
import pandas as pd
sales = orders = pd.DataFrame({"region": ["North", "South"], "revenue": [5, 7]})
tickets = pd.DataFrame({"text": ["I was charged twice.", "It crashes."]})
"""
# Cells that a page takes for granted. One may fail.
BEFORE = {
    "README.md": [TABLES, "import dataclasses\nTriage = dataclasses.make_dataclass('Triage', [('topic', str)])"],
    "api.md": [TABLES],
    "each.md": [TABLES],
    "coding-clis.md": [TABLES],
    "board.md": ["def work_on(task): return 'Done.'"],
    "cost.md": ["%hive Hello"],
    "replay.md": ["%hive Hello"],
    "jupyterlab.md": ["1 / 0"],
}
# What a page says has happened by its end.
AFTER = {
    "start.md": "findings.shape == (40, 4) and findings.index[0] == 'exports/orders-00.csv' "
    "and sales.country.nunique() == 3 and len(hive.memory.search('active')) == 1",
    "moving.md": "hive.memory.count() == 1",
    "board.md": "ready.title.tolist() == ['Add the token table', 'Saved cards']",
    "schedules.md": "len(hive.schedules.list()) == 3",
}


FIRST_STEPS = {
    "Remember that": tool("remember", text="An active customer has ordered lately."),
    "in parallel": delegate("Check price.", "Check volume."),
    "Tidy the country": python("sales['country'] = sales.country.str.strip().str.title()", keep=["sales"]),
    "Every weekday": tool("schedule", action="create", prompt="Check orders.csv.", cron="0 8 * * MON-FRI"),
}
TYPED_ANSWERS = {"rows_affected": {"problem": "none", "rows_affected": 0}, "topic": {"topic": "bug", "urgent": False}}


def examples(page):
    """Each block as (whether it is a cell, its parts). A cell has one part, and a script one a line."""
    for token in tokens(PAGES[page]):
        if token.type == "fence" and token.info not in DATA:
            assert token.info in {"python", *SHELLS}, f"{page} has a block in {token.info}, which nothing checks"
            lines = token.content.replace("\\\n", "").splitlines()
            if token.info == "console":
                lines = [line[2:] for line in lines if line.startswith("$ ")]
            yield (True, [token.content]) if token.info == "python" else (False, lines)


def is_run(part):
    return not part.startswith(tuple(NOT_RUN))


def reply(request):
    if request.messages[-1]["role"] != "tool":
        for words, step in FIRST_STEPS.items():
            if words in request.prompt and step.calls[0][0] in request.tools:
                return step
    said = json.dumps(request.messages)
    if "ZeroDivisionError" in said:
        return "```python\n1 / 1\n```"
    return next((json.dumps(answer) for field, answer in TYPED_ANSWERS.items() if field in said), "Scripted.")


@pytest.fixture
def reader(server, project, monkeypatch):
    """A reader's folder and environment, in which every address is the scripted server's."""
    server.otherwise = reply
    slack = {"appId": "A", "botToken": "xoxb-scripted", "domain": server.address, "chats": {"team": "C"}}
    for name, value in {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "DEEPSEEK_API_KEY": "scripted-key",
        **{f"{provider}_BASE_URL": server.url for provider in ("DEEPSEEK", "OLLAMA", "LITELLM")},
        "HF_HUB_OFFLINE": "1",
        "HIVE_ADDON_SETTINGS": json.dumps({"slack": {"apps": [slack]}}),
    }.items():
        monkeypatch.setenv(name, value)
    for name, content in {
        "exports/orders-00.csv": "id\n1\n",
        "report.ipynb": '{"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}',
        "issues.jsonl": '{"id": "shop-1", "title": "Refunds", "status": "closed", "priority": 2}\n',
        "path/to/close-the-month/SKILL.md": "---\nname: close-the-month\ndescription: Reconcile.\n---\nMatch them.",
    }.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content)
    (Path.home() / ".hive").mkdir()
    with closing(sqlite3.connect(Path.home() / ".hive/memory.db")) as skill, skill:
        skill.execute(
            "CREATE TABLE memories AS SELECT 1 AS id, 'fact' AS type, 'Amounts are in euros.' AS content, "
            "'' AS project, '' AS tags, 5 AS importance, 0 AS access_count, 1e9 AS created_at, 1e9 AS last_accessed"
        )


@pytest.mark.usefixtures("reader")
@pytest.mark.parametrize("page", [page for page in PAGES if any(any(map(is_run, p)) for _, p in examples(page))])
def test_a_pages_examples_run(page, server, project):
    if re.search(r"hive.swarm|hive-nb swarm", "".join(part for _, parts in examples(page) for part in parts)):
        repository(project)
        Actors(server, {"load": []})
    if page == "sessions.md":
        with Hive() as earlier:
            earlier.dispatch("Hello", session="yesterday")
    with ExitStack() as stack:
        kernel = None
        for number, (is_cell, parts) in enumerate(examples(page)):
            code = "\n".join(filter(is_run, parts))
            assert not re.search(r"\w://(?!localhost:|127\.0\.0\.1:)", code), "Name no host, or add it to NOT_RUN."
            code = re.sub(r"(\w+://)?(localhost|127\.0\.0\.1):\d+", server.address, code)
            if code and is_cell:
                kernel = kernel or _prepared(stack.enter_context(Kernel(project)), page)
                kernel.must(code, cellId=str(number), answers=["y"])
            elif code:
                done = subprocess.run(["sh", "-exc", code], capture_output=True, text=True, input="", timeout=100)
                assert done.returncode == 0, done.stdout + done.stderr
        if page in AFTER:
            kernel.must(f"assert {AFTER[page]}")


def _prepared(kernel, page):
    kernel.must(LOAD)
    for cell in BEFORE.get(page, ()):
        kernel.run(cell)
    return kernel


def test_the_examples_that_cannot_run_here_are_well_formed_and_still_exist():
    left_out = [
        (is_cell, part) for page in PAGES for is_cell, parts in examples(page) for part in parts if not is_run(part)
    ]
    assert [start for start in NOT_RUN if not any(part.startswith(start) for _, part in left_out)] == []
    assert {*BEFORE, *AFTER} <= {page for page in PAGES if any(is_cell for is_cell, _ in examples(page))}
    for is_cell, part in left_out:
        _parse_cell(part) if is_cell else _parse_command(part)


def _parse_cell(cell):
    if cell.startswith("%%hive "):
        assert parsing.parse(*cell.removeprefix("%%hive").split("\n", 1))[1]
    elif not cell.startswith("%"):
        imports = [node for node in ast.parse(cell).body if isinstance(node, ast.Import | ast.ImportFrom)]
        exec(compile(ast.Module(imports, []), "example", "exec"), {})


def _parse_command(line):
    subprocess.run(["sh", "-nc", line], check=True)
    match shlex.split(line.removesuffix("&"), comments=True):
        case ["hive-nb", "swarm", *words]:
            flags.parse(words)
        case ["hive-nb", *words]:
            _parser().parse_args(words)
        case ["pip", "install", wanted]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
            assert Requirement(wanted.removeprefix("PATH/TO/").partition(" @")[0]).extras <= extras.keys()
        case ["make", target]:
            assert f"\n{target}:" in (ROOT / "Makefile").read_text("utf-8")
        case ["python", "-m", module, *_]:
            assert find_spec(module), module
