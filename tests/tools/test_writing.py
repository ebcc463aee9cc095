import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb import HiveError
from tests.support.scripted import Say, delegate, tool


def edit(old, new, path="a.py", **options):
    return tool("edit_file", path=path, old_text=old, new_text=new, **options)


def test_approval_shows_the_difference_and_no_means_no(use, make):
    path = make("a.py", "x = 1\ny = 2\n")
    assert "declined" in use.run(edit("y = 2", "y = 3"), answer=False)[0]
    assert path.read_text() == "x = 1\ny = 2\n"
    [approval] = use.asked
    assert (approval.kind, approval.action) == ("file", "change the file a.py")
    assert approval.detail == "--- a.py\n+++ a.py\n@@ -1,2 +1,2 @@\n x = 1\n-y = 2\n+y = 3\n"


@pytest.mark.parametrize("name", [".bashrc", ".github/ci.yml", "hive.toml", "sub/Hive.TOML", "alias/ci.yml"])
def test_auto_does_not_cover_configuration(use, project, name):
    (project / "alias").symlink_to(".github")
    assert "nobody is there" in use("write_file", path=name, content="")
    assert not use.result.success
    assert not (project / name).exists()
    assert use("write_file", path=name, content="", answer=True).startswith("Created")


def test_auto_does_not_cover_the_home_folder(use, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    assert "nobody is there" in use("write_file", path="notes.txt", content="x")


def test_an_edit_made_while_the_user_decides_is_kept(use, make):
    path = make("a.py", "x = 1\n")
    [result] = use.run(edit("1", "2"), answer=lambda _: bool(path.write_text("x = 1  # mine\n")))
    assert "changed in the meantime" in result
    assert path.read_text() == "x = 1  # mine\n"


def test_a_folder_that_became_a_link_while_the_user_decides_is_not_followed(use, project, tmp_path):
    (tmp_path / "elsewhere").mkdir()

    def swap(_):
        (project / "out").symlink_to(tmp_path / "elsewhere")
        return True

    assert "changed in the meantime" in use("write_file", path="out/a.txt", content="x", answer=swap)
    assert not list((tmp_path / "elsewhere").iterdir())


def test_mode_mark_and_line_endings_are_kept(use, make, project):
    path = make("a.py", b"\xef\xbb\xbfa\r\nb\r\nc\nd\r\n")
    path.chmod(0o750)
    use.run(edit("a\nb", "a\nx\nb"))
    assert path.read_bytes() == b"\xef\xbb\xbfa\r\nx\r\nb\r\nc\nd\r\n"
    use("write_file", path="a.py", content="new\n")
    assert path.read_bytes() == b"\xef\xbb\xbfnew\r\n"
    assert path.stat().st_mode & 0o777 == 0o750
    assert list(project.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "old", "cause"),
    [
        (b"aaa", "aa", "more than once"),
        (b"abc", "x", "is not in"),
        (b"abc", "", "is empty"),
        (b"a\xe9", "a", "not UTF-8"),
        (b"a" * (9 << 20), "a", "over 8 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_doubtful_edit_changes_nothing(use, make, content, old, cause):
    path = make("a.py", content)
    assert cause in use.run(edit(old, "z"))[0]
    assert path.read_bytes() == content


def test_a_read_only_file_stays(use, make):
    make("a.py", "x").chmod(0o444)
    assert "read-only" in use.run(edit("x", "y"))[0]


def test_the_mask_never_replaces_a_secret(use, make):
    path = make("a.py", "key = 'sk-dummy0123456789abcdefghij'\nn = 1\n")
    read, written, _ = use.run(
        tool("read_file", path="a.py"),
        tool("write_file", path="a.py", content="key = '[secret]'\nn = 2\n"),
        edit("n = 1", "n = 3"),
    )
    assert "key = '[secret]'" in read
    assert "would destroy" in written
    assert path.read_text() == "key = 'sk-dummy0123456789abcdefghij'\nn = 3\n"


def test_a_notebook_is_not_rewritten_behind_its_editor(use, make, project):
    path = make("open.ipynb", '{"cells": []}')
    (project / "alias.json").symlink_to(path)
    replies = tool("write_file", path="open.ipynb", content="{}"), edit("[]", "[1]", "alias.json")
    assert all("Show the code" in result for result in use.run(*replies, answer=True))
    assert path.read_text() == '{"cells": []}'
    assert use("write_file", path="new.ipynb", content="{}").startswith("Created")


def test_workers_editing_one_file_keep_every_edit(use, make, server):
    path = make("a.py", "a\nb\nc\nd\n")
    for letter in "abcd":
        server.on(f"task {letter}", edit(letter, letter.upper()), "ok")
    use.run(delegate(*(f"task {letter}" for letter in "abcd"), role="coder"), role="coordinator")
    assert path.read_text() == "A\nB\nC\nD\n"
    use.hive.undo()
    assert path.read_text() == "a\nb\nc\nd\n"


def test_a_worker_cannot_overwrite_an_edit_that_it_has_not_seen(use, make, server):
    path = make("a.py", "a\n")
    has_read, has_edited = threading.Event(), threading.Event()
    overwrite = [("write_file", {"path": "a.py", "content": "stale\n"})]
    server.on(
        "slow",
        tool("read_file", path="a.py"),
        lambda _: has_read.set() or Say(calls=overwrite, wait=has_edited),
        "ok",
    )
    server.on("quick", lambda _: has_read.wait(30) and edit("a", "A"), lambda _: has_edited.set() or "ok")
    use.run(delegate("slow", "quick", role="coder"), role="coordinator")
    assert path.read_text() == "A\n"
    assert any("have not seen" in result for request in server.requests for result in request.results)


def test_undo_removes_new_files_and_folders_run_by_run(use, make, project):
    path = make("a.py", "1")
    use.run(edit("1", "2"), tool("write_file", path="x/y/b.py", content="b"), edit("b", "c", "x/y/b.py"))
    use.run(edit("2", "3"))
    use.hive.undo()
    assert (path.read_text(), (project / "x/y/b.py").read_text()) == ("2", "c")
    use.hive.undo()
    assert path.read_text() == "1"
    assert list(project.iterdir()) == [path]


def test_undo_refuses_when_the_user_changed_the_file(use, make):
    path = make("a.py", "1")
    use.run(edit("1", "2"))
    path.write_text("mine")
    with pytest.raises(HiveError, match=r"a\.py changed"):
        use.hive.undo()
    assert path.read_text() == "mine"


def test_undo_keeps_what_the_user_saved_in_the_middle_of_the_run(use, make):
    path = make("a.py", "1")
    use.run(edit("1", "2"), lambda _: path.write_text("2 mine") and edit("2", "3"))
    use.hive.undo()
    assert path.read_text() == "2 mine"


_TEXT = st.text("ab\\$.é\n", max_size=12)


@settings(max_examples=15)
@given(before=_TEXT, after=_TEXT, new=_TEXT, ending=st.sampled_from(["\n", "\r\n", "\r"]))
def test_an_edit_changes_only_its_text_and_undo_gives_the_bytes_back(use, make, before, after, new, ending):
    original = f"{before}<\n>{after}".replace("\n", ending).encode()
    path = make("a.py", original)
    use.run(edit("<\n>", new))
    assert path.read_bytes() == f"{before}{new}{after}".replace("\n", ending).encode()
    use.hive.undo()
    assert path.read_bytes() == original
