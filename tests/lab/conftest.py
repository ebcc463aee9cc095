"""One JupyterLab and one page serve every browser test here. Each test gets a new notebook, kernel and project."""

import os
import sys
from pathlib import Path

import pytest

from tests.lab.driving import Notebook
from tests.support.lab import find_chromium, jupyter_lab
from tests.support.scripted import ScriptedServer

PREBUILT = Path(__file__).parents[2] / "labextension/prebuilt"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    if not (chromium := find_chromium()):
        pytest.skip("needs Chromium on PATH")
    root, home = tmp_path_factory.mktemp("notebooks"), tmp_path_factory.mktemp("lab-home")
    installed = Path(sys.prefix, "share/jupyter/labextensions/hive-nb/package.json")
    assert installed.read_text() == (PREBUILT / "package.json").read_text(), "the extension was rebuilt: install again"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("HIVE_")]:
            patch.delenv(name)
        with jupyter_lab(root, home, chromium) as opened:
            opened.root, opened.home, opened.crashes = root, home, []
            opened.page.on("pageerror", lambda error: opened.crashes.append(error.stack or ""))
            yield opened


@pytest.fixture
def notebook(lab, request):
    """Its kernel takes the scripted server, at $1 and $2 a million tokens, from its own Hive home."""
    folder = lab.root / request.node.name[:40]
    with ScriptedServer() as server:
        notebook = Notebook(lab, folder, server)
        yield notebook
        notebook.close()
    assert not [crash for crash in lab.crashes if "hive-nb" in crash]
