import json

import nbformat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from hive_nb import Hive
from hive_nb.errors import HiveError
from hive_nb.history import archive
from tests.support.kernel import Kernel
from tests.support.scripted import Say, delegate, python, tool

SUFFIXES = ("json", "md", "ipynb")


@pytest.fixture
def colleague(server, tmp_path):
    with Hive(home=tmp_path / "other-home") as instance:
        yield instance


@pytest.fixture
def exported(hive, ask):
    hive.sessions.new("report")
    ask("Total of 12公斤?", python("sum(prices)"), "It is 15.", cell_id="a", variables={"prices": [5, 10]})
    return hive.sessions.export("report.json")


def test_a_colleague_replays_from_the_file_with_no_model_call(exported, colleague, server, ask, seen):
    session = colleague.sessions.import_(exported)
    assert colleague.sessions.import_(exported) == session
    assert colleague.sessions.list()[["name", "runs", "cost"]].values.tolist() == [["report", 1, 0]]
    options = {"variables": {"prices": [5, 10]}, "cell_id": "a", "follow_up": True, "replay": "only"}
    result = colleague.dispatch("Total of 12公斤?", **options)
    assert (result.text, result.replayed, len(server.requests)) == ("It is 15.", True, 2)
    colleague.sessions.resume("report")
    ask("More?", on=colleague)
    assert seen() == ["Total of 12公斤?", "15", "It is 15.", "More?"]


def test_an_import_exports_as_the_same_file_and_deleting_it_takes_its_recordings(exported, colleague, tmp_path):
    colleague.sessions.import_(exported)
    again = colleague.sessions.export("again.json", "report")
    assert again.read_text().replace('"is_foreign": true', '"is_foreign": false') == exported.read_text()
    colleague.sessions.delete("report")
    assert not [p for p in (tmp_path / "other-home").rglob("*") if p.is_file() and b"It is 15" in p.read_bytes()]


def test_importing_into_the_same_project_leaves_the_original_and_its_recordings(exported, hive):
    before, copy = exported.read_text(), hive.sessions.import_(exported)
    assert copy != hive.conversation.id
    hive.sessions.delete(copy)
    assert hive.sessions.export(exported).read_text() == before


def test_a_worker_for_each_item_replays_from_the_file_which_does_not_hold_the_items(hive, colleague, server):
    server.otherwise = lambda request: str(len(request.prompt))
    tickets = ["printer on fire", "no wifi"]
    answers = hive.map("Rate it.", tickets, follow_up=True).iloc[:, 0]
    assert "no wifi" not in hive.sessions.export("each.json").read_text()
    colleague.sessions.import_("each.json")
    assert colleague.map("Rate it.", tickets, follow_up=True, replay="only").iloc[:, 0].equals(answers)
    assert len(server.requests) == 2


def test_the_file_does_not_change_when_the_notebook_is_replayed(hive, later, server, ask):
    ask("Sum?", python("1 + 2"), "Three.", cell_id="a")
    before = hive.sessions.export("session.json").read_text()
    assert later.dispatch("Sum?", follow_up=True, cell_id="a", replay="auto").replayed
    assert later.sessions.export("session.json").read_text() == before


def test_exports_hold_no_key_and_no_memory_unless_asked(hive, server, ask, monkeypatch):
    hive.memory.add("Revenue figures are in zlotys.", type="fact")
    remember = tool("remember", text="The boss is called Quentin.", type="fact")
    recall = Say(calls=[("recall", {"query": "revenue"})], reasoning="I recall zlotys.")
    ask("Revenue figures? Log in with hunter2hunter2.", remember, recall, "Fine.")
    monkeypatch.setenv("SHOP_PASSWORD", "hunter2hunter2")
    for suffix in SUFFIXES:
        text = hive.sessions.export(f"plain.{suffix}").read_text()
        assert "Fine." in text
        assert not [word for word in ("zlotys", "Quentin", "hunter2") if word in text]
        text = hive.sessions.export(f"full.{suffix}", memories=True).read_text()
        assert "zlotys" in text
        assert "hunter2" not in text
    assert hive.sessions.show(hive.sessions.import_("plain.json")).answer.tolist() == ["Fine."]


def test_an_export_replaces_only_an_earlier_export_and_never_a_notebook(exported, hive, project):
    for suffix in SUFFIXES:
        (project / f"mine.{suffix}").write_text("mine")
        with pytest.raises(HiveError, match="exists"):
            hive.sessions.export(f"mine.{suffix}")
        assert (project / f"mine.{suffix}").read_text() == "mine"
    for name in ("a.md", "a.md", "a.ipynb"):
        hive.sessions.export(name)
    for name in ("a.ipynb", "missing/a.md", "."):
        with pytest.raises(HiveError):
            hive.sessions.export(name)


def test_the_transcript_shows_workers_and_runs_nothing(hive, server, ask):
    server.on("check price", python("print('```\\n<script>x</script>')"), "Done.")
    ask("Why <b>so</b>?", delegate("check price"), "From $5 to $10. <img src=x> ![a](http://x/y)\n```\nopen")
    ask("Next?")
    page = MarkdownIt().render(hive.sessions.export("talk.md").read_text())
    assert "<em>w1 called python:</em>" in page
    assert "From $5 to $10." in page
    assert "<h2>Question 2</h2>" in page
    assert not [tag for tag in ("<script", "<img", "<b>") if tag in page]


