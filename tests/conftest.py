"""Every test gets its own home, project folder and scripted server, and none of this machine's keys."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.kernel import Kernel
from tests.support.scripted import ScriptedServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"
_OUTSIDE_ENDINGS = ("_API_KEY", "_BASE_URL", "_MODEL", "_PROXY", "_TOKEN", "_TOKEN_BEDROCK", "_ENDPOINT")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """The working folder."""
    for name in list(os.environ):
        if name.startswith("HIVE_") or (name.upper().endswith(_OUTSIDE_ENDINGS) and not name.startswith("HF_")):
            monkeypatch.delenv(name)
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (tmp_path / "users-home").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")))
    monkeypatch.setenv("HOME", str(tmp_path / "users-home"))
    monkeypatch.setenv("HIVE_HOME", str(tmp_path / "hive-home"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path / "jupyter-runtime"))
    return folder


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs ../shared")
    return SHARED


@pytest.fixture
def server(project, monkeypatch):
    """The scripted server, set as the model at $1 and $2 a million tokens."""
    with ScriptedServer() as scripted:
        monkeypatch.setenv("HIVE_MODEL", "custom:scripted")
        monkeypatch.setenv("HIVE_BASE_URL", scripted.url)
        monkeypatch.setenv("HIVE_PRICES", '{"custom:scripted": [1, 2]}')
        yield scripted


@pytest.fixture
def hive(server):
    from hive_nb import Hive

    with Hive() as instance:
        yield instance


@pytest.fixture
def kernel(server, project):
    with Kernel(project) as started:
        started.must("%load_ext hive_nb")
        yield started
