import pytest

from hive_nb.board.board import Board


@pytest.fixture(autouse=True)
def no_outside_actor(monkeypatch):
    monkeypatch.delenv("BD_ACTOR", raising=False)


@pytest.fixture
def board(hive) -> Board:
    return hive.board.acting_as("user")
