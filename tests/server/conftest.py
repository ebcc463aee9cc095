"""Starting a server takes seconds, so most tests of a module share one, each on sessions of its own."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.server.serving import Served
from tests.support.scripted import ScriptedServer


def make_site(folder, model):
    """A project, a home, and an environment in which the sample addon is installed."""
    project, packages = folder / "work", folder / "packages"
    project.mkdir()
    (about := packages / "sample_addon-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Name: sample-addon\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[hive_nb.addons]\nsample = sample_addon:Sample\n")
    shutil.copy(Path(__file__).with_name("sample_addon.py"), packages)
    (home := folder / "home").mkdir()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder / "user"),
        "PYTHONPATH": str(packages),
        "HIVE_HOME": str(home),
        "HIVE_MODEL": "custom:scripted",
        "HIVE_BASE_URL": model.url,
        "HIVE_PRICES": json.dumps({"custom:scripted": [1, 2]}),
        "SHOP_API_KEY": "dummy-shop-key-123456",
    }
    return SimpleNamespace(project=project, home=home, env=env, model=model, options={"env": env, "cwd": project})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ScriptedServer() as model:
        model.otherwise = "Hello there."
        yield make_site(tmp_path_factory.mktemp("site"), model)


@pytest.fixture
def own_site(tmp_path):
    with ScriptedServer() as model:
        yield make_site(tmp_path, model)


@pytest.fixture(scope="module")
def served(site):
    with Served("serve", **site.options) as started:
        yield started
        assert "Traceback" not in started.log
