import pytest

from hive_nb import Hive


@pytest.fixture
def memory(hive):
    return hive.memory


@pytest.fixture
def other_project(server, tmp_path):
    """A Hive with the same store, in another folder of the same name."""
    folder = tmp_path / "elsewhere" / "project"
    folder.mkdir(parents=True)
    with Hive(project=folder) as instance:
        yield instance
