"""What bees leave in their worktrees, in repositories as people have them. The tools are called with no model."""

import os
import sys
from functools import partial

import anyio
import pytest

from hive_nb.errors import HiveError
from hive_nb.swarm.colony import Colony
from hive_nb.swarm.duties import BeeDuties, QueenDuties
from tests.swarm.acting import git, merged, repository


class Team:
    def __init__(self, hive, root):
        self.board, self.colony = hive.board, Colony(hive.board, root, root.parent / "swarm", ("bee-1",))
        self.colony.folder.mkdir(exist_ok=True)
        self.warnings = self.colony.branches.catch_up()
        self.bee, self.queen = BeeDuties(self.colony, "bee-1"), QueenDuties(self.colony)
        self.folder = self.bee.worktree.folder
        for name in ("bee-1", "queen"):
            self.colony.move_in(name)

    def begin(self, task):
        self.board.assign(task, "bee-1")
        return anyio.run(self.bee.next_task)

    def submit(self):
        anyio.run(self.bee.submit, "Done.")

    def do(self, task, name, content):
        brief = self.begin(task)
        (self.folder / name).write_bytes(content)
        self.submit()
        return brief

    def verify(self, task):
        anyio.run(self.queen.inspect, task)
        return anyio.run(self.queen.verify, task, "Seen.")


@pytest.fixture
def team(project, hive):
    repository(project)
    return partial(Team, hive, project)


def test_nothing_that_git_would_leave_out_is_lost_in_silence(project, hive, team):
    git(project, "update-index", "--add", "--cacheinfo", f"160000,{git(project, 'rev-parse', 'HEAD')},library")
    git(project, "commit", "--quiet", "-m", "Add a submodule")
    team, task = team(), hive.board.add("load")
    team.begin(task)
    repository(team.folder / "committed")
    git(team.folder, "init", "--quiet", "new")
    (team.folder / "new/a.txt").write_text("a")
    for name, size, complaint in (("big.csv", 101_000_000, "over 100 MB"), ("library/x.py", 1, "is a submodule")):
        (team.folder / name).touch()
        os.truncate(team.folder / name, size)
        with pytest.raises(HiveError, match=complaint):
            team.submit()
        (team.folder / name).unlink()
    team.submit()
    team.verify(task)
    files = git(project, "ls-tree", "-r", "--name-only", "hive-swarm").split()
    assert files == ["committed/notes.txt", "library", "new/a.txt", "notes.txt"]


def test_a_linked_detached_sparse_checkout_with_strict_line_ends_and_a_filter(project, hive, tmp_path):
    repository(project)
    linked = tmp_path / "linked"
    git(project, "worktree", "add", "--quiet", "--detach", linked)
    git(linked, "sparse-checkout", "set", "src")
    for name, value in (("core.autocrlf", "true"), ("core.safecrlf", "true")):
        git(project, "config", name, value)
    git(project, "config", "filter.tidy.clean", f"{sys.executable} -S -m quopri")
    (project / ".git/info/attributes").write_text("*.py filter=tidy\n")
    team, task = Team(hive, linked), hive.board.add("load")
    team.begin(task)
    (team.folder / "quopri.py").write_text("print('run')")
    (team.folder / "link").symlink_to("notes.txt")
    (team.folder / "docs").mkdir()
    (team.folder / "docs/a.txt").write_text("a\n")
    team.submit()
    team.verify(task)
    assert merged(project) == {"docs/a.txt": "a", "link": "notes.txt", "notes.txt": "one", "quopri.py": "print('run')"}


def test_a_binary_conflict_that_conflicts_again_closes_only_what_was_merged(project, hive, team):
    team = team()
    first, second, third = (hive.board.add(title) for title in ("first", "second", "third"))
    team.do(first, "plot.png", b"\0first")
    team.do(second, "plot.png", b"\0second")
    team.verify(first)
    team.verify(second)
    [resolution] = hive.board.get(second).after
    assert "holds one side only" in team.do(resolution, "plot.png", b"\0both")
    team.do(third, "plot.png", b"\0third")
    team.verify(third)
    team.verify(resolution)
    [again] = hive.board.get(resolution).after
    team.do(again, "plot.png", b"\0all")

    hive.board.undepend(second, resolution)
    team.do(second, "more.txt", b"more")
    assert team.verify(again).startswith(f"Closed {again} and {resolution}.")
    assert hive.board.get(second).is_submitted
    team.verify(second)
    assert hive.board.get(second).after


def test_a_branch_that_the_user_has_checked_out_stays_still_and_another_base_is_named(project, hive, team):
    git(project, "commit", "--quiet", "--allow-empty", "-m", "Only on main")
    first, task = team(), hive.board.add("load")
    first.do(task, "load.txt", b"load")
    git(project, "switch", "--quiet", f"hive-task/{task}")
    with pytest.raises(HiveError, match="Cannot move the branch hive-task"):
        first.begin(task)
    git(project, "switch", "--quiet", "--create", "release", "main~")
    assert "holds commits of yours" in team().warnings[0]


def test_a_repository_added_to_a_workspace_costs_no_unfinished_work(project, hive):
    api, _ = repository(project / "api"), repository(project / "web")
    team, task = Team(hive, project), hive.board.add("load")
    team.begin(task)
    (team.folder / "api/half.txt").write_text("half")
    repository(project / "docs")
    Team(hive, project)
    assert git(api, "show", f"hive-task/{task}:half.txt") == "half"