def test_the_plain_notebook_makes_the_same_variables_without_hive(kernel, server, project):
    server.script(python("df.dropna(inplace=True)\nrate = len(df)\nrate"), python("nope"), "Two are complete.")
    server.script(delegate("double", role="general"), "Doubled.")
    server.on("double", python("doubled = df * rate", keep=["doubled"]), "Done.")
    kernel.must("import pandas\n%load_ext hive_nb\ndf = pandas.DataFrame({'x': [1, None, 3]})\nrate = 2", cellId="a")
    kernel.must("%%hive\nHow many rows of @df are complete?", cellId="b")
    kernel.run("1 / 0", cellId="broken")
    kernel.must("password = 'opensesame'\ncosts = %hive_cost", cellId="c")
    kernel.must("%hive Now multiply it.", cellId="d")
    kernel.must("total = float(doubled.x.sum()) + len(df) + rate")
    kernel.must("from hive_nb import current")
    kernel.must("%hive_session export plain.ipynb")

    notebook = nbformat.read(project / "plain.ipynb", 4)
    nbformat.validate(notebook)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert prose.index("How many rows") < prose.index("Two are complete.") < prose.index("Doubled.")
    assert "opensesame" not in json.dumps(notebook)
    with Kernel(project) as plain:
        for cell in notebook.cells:
            if cell.cell_type == "code":
                plain.must(cell.source)
        assert plain.value("total") == kernel.value("total") == 13
        assert plain.value("'hive_nb' in __import__('sys').modules") is False


def damaged(change):
    def apply(text):
        content = json.loads(text)
        change(content, content["turns"][0]["messages"])
        return json.dumps(content)

    return apply


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "not a session"),
        (lambda text: "[]", "not a session"),
        (lambda text: "[" * 100_000, "not a session"),
        (lambda text: text.replace('"sum(prices)"', "1e999", 1), "not a session"),
        (damaged(lambda file, _: file.update(version=2)), "newer hive-nb"),
        (damaged(lambda file, _: file.update(name="a\nb")), "one line"),
        (damaged(lambda file, _: file["recordings"][0].update(cell="../../x")), "damaged"),
        (damaged(lambda _, messages: messages[0].update(role="system")), "turns.0.messages.0.role"),
        (damaged(lambda _, messages: messages[1]["details"].update(tokens_so_far=1)), "tokens_so_far"),
        (damaged(lambda _, messages: messages.pop(2)), "do not match"),
    ],
)
def test_a_bad_file_is_refused_whole(exported, colleague, tmp_path, spoil, message):
    exported.write_text(spoil(exported.read_text()))
    with pytest.raises(HiveError, match=message):
        colleague.sessions.import_(exported)
    assert colleague.sessions.list(all=True).empty
    assert not list((tmp_path / "other-home").rglob("*.jsonl"))


def test_a_missing_or_huge_file_is_refused_unread(hive, project):
    with (project / "huge.json").open("wb") as file:
        file.truncate(archive.LARGEST_FILE + 1)
    for name, message in (("huge.json", "over 100 MB"), ("missing.json", "no file"), (".", "no file")):
        with pytest.raises(HiveError, match=message):
            hive.sessions.import_(name)


@settings(max_examples=5)
@given(st.text(min_size=1).filter(str.strip))
def test_any_text_survives_export_and_import(hive, colleague, ask, text):
    hive.sessions.new()
    ask(text, text)
    imported = colleague.sessions.show(colleague.sessions.import_(hive.sessions.export("any.json")))
    assert imported[["prompt", "answer"]].values.tolist() == [[text, text]]


def test_the_finished_items_of_a_capped_each_are_exported(hive, colleague, server):
    server.otherwise = Say("yes", usage=(100_000, 10))
    options = {"each": list("abcdefgh"), "follow_up": True}
    hive.max_workers = 1
    capped = hive.dispatch("Judge.", budget=0.25, **options)
    assert (capped.status, hive.sessions.unreplayable()) == ("capped", ["Judge."])
    colleague.sessions.import_(hive.sessions.export("report.json"))
    replayed = colleague.dispatch("Judge.", replay="only", **options)
    assert replayed.value.answer.count() == capped.value.answer.count() > 0


def test_a_turn_whose_recording_was_deleted_is_named(hive, later, ask):
    ask("Total?", cell_id="a")
    assert later.dispatch("Total?", follow_up=True, cell_id="a").replayed
    assert not later.sessions.unreplayable()
    hive.sessions.delete(hive.conversation.id)
    assert later.sessions.unreplayable() == ["Total?"]


def test_wrap_does_not_fail_a_notebook_that_only_replays(exported, colleague, server):
    colleague.sessions.import_(exported)
    colleague.replay = "only"
    assert "Not wrapped" in str(colleague.sessions.wrap("report"))
    assert len(server.requests) == 2


def test_recordings_that_were_copied_in_without_their_index_are_exported_too(hive, exported):
    first = exported.read_text("utf-8")
    (index,) = hive.configuration().home.glob("recordings/*/cells")
    index.unlink()
    assert hive.sessions.export(exported).read_text("utf-8") == first
    assert json.loads(first)["recordings"]
    assert hive.sessions.unreplayable() == []
    assert index.exists()


def test_an_import_whose_name_was_taken_over_is_still_deleted_with_its_recordings(hive, colleague, ask, tmp_path):
    hive.sessions.new("trip")
    ask("Capital?", "Lima.")
    file = hive.sessions.export(tmp_path / "trip.json")
    colleague.sessions.import_(file)
    colleague.sessions.new("trip")
    listed = colleague.sessions.list()
    [copy] = listed.id[listed.name.isna()]
    colleague.sessions.delete(copy)
    assert [path.read_text() for path in colleague.configuration().home.rglob("*.jsonl")] == [""]
