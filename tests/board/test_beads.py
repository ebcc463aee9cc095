"""Beads' files and its rule of readiness."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb.board import reports
from hive_nb.board.board import Board
from hive_nb.errors import HiveError
from tests.board.samples import issue, link, write

IDS = [f"t-{number}" for number in range(7)]
STATUSES = st.sampled_from(["open"] * 5 + ["closed", "closed", "pinned", "blocked", "in_progress", "deferred"])
KINDS = st.sampled_from(["blocks", "conditional-blocks", "parent-child", "parent-child", "waits-for", "related"])
TIMES = ["2026-01-01T10:00:00Z", "2026-01-01T11:30:00+02:00", "2026-01-01T02:00:00.123456789-08:00"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@st.composite
def boards(draw):
    """Links point only to earlier tasks, or to none."""
    issues = []
    for place, id in enumerate(IDS):
        targets = draw(st.dictionaries(st.sampled_from(["gone", *IDS[:place]]), KINDS, max_size=3))
        gate = draw(st.sampled_from(["{}", '{"gate":"any-children"}']))
        rare = [{}] * 8 + [{"pinned": True}, {"ephemeral": True}, {"issue_type": "gate"}, {"issue_type": "epic"}]
        rare += [{"defer_until": "2099-01-01T00:00:00Z"}, {"defer_until": TIMES[0]}]
        fields = {"status": draw(STATUSES), "priority": draw(st.integers(1, 2)), **draw(st.sampled_from(rare))}
        links = [link(target, kind, metadata=gate) for target, kind in targets.items()]
        issues.append(issue(id, created_at=draw(st.sampled_from(TIMES)), dependencies=links, **fields))
    return draw(st.permutations(issues))


def ready_by_the_book(issues):
    by_id = {each["id"]: each for each in issues}

    def links(task, *kinds):
        found = (each for each in task.get("dependencies", []) if each["type"] in kinds)
        return [(by_id[each["depends_on_id"]], each) for each in found if each["depends_on_id"] in by_id]

    def unfinished(task):
        return task["status"] not in ("closed", "pinned")

    def gate_is_shut(target, dependency):
        children = [task for task in issues if any(parent is target for parent, _ in links(task, "parent-child"))]
        released = "any-children" in dependency["metadata"] and any(task["status"] == "closed" for task in children)
        return any(map(unfinished, children)) and not released

    def held(task):
        return unfinished(task) and (
            any(unfinished(other) for other, _ in links(task, "blocks", "conditional-blocks"))
            or any(held(parent) for parent, _ in links(task, "parent-child"))
            or any(gate_is_shut(*each) for each in links(task, "waits-for"))
        )

    def deferred(task):
        return datetime.fromisoformat(task.get("defer_until", TIMES[0])) > datetime.now(UTC)

    ready = [
        task
        for task in issues
        if task["status"] == "open"
        and not (held(task) or task.get("pinned") or task.get("ephemeral") or task.get("issue_type") == "gate")
        and not any(map(deferred, [task, *(parent for parent, _ in links(task, "parent-child"))]))
    ]
    ready.sort(key=lambda task: (task["priority"], -datetime.fromisoformat(task["created_at"]).timestamp(), task["id"]))
    return [task["id"] for task in ready]


def test_readiness_follows_the_rule_through_any_changes_in_python_and_in_sql(hive):
    expected = {}
    steps = st.tuples(st.integers(0, 5), st.sampled_from(IDS), st.sampled_from(IDS), STATUSES, KINDS)

    @settings(max_examples=50)
    @given(boards(), st.lists(steps, max_size=8))
    def check(issues, steps):
        board = Board(hive.board.database, uuid4().hex)
        board.import_file(write(issues))
        assert [task.id for task in board.ready_tasks()] == ready_by_the_book(issues)
        for verb, id, other, status, kind in steps:
            with suppress(HiveError):
                match verb:
                    case 0 | 1:
                        board.update(id, status=status)
                    case 2 | 3:
                        board.depend(id, other, kind)
                    case 4:
                        board.undepend(id, other)
                    case _:
                        board.delete(id)
            assert [task.id for task in board.ready_tasks()] == ready_by_the_book([t.issue for t in board.tasks()])
        expected[board.project] = {task.id for task in board.ready_tasks()}

    check()
    in_sql = {tuple(row) for row in hive.sql("SELECT project, id FROM tasks WHERE is_ready").values}
    assert in_sql == {(project, id) for project, ids in expected.items() for id in ids}


@settings(max_examples=25)
@given(boards(), JSON, st.text(), st.booleans())
def test_a_round_trip_loses_nothing_and_a_change_keeps_the_rest(hive, issues, unknown, text, as_ascii):
    board = Board(hive.board.database, uuid4().hex)
    comments = [{"id": 7, "author": "ann", "text": text, "created_at": TIMES[2], "future": unknown}]
    issues[0] |= {"future": unknown, "metadata": unknown, "description": text, "comments": comments}
    lines = [
        json.dumps(each, ensure_ascii=as_ascii) for each in (*issues, {"_type": "memory", "key": "k", "value": text})
    ]
    Path("in.jsonl").write_text("".join(f"{line}\n" for line in lines), "utf-8")
    out = Path(f"{board.project}.jsonl")

    assert board.import_file("in.jsonl").added == board.export(out) == len(IDS)
    assert out.read_bytes() == Path("in.jsonl").read_bytes()
    revision = board.revision()
    assert (board.import_file(out).unchanged, board.revision()) == (len(IDS), revision)

    board.update(issues[0]["id"], title="Changed")
    assert board.import_file("in.jsonl").kept == 1
    board.export(out)
    changed = json.loads(out.read_bytes().split(b"\n")[0])
    assert changed == issues[0] | {"title": "Changed", "updated_at": changed["updated_at"]}


def test_the_sample_is_ready_in_beads_order(board, shared):
    board.import_file(shared / "formats/beads-issues.jsonl")
    assert board.ready().id.tolist() == ["shop-c3p", "shop-a1x.2", "shop-a1x", "shop-d4k", "shop-j9q"]
    assert board.add("More", parent="a1x") == "shop-a1x.5"
    assert "Stale, in progress with no news for 24 hours: shop-a1x.4." in reports.health(board)


def test_a_file_from_windows_with_a_tombstone_and_two_versions_of_a_task(board):
    old, new = issue("t-1", updated_at=TIMES[1]), issue("t-1", title="Newer", updated_at=TIMES[0])
    lines = map(json.dumps, [new, old, issue("t-2", status="tombstone")])
    Path("in.jsonl").write_text("\r\n\r\n".join(lines), "utf-8-sig")
    assert str(board.import_file("in.jsonl")) == "1 task added, 1 tombstone skipped."
    assert board.list().title.tolist() == ["Newer"]


def test_a_newer_version_keeps_the_comments_made_here(board):
    board.import_file(write([issue("t-1")]))
    board.comment("t-1", "Ours")
    newer = write([issue("t-1", title="Newer", updated_at="2099-01-01T00:00:00Z", comments=[{"text": "Theirs"}])])
    assert (board.import_file(newer).updated, board.import_file(newer).unchanged) == (1, 1)
    task = board.get("t-1")
    assert (task.title, [comment.text for comment in task.comments]) == ("Newer", ["Theirs", "Ours"])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b"<<<<<<< HEAD", "line 2: It is not JSON"),
        (b"[1]", "line 2: It is not a JSON object"),
        (b"[" * 100_000, "line 2: It is not JSON"),
        (b'{"title": "x"}', "line 2: A task's id"),
        (b'{"id": "b", "title": "caf\xe9"}', "line 2: It is not UTF-8"),
        (rb'{"id": "b", "title": "\ud800"}', "line 2: A task can hold only"),
        (b'{"id": "b", "title": "x", "priority": "high"}', "line 2: A task's priority"),
        (b'{"id": "b", "title": "x", "status": "In progress"}', "line 2: Beads spells 'In progress' as in_progress"),
        (b'{"id": "b", "title": "x", "metadata": NaN}', "line 2: It is not JSON"),
        (b'{"id": "b", "title": "x", "created_at": "yesterday"}', "line 2: A task's created_at"),
        (b'{"id": "b", "title": "x", "dependencies": [{"type": "blocks"}]}', "line 2: A dependency needs"),
        (json.dumps(issue("b", dependencies=[link("a")])).encode(), "cycle: (a → b → a|b → a → b)"),
    ],
    ids=range(12),
)
def test_a_bad_line_is_named_and_changes_nothing(board, line, complaint):
    Path("in.jsonl").write_bytes(json.dumps(issue("a", dependencies=[link("b")])).encode() + b"\n" + line)
    with pytest.raises(HiveError, match=complaint):
        board.import_file("in.jsonl")
    assert board.tasks() == board.events() == []


def test_a_deadlock_that_beads_allows_comes_in_and_is_reported(board):
    board.import_file(
        write([issue("a", dependencies=[link("b")]), issue("b", dependencies=[link("a", "parent-child")])])
    )
    assert board.ready_tasks() == []
    assert reports.health(board)[0].startswith("These wait for each other")


def test_export_replaces_no_file_that_holds_more_than_the_board(board):
    board.add("Ours")
    Path("notes.txt").write_text("My notes")
    for file, complaint in ((Path("notes.txt"), "not beads JSONL"), (write([issue("t-1")]), "such as t-1")):
        before = file.read_bytes()
        with pytest.raises(HiveError, match=complaint):
            board.export(file)
        assert file.read_bytes() == before


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(IDS[:4]), st.sampled_from(IDS[:4]), KINDS), min_size=3, max_size=8))
def test_a_link_is_refused_exactly_if_some_task_could_then_never_be_closed(hive, attempts):
    board = Board(hive.board.database, uuid4().hex)
    board.import_file(write(issue(id, created_at=TIMES[0]) for id in IDS[:4]))
    for id, on, kind in attempts:
        issues = {task.id: task.issue for task in board.tasks()}
        links = issues[id].get("dependencies", [])
        if id == on or on in [each["depends_on_id"] for each in links]:
            continue
        others = [each for each in links if not kind == each["type"] == "parent-child"]
        issues[id]["dependencies"] = [*others, link(on, kind, metadata="{}")]
        if can_all_be_closed(list(issues.values())):
            board.depend(id, on, kind)
        else:
            with pytest.raises(HiveError, match="cycle"):
                board.depend(id, on, kind)


def can_all_be_closed(issues):
    for _ in issues:
        links = [each for task in issues if task["status"] == "open" for each in task.get("dependencies", [])]
        parents = {each["depends_on_id"] for each in links if each["type"] == "parent-child"}
        try:
            closable = set(ready_by_the_book(issues)) - parents
        except RecursionError:  # A task is its own ancestor.
            return False
        issues = [task | {"status": "closed"} if task["id"] in closable else task for task in issues]
    return all(task["status"] == "closed" for task in issues)
