import base64
import datetime
import json
import os

import pytest

from tests.support.scripted import call, tool

KEY = "sk-dummy0123456789abcdefghij"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def test_text_comes_numbered_and_in_pages(use, make):
    make("log.txt", "".join(f"Zoë {n}\r\n" for n in range(1, 1501)))
    first, last, past = use.run(
        tool("read_file", path="log.txt"),
        tool("read_file", path="log.txt", offset=1499),
        tool("read_file", path="log.txt", offset=1501),
    )
    assert first.endswith("1000\tZoë 1000\n[Lines 1-1000 of 1,500. Continue with offset=1001.]")
    assert last == "1499\tZoë 1499\n1500\tZoë 1500"
    assert "past the last line, which is 1,500" in past


def test_another_encoding_is_named_not_guessed(use, make):
    make("old.txt", "Zoë".encode("cp1252"))
    assert "name its encoding" in use("read_file", path="old.txt")
    assert use("read_file", path="old.txt", encoding="cp1252") == "1\tZoë"
    assert "no text encoding" in use("read_file", path="old.txt", encoding="rot13")


def test_no_cut_leaves_part_of_a_key(use, make):
    make("long.txt", "x" * 1985 + f" {KEY} " + "y" * 100)
    make("deploy.txt", "-----BEGIN PRIVATE KEY-----\ndummyAAAA\ndummyBBBB\n-----END PRIVATE KEY-----\nafter\n")
    assert "sk-dummy" not in use("read_file", path="long.txt")
    page = use("read_file", path="deploy.txt", offset=3)
    assert "dummy" not in page
    assert page.endswith("5\tafter")
    assert "dummy" not in use("grep", pattern="BBBB")


@pytest.mark.parametrize("name", ["read_file", "send_file", "write_file", "edit_file", "grep"])
def test_paths_stay_in_the_project_and_off_secrets(use, make, project, name):
    outside = project.parent / "outside.txt"
    secrets = [make(path, "private") for path in (".env", "sub/.env.local", "tls.pem", ".ssh/config")]
    outside.write_text("private")
    (project / "out").symlink_to(outside)
    (project / "up").symlink_to(project.parent)
    (project / "soft.txt").symlink_to(".env")
    (project / "hard.txt").hardlink_to(project / ".env")
    (project / "loop").symlink_to("loop")
    paths = ["../outside.txt", str(outside), "out", "up/outside.txt", "loop/../out", "new/../out", "a\0b"]
    paths += [".env", "sub/.env.local", "tls.pem", ".ssh/config", "soft.txt", "hard.txt", "sub/../.env"]
    others = {
        "write_file": {"content": "x"},
        "edit_file": {"old_text": "private", "new_text": "x"},
        "grep": {"pattern": "."},
    }
    use.run(call(*[(name, {"path": path, **others.get(name, {})}) for path in paths]), answer=True)
    for path, result in zip(paths, use.server.last.results, strict=True):
        assert any(why in result for why in ("Refused", "loop of links", "control characters")), (
            path,
            result,
        )
    assert not use.asked
    assert {path.read_text() for path in (outside, *secrets)} == {"private"}


def test_hives_home_is_closed_even_inside_the_project(use, make, project, monkeypatch):
    make("state/notes.txt", "private")
    monkeypatch.setenv("HIVE_HOME", str(project / "state"))
    assert "Hive's own" in use("read_file", path="state/notes.txt")
    assert use("glob", pattern="**") == "No files match."


def test_a_pipe_a_folder_and_a_missing_file_are_explained(use, project):
    os.mkfifo(project / "pipe.csv")
    assert "not a regular file" in use("read_file", path="pipe.csv")
    assert use("grep", pattern="x") == "No lines match."
    assert "is a folder" in use("read_file", path=".")
    assert "No such file" in use("read_file", path="absent.txt")
    assert "No such file" in use("read_file", path="absent.parquet")


def test_paths_start_at_the_working_folder(use, make, project):
    make("hive.toml")
    make("top.txt", "top")
    make("sub/here.txt", "here")
    replies = tool("read_file", path="here.txt"), tool("glob", pattern="../*.txt")
    assert use.run(*replies, cwd=project / "sub") == ["1\there", "../top.txt"]


