"""Who may do what, and claims across real processes."""

import subprocess
import sys
from collections import Counter

import pytest

from hive_nb import Hive
from hive_nb.board import reports
from hive_nb.errors import HiveError
from tests.board.samples import issue, link, write
from tests.support.scripted import wait_until

WORKER = """
import sys, time
from hive_nb.board.board import Board
board = Board(*sys.argv[1:])
print(flush=True)
input()
"""


def worker(board, actor, code):
    command = [sys.executable, "-c", WORKER + code, str(board.database), board.project, actor]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_eight_processes_racing_for_500_tasks_claim_each_exactly_once(board):
    board.import_file(write(issue(f"t-{number}") for number in range(500)))
    board.open_free_pick()
    # The pause is the work, during which the others get their turn at the lock.
    code = "while task := board.claim(): print(task.id); time.sleep(0.005); board.submit(task.id, 'done')"
    racers = {f"bee-{number}": worker(board, f"bee-{number}", code) for number in range(8)}
    for racer in racers.values():
        racer.stdout.readline()
    for racer in racers.values():
        print(file=racer.stdin, flush=True)
    won = {bee: racer.communicate()[0].split() for bee, racer in racers.items()}

    assert [racer.returncode for racer in racers.values()] == [0] * 8
    assert Counter(id for ids in won.values() for id in ids) == Counter(f"t-{number}" for number in range(500))
    assert sum(map(bool, won.values())) > 1
    assert all(task.id in won[task.assignee] and task.attempts == 1 for task in board.tasks())


def test_a_killed_holders_task_comes_back_for_every_reader(hive, board):
    id = board.add("Load")
    code = "id = board.claim(lease=2).id\nwhile True: print(flush=True); board.renew(id, lease=2); time.sleep(0.05)"
    with worker(board, "holder", code) as holder:
        print(file=holder.stdin, flush=True)
        holder.stdout.readline(), holder.stdout.readline()
        claimed_elsewhere, revision = board.claim(), board.revision()
        holder.kill()
    assert claimed_elsewhere is None

    query = "SELECT status, assignee IS NULL, is_ready FROM tasks"
    wait_until(lambda: hive.sql(query).values.tolist() == [["open", True, True]])
    assert board.revision() != revision
    with pytest.raises(HiveError, match="does not hold"):
        board.acting_as("holder").submit(id, "too late")
    assert board.claim().attempts == 2
    assert board.history(id).event.tolist() == ["created", "claimed", "lapsed", "claimed"]


def test_a_bee_takes_only_what_it_was_given_and_only_verification_closes(board):
    epic = board.add("Epic", type="epic")
    first, second = board.add("First", parent=epic), board.add("Second", parent=epic, after="First")
    bee, other = board.acting_as("bee-1"), board.acting_as("bee-2")
    assert bee.claim() is None
    with pytest.raises(HiveError, match="not assigned to bee-1"):
        bee.claim(first)

    board.assign(first, "bee-1")
    board.assign(second, "bee-2")
    with pytest.raises(HiveError, match="one task at a time"):
        board.update(board.add("Third"), assignee="Bee-1")
    assert other.claim() is None
    with pytest.raises(HiveError, match=f"waits for {first}"):
        other.claim(second)
    assert bee.claim().id == bee.claim().id == first
    for intrusion in (other.submit, other.release, other.block):
        with pytest.raises(HiveError, match="does not hold"):
            intrusion(first, "mine")

    found = bee.report("Refunds double", "Seen twice", first)
    assert (board.get(found).labels, board.get(found).dependencies) == (["discovered"], [(first, "relates-to")])
    bee.submit(first, "Tests pass")
    task = board.get(first)
    assert (task.status, task.is_submitted, task.lease_until, task.attempts) == ("in_progress", True, None, 1)
    assert other.claim() is None
    board.verify(first, "Checked")
    with pytest.raises(HiveError, match=f"1 unfinished task .{second}"):
        board.verify(epic)
    other.submit(other.claim().id, "Done")
    board.send_back(second, "No tests")
    task = board.get(second)
    assert (task.stage, task.assignee, task.comments[-1].text) == ("ready", None, "Sent back: No tests")


def test_a_bee_manages_nothing(board):
    a, b, bee = board.add("A"), board.add("B"), board.acting_as("BEE-1")
    revision = board.revision()
    for attempt in (
        lambda: bee.add("C"),
        lambda: bee.update(a, status="closed"),
        lambda: bee.assign(a, "bee-1"),
        lambda: bee.depend(a, b),
        lambda: bee.verify(a),
        lambda: bee.send_back(a, "no"),
        lambda: bee.delete(a),
        lambda: bee.import_file(write([issue("t-1")])),
        bee.open_free_pick,
    ):
        with pytest.raises(HiveError, match="bees may not"):
            attempt()
    assert board.revision() == revision


