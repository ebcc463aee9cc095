import shutil
import sqlite3

import pandas as pd
import pytest

from hive_nb import Hive, HiveError


@pytest.fixture
def skill_file(tmp_path):
    """Still open, so its row is only in the write-ahead log."""
    path = tmp_path / "skill" / "memory.db"
    path.parent.mkdir()
    connection = sqlite3.connect(path)
    connection.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE memories (id, type, content, project, tags, importance, access_count,"
        " created_at, last_accessed); INSERT INTO memories VALUES (1, 'error', 'decode once', 'project', 'a b', 9, 3,"
        " 1700000000, 1700086400)"
    )
    yield path
    connection.close()


def test_the_skills_latest_rows_are_read(memory, skill_file):
    assert memory.import_(skill_file).added == 1
    row = memory.list().iloc[0]
    assert (row.text, row.type, row.uses, str(row.last_used_at.date())) == ("decode once", "error", 3, "2023-11-15")


def test_the_skills_sample_is_imported_once_and_kept_by_project(server, shared, tmp_path):
    (folder := tmp_path / "shop-api").mkdir()
    path = shutil.copy(shared / "formats/memory.db", folder)
    memory = Hive(project=folder).memory
    assert "churn-model (4)" in repr(memory.import_(path))
    assert (memory.import_(path).known, len(memory.list())) == (12, 8)
    assert [file.name for file in folder.iterdir()] == ["memory.db"]
    expected = {"postgres": "Orders", "fix the login error": "Login", "auth.py": "Login", "mocks": "Prefers"}
    assert {query: memory.search(query).text[0].split()[0] for query in expected} == expected
    assert len(memory.search("what database?")) == 2
    assert memory.search("客户").empty


def test_the_skills_memories_go_only_to_a_folder_that_imports_them(hive, other_project, skill_file, tmp_path):
    (third := tmp_path / "third").mkdir()
    with Hive(project=third) as first:
        assert "project (1). To use them, import" in repr(first.memory.import_(skill_file))
        assert hive.memory.list().empty
        assert (hive.memory.import_(skill_file).added, first.memory.import_(skill_file).added) == (1, 0)
    assert hive.memory.search("decode").text.tolist() == hive.sql("FROM memories").text.tolist() == ["decode once"]
    assert other_project.memory.search("decode").empty


def test_the_table_restores_global_memories_as_global(hive, memory, tmp_path):
    memory.add("be brief", global_=True)
    with Hive(home=tmp_path / "new-home") as new:
        new.memory.import_(hive.sql("FROM memories"))
        new.memory.import_(pd.DataFrame({"text": ["mine"], "project": [""]}))
        assert dict(new.memory.list()[["text", "scope"]].values) == {"be brief": "global", "mine": "project"}


def test_hive_db_naming_the_skills_file_leaves_it_alone_and_says_what_to_do(server, skill_file, monkeypatch):
    monkeypatch.setenv("HIVE_DB", str(skill_file))
    before = {path: path.read_bytes() for path in skill_file.parent.iterdir()}
    hive = Hive()
    assert "%hive_memory import" in hive.dispatch("go").error
    for action in (hive.memory.add, hive.sql):
        with pytest.raises(HiveError, match="%hive_memory import"):
            action("SELECT 1")
    assert {path: path.read_bytes() for path in skill_file.parent.iterdir()} == before
    hive.db = ""
    assert hive.memory.import_(skill_file).added == 1


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_export_round_trips(hive, memory, other_project, project, tmp_path, name):
    old = memory.add('=1+1, "Zoë";\n客户\u2028x', "error", 9, tags="a b", expires="2099-01-01")
    memory.add("'-5 is NA", supersedes=old, global_=True)
    other_project.memory.add("foreign")
    assert memory.export(name) == memory.export(name) == 2
    assert ",=1" not in (project / name).read_text("utf-8").replace('"', "")
    with Hive(home=tmp_path / "new-home") as new:
        assert (new.memory.import_(name).added, new.memory.import_(name).added) == (2, 0)
        query = "FROM memories WHERE text != 'foreign' ORDER BY id"
        assert new.sql(query).equals(hive.sql(query))
        assert new.memory.graph().edges.equals(memory.graph().edges)
        memory.export(name, all_projects=True)
        assert new.memory.import_(name).added == 1
        assert new.memory.search("foreign").empty


def test_export_does_not_overwrite_other_data(memory, project):
    (project / "sales.csv").write_text("a,b\n1,2\n")
    with pytest.raises(HiveError, match="left alone"):
        memory.export("sales.csv")
    assert (project / "sales.csv").read_text() == "a,b\n1,2\n"


@pytest.mark.parametrize(
    "content",
    [
        '\ufeffMy notes\r\n\r\n Content ;Importance;Type\r\n"a, b";7,0;Facts\r\n;;\r\n',
        "text\timportance\tnote\na, b\t7\task Bob\n",
        '```csv\ntext,importance,created_at\n"a, b",7.0,14 Mar 2026\n```\n',
        '[{"Text": "a, b", "importance": "7", "tags": null}]',
    ],
)
def test_files_as_people_save_them(memory, project, content):
    (project / "notes.txt").write_bytes(content.encode())
    memory.import_("notes.txt")
    assert memory.list()[["text", "importance"]].values.tolist() == [["a, b", 7]]


@pytest.mark.filterwarnings("error::DeprecationWarning:hive_nb.memory.files")
def test_a_workbook_is_read_and_secrets_are_left_out(memory):
    pd.DataFrame({"Text": ["kept", 42, "password: hunter22"], "Importance": 7}).to_excel("notes.xlsx", startrow=2)
    assert "row 6" in repr(memory.import_("notes.xlsx"))
    assert sorted(memory.list().text) == ["42", "kept"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"text,importance\nfine,5\nbad,high\n", "Row 3: The importance"),
        (b"text,created_at\nx,01/02/2024\n", "Row 2: '01/02/2024'"),
        (b"text,type\none, two,fact\n", "more cells"),
        (b'text\nfine\n"open\nmore\n', "quotes"),
        (b"a,b\n1,2\n", "No column"),
        (b"text\nZo\xeb\n", "--encoding"),
        (b'{"text": "fine"}\n{"text": \n', "Line 2"),
        (b"[" * 100_000, "not JSON"),
    ],
)
def test_a_faulty_file_is_named_and_nothing_is_imported(memory, project, content, words):
    (project / "notes.csv").write_bytes(content)
    with pytest.raises(HiveError, match=words):
        memory.import_("notes.csv")
    assert memory.list().empty
