import pytest


@pytest.fixture(autouse=True)
def user_home(project, tmp_path, monkeypatch):
    home = tmp_path / "user"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def hive_home(tmp_path):
    home = tmp_path / "hive-home"
    home.mkdir(exist_ok=True)
    return home