def test_a_free_pick_keeps_to_its_epic_and_a_blocked_task_frees_its_bee(board):
    outside, epic = board.add("Urgent", priority=0), board.add("Epic", type="epic")
    inside, bee = board.add("Inside", parent=epic), board.acting_as("bee-1")
    board.open_free_pick(epic)
    with pytest.raises(HiveError, match="nor in a free pick"):
        bee.claim(outside)
    bee.block(bee.claim().id, "No access")
    assert bee.claim() is None
    assert reports.health(board) == [f"Blocked, and waiting for a decision: {inside}."]
    board.update(inside, status="open")
    board.close_free_pick()
    assert (board.free_pick, bee.claim()) == (None, None)
    board.assign(outside, "bee-1")
    assert bee.claim().id == outside


@pytest.mark.parametrize(
    "closing",
    [
        ("a1", "a1", "blocks"),
        ("a1", "a2", "blocks"),
        ("a1", "a", "blocks"),
        ("a", "a1", "blocks"),
        ("a", "a2", "parent-child"),
        ("a1", "b1", "blocks"),
        ("a", "b1", "conditional-blocks"),
        ("a1", "b", "waits-for"),
    ],
)
def test_work_that_could_never_be_done_is_refused(board, closing):
    links = {
        "a": [],
        "a1": [link("a", "parent-child")],
        "a2": [link("a", "parent-child"), link("a1")],
        "b": [link("a")],
        "b1": [link("b", "parent-child")],
    }
    board.import_file(write(issue(id, dependencies=each) for id, each in links.items()))
    before = board.tasks()
    with pytest.raises(HiveError, match="cycle"):
        board.depend(*closing)
    assert board.tasks() == before


def test_the_critical_path_goes_by_estimates_and_through_epics(board):
    epic = board.add("Epic", type="epic")
    short = [board.add("A", parent=epic), board.add("B", parent=epic, after="A")]
    long = board.add("C", parent=epic, estimated_minutes=500)
    last = board.add("D", parent=board.add("Next", type="epic", after=[epic]))
    assert board.critical_path().id.tolist() == [long, last]
    board.close(long)
    assert board.critical_path().id.tolist() == [*short, last]
    assert board.critical_path(under=epic).id.tolist() == short


def test_a_chain_far_deeper_than_the_stack(board):
    chain = [
        issue(f"t-{n}", dependencies=[link(f"t-{n - 1}", ("blocks", "parent-child")[n > 1500])]) for n in range(3000)
    ]
    board.import_file(write(chain))
    assert board.ready().id.tolist() == ["t-0"]
    assert len(board.critical_tasks()) == 1501
    with pytest.raises(HiveError, match=r"cycle: t-0 → t-2999 .* more"):
        board.depend("t-0", "t-2999")


def test_bad_fields_are_named_and_change_nothing(board):
    id = board.add("A")
    for fields, complaint in [
        ({"priority": 7}, "0 .highest. to 4"),
        ({"status": "finished"}, "no status"),
        ({"titel": "B"}, "Did you mean title"),
        ({"title": " "}, "title must be"),
        ({"due_at": "soon"}, "must be a time"),
        ({"metadata": {"a": object()}}, "only what JSON can"),
        ({"description": "\ud800"}, "only what JSON can"),
        ({"after": ["nowhere"]}, "no task 'nowhere'"),
    ]:
        with pytest.raises(HiveError, match=complaint):
            board.update(id, **{"notes": "changed", **fields})
    assert board.history().event.tolist() == ["created"]


def test_deleting_frees_what_waited_and_the_id_is_not_used_again(board):
    first = board.add("A")
    second = board.add("B", after=first)
    board.delete(first)
    assert (board.ready().id.tolist(), board.get(second).after) == ([second], [])
    assert board.add("A") != first
    assert board.history(first).event.tolist() == ["created", "deleted"]


def test_each_project_has_its_own_board_and_reading_makes_no_file(hive, tmp_path):
    assert hive.board.list().empty
    assert not list(hive.configuration().home.glob("*.board"))
    hive.board.add("Ours")
    with Hive(project=str(tmp_path)) as other:
        other.board.add("Theirs")
        assert other.board.list().title.tolist() == ["Theirs"]
    assert sorted(hive.sql("FROM tasks").title) == ["Ours", "Theirs"]