def test_a_notebook_comes_without_blobs_or_passwords(use, make):
    outputs = [
        {"output_type": "display_data", "data": {"image/png": "QUJD" * 9000, "text/plain": ["<Figure>"]}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'day'", "traceback": ["noise"]},
    ]
    cell = {"cell_type": "code", "source": ['password = "hunter22"\n', "df.plot()"], "outputs": outputs}
    make("report.ipynb", json.dumps({"cells": [cell]}))
    make("broken.ipynb", "[1")
    assert use("read_file", path="report.ipynb").split("\n") == [
        "1\t[cell 1: code]",
        '2\tpassword = "[secret]"',
        "3\tdf.plot()",
        "4\t[output; left out: image/png]",
        "5\t<Figure>",
        "6\t[output]",
        "7\tKeyError: 'day'",
    ]
    assert "not a notebook" in use("read_file", path="broken.ipynb")


def test_an_image_is_sent_as_an_image(use, make):
    make("dot.png", PNG)
    assert "an image" in use("read_file", path="dot.png")
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in json.dumps(use.server.last.body)


@pytest.mark.parametrize(
    "content",
    [
        "id,day,price\n007,01/02/2024,1.234\n008,03/02/2024,2.5\n",
        "\ufeffid;day;price\r\n007;01/02/2024;1.234\r\n008;03/02/2024;2.5\r\n",
        "id\tday\tprice\r007\t01/02/2024\t1.234\r008\t03/02/2024\t2.5",
        "Sales report\n\nid,day,price\n007,01/02/2024,1.234\n008,03/02/2024,2.5\n",
    ],
)
def test_a_csv_preview_shows_cells_as_written(use, make, content):
    make("sales [1].csv", content)
    preview = use("read_file", path="sales [1].csv")
    assert preview.endswith("2 rows × 3 columns:\nid,day,price\n007,01/02/2024,1.234\n008,03/02/2024,2.5")
    assert ("Sales report" in preview) == ("Sales report" in content)


def test_irregular_rows_are_shown_and_counted(use, make):
    make("t.csv", 'a;b\n1,5;"x\ny"\n  \n2,5\n3,5;y;z\n4,5;w\n')
    assert use("read_file", path="t.csv").split("\n")[1:] == [
        "Irregular: 2 rows with more or fewer cells than the header.",
        "4 rows × 2 columns:",
        *("a,b", '"1,5",x y', '"2,5"', '"3,5",y,z', '"4,5",w'),
    ]


def test_a_wide_table_keeps_its_true_shape(use, make):
    make("wide.csv", (",".join(f"c{n}" for n in range(2000)) + "\n") * 31)
    preview = use("read_file", path="wide.csv")
    assert "30 rows × 2,000 columns; the first 10 rows; 1,950 columns left out" in preview
    assert len(preview) < 3000


def test_parquet_excel_and_json_lines_are_previewed(use, make, project):
    import pandas as pd

    frame = pd.DataFrame({"n": range(12), "day": datetime.date(2024, 3, 1), "password": "hunter22"})
    frame.to_parquet(project / "t.parquet")
    frame.to_excel(project / "t.xlsx", index=False)
    frame.astype({"day": str}).to_json(project / "t.jsonl", orient="records", lines=True)
    for name in ("t.parquet", "t.xlsx", "t.jsonl"):
        expected = "12 rows × 3 columns; the first 10 rows:\nn,day,password\n0,2024-03-01,[secret]\n"
        assert expected in use("read_file", path=name)
    make("broken.xlsx", "not a workbook")
    assert "python instead" in use("read_file", path="broken.xlsx")


def test_a_sent_file_is_announced(use, make):
    path, events = make("out/chart.png", PNG), []
    use.run(tool("send_file", path="out/chart.png", description="March"), on_event=events.append)
    assert [(e.path, e.description) for e in events if type(e).__name__ == "FileSent"] == [(path, "March")]
