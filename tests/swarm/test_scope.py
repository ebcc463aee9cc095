"""What a swarm takes on and what it leaves, on boards that have a past."""

import pytest

from tests.support.scripted import Say, tool
from tests.swarm.acting import NAMES, SUBMIT, Actors, git, merged, repository, swarm_of, write

SMALL = NAMES[:3]


@pytest.fixture
def repo(project):
    return repository(project)


def test_an_epic_is_all_that_is_worked_on_whatever_earlier_runs_left(repo, server, hive):
    actors, board = Actors(server, {"new": []}), hive.board
    for bee in SMALL[1:]:
        board.assign(board.add(f"stopped by {bee}"), bee)
    spare = board.add("spare")
    board.acting_as("bee-1").report("Old finding", source=spare)
    board.open_free_pick()
    actors.queens_script = [tool("assign", task=spare, bee="bee-1"), "Refused."]
    assert swarm_of(hive, repo, SMALL).run("Something else.").success
    assert [title for title, _ in actors.bees_turns] == ["new"]
    assert "is outside" in server.requests[1].results[0]
    assert not any("Old finding" in brief for brief in actors.queens_turns)


def test_a_queen_who_keeps_assigning_a_hopeless_task_is_not_asked_for_ever(repo, server, hive):
    actors, task = Actors(server), hive.board.add("load")
    actors.steps["load"] = ["I cannot."]
    actors.queen = lambda request: "Done." if request.results else tool("assign", task=task, bee="bee-1")
    result = swarm_of(hive, repo, SMALL).run(budget=0.05)
    assert (result.status, len(actors.bees_turns), hive.board.get(task).status) == ("done", 3, "blocked")
    assert len(server.requests) == 3 + 2 * 5


def test_an_imported_epic_in_progress_with_a_parent_task_and_an_absent_bee_is_finished(repo, server, hive):
    actors, board = Actors(server), hive.board
    epic = board.add("Epic", type="epic", status="in_progress")
    parent = board.add("parent", parent=epic)
    child = board.add("child", parent=parent, status="in_progress", assignee="bee-5")
    actors.queens_script = [tool("assign", task=child, bee="bee-1"), "Moved."]
    result = swarm_of(hive, repo, SMALL).run(epic=epic)
    assert result.success, result.error
    assert f"bee-5 is not at work, and holds {child}" in actors.queens_turns[0]
    assert [title for title, _ in actors.bees_turns] == ["child", "parent"]


def test_a_single_task_can_stand_for_the_epic(repo, server, hive):
    Actors(server)
    task, _ = hive.board.add("load"), hive.board.add("other")
    assert swarm_of(hive, repo, SMALL).run(epic=task).success
    assert sorted(merged(repo)) == ["load.txt", "notes.txt"]


def test_a_task_that_changes_hands_takes_its_work_along_at_once(repo, server, hive):
    actors, task = Actors(server), hive.board.add("load")

    def reassign(_):
        actors.steps["load"] = [tool("bash", command="echo whole >> load.txt"), SUBMIT]
        hive.board.assign(task, "bee-2")
        return Say("Never heard.", wait=100)

    actors.steps["load"] = [write("load.txt", "half\n"), reassign]
    hive.board.assign(task, "bee-1")
    assert swarm_of(hive, repo, SMALL).run().success
    assert merged(repo)["load.txt"] == "half\nwhole"
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["hive-swarm", "main"]


def test_work_that_nobody_can_approve_is_not_tried_again(repo, server, hive):
    actors, task = Actors(server), hive.board.add("load")
    actors.steps["load"] = [write(".gitignore", "data\n")]
    assert "--approval-mode auto does not cover this" in swarm_of(hive, repo, SMALL).run().error
    assert (len(actors.bees_turns), hive.board.get(task).status) == (1, "blocked")
