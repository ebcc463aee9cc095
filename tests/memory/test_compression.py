import pandas as pd
import pytest

from hive_nb import HiveError
from tests.support.scripted import fail

OLD = {"created_at": "2020-01-01", "importance": 2, "uses": 0, "scope": "project"}


@pytest.fixture
def filled(memory, other_project):
    rows = [
        OLD | {"text": "the banner was orange", "importance": 3},
        OLD | {"text": "the export had duplicates"},
        OLD | {"text": "important", "importance": 4},
        OLD | {"text": "used", "uses": 1},
        OLD | {"text": "recent", "created_at": None},
        OLD | {"text": "shared", "scope": "global"},
    ]
    memory.import_(pd.DataFrame(rows))
    other_project.memory.import_(pd.DataFrame([OLD | {"text": "foreign"}]))
    return memory


def test_a_dry_run_follows_the_rule_and_its_variables(filled, server, monkeypatch):
    assert filled.compress(dry_run=True).text.tolist() == ["the export had duplicates", "the banner was orange"]
    assert filled.compress(dry_run=True, global_=True).text.tolist() == ["shared"]
    monkeypatch.setenv("HIVE_COMPRESS_BATCH", "1")
    assert len(filled.compress(dry_run=True)) == 1
    monkeypatch.setenv("HIVE_COMPRESS_AGE", "soon")
    with pytest.raises(HiveError, match="HIVE_COMPRESS_AGE"):
        filled.compress()
    assert server.requests == []


def test_a_summary_replaces_its_originals_until_undone(hive, filled, server, other_project):
    before = set(filled.list().id)
    server.script("Old trivia.")
    [summary] = set(filled.compress().replaced_by)
    assert "foreign" not in server.requests[0].prompt
    assert filled.search("banner")[["id", "type", "scope"]].values.tolist() == [[summary, "pattern", "project"]]
    assert other_project.memory.search("trivia").empty
    assert f"2 into {summary}" in repr(hive.status())
    assert hive.sql("SELECT role FROM calls").role.tolist() == ["compress"]
    assert len(filled.undo_compress()) == 2
    assert set(filled.list().id) == before


def test_deleting_an_original_deletes_its_summary(filled, server):
    server.script("Orange banner; duplicates.")
    export, banner = filled.compress().id
    assert filled.delete(banner).id.tolist() == [export]
    assert filled.search("orange").empty


@pytest.mark.parametrize("reply", [fail(400), " ", "The banner was orange."])
def test_a_failed_summary_changes_nothing(filled, server, reply):
    server.otherwise = reply
    with pytest.raises(HiveError, match="Nothing was compressed"):
        filled.compress()
    assert len(filled.list()) == len(filled.list(all=True)) == 6
