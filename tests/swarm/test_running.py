"""A swarm at work in a real repository, on a scripted model."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from hive_nb.errors import HiveError
from tests.support.scripted import Say, call, fail, tool, wait_until
from tests.swarm.acting import NAMES, SUBMIT, Actors, git, merged, repository, swarm_of, titled, write

EPIC = {"load": [], "clean": [], "plot": [], "join": ["load", "clean"], "report": ["join", "plot"]}
ONE_AGENT = """
import sys
from pathlib import Path
from hive_nb import Hive
from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.swarm.swarm import Swarm

plan = Plan(Path.cwd(), "test", tuple(map(AgentPlan, sys.argv[2:])))
sys.exit(Swarm(Hive(), plan, lease=4).run("Build the report.", only=sys.argv[1]).error)
"""


@pytest.fixture
def repo(project):
    return repository(project)


def test_a_queen_and_three_bees_finish_an_epic_though_one_bee_is_killed(repo, server, hive):
    actors, stuck, processes = Actors(server, EPIC), threading.Event(), {}

    def hang_once(request):
        if stuck.is_set():
            return tool("bash", command="cat half.txt > clean.txt && rm half.txt")
        stuck.set()
        return Say("Never heard.", wait=60)

    def begin(request):
        return tool("glob", pattern="*") if stuck.is_set() else write("half.txt", "begun\n")

    actors.steps["clean"] = [begin, hang_once, SUBMIT]
    actors.steps["join"] = [tool("bash", command="cat load.txt clean.txt > join.txt"), SUBMIT]
    try:
        for name in NAMES:
            processes[name] = subprocess.Popen([sys.executable, "-c", ONE_AGENT, name, *NAMES])
        assert stuck.wait(60)
        victim = titled(hive.board, "clean").assignee
        processes[victim].kill()
        assert {name: process.wait(90) for name, process in processes.items()} == dict.fromkeys(NAMES, 0) | {victim: -9}
    finally:
        for process in processes.values():
            process.kill()
    files = merged(repo)
    assert sorted(files) == sorted(f"{name}.txt" for name in ("notes", *EPIC))
    assert files["join.txt"] == "load\nbegun"
    assert {task.status for task in hive.board.tasks()} == {"closed"}
    assert titled(hive.board, "clean").assignee != victim
    assert git(repo, "branch", "--format=%(refname:short)").split() == ["hive-swarm", "main"]


def test_one_run_has_one_record_and_leaves_the_users_checkout_alone(repo, server, hive):
    Actors(server, EPIC)
    (repo / "notes.txt").write_text("staged\n")
    git(repo, "add", "notes.txt")
    (repo / "notes.txt").write_text("not staged\n")
    (repo / "load.txt").write_text("mine\n")
    hook = repo / ".git/hooks/post-checkout"
    hook.write_text(f"#!/bin/sh\ntouch {repo}/hooked\n")
    hook.chmod(0o755)
    before = git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD"), (repo / ".git/index").read_bytes()
    notes = []

    result = swarm_of(hive, repo).run("Build the report.", on_event=lambda event: notes.append(str(event)))

    assert result.success, result.error
    assert "5 of 5 tasks finished" in result.text
    assert "git merge hive-swarm" in result.text
    assert any("do not see your uncommitted changes" in note for note in notes)
    assert (repo / ".git/index").read_bytes() == before[2]
    assert (git(repo, "status", "--porcelain"), git(repo, "rev-parse", "HEAD")) == before[:2]
    assert [(repo / name).read_text() for name in ("notes.txt", "load.txt")] == ["not staged\n", "mine\n"]
    assert merged(repo)["notes.txt"] == "one"
    calls = hive.sql("select role, count(*) n, sum(cost) spent, count(distinct run_id) runs from calls group by all")
    assert sorted(calls.role) == ["bee", "queen"]
    assert (calls.n.sum(), calls.runs.max()) == (len(server.requests), 1)
    assert calls.spent.sum() == pytest.approx(result.cost.total)

    asked = len(server.requests)
    again = swarm_of(hive, repo).run("Build the report.")
    assert again.success
    assert len(server.requests) == asked


def test_a_swarm_killed_outright_resumes_with_its_unfinished_work(repo, server, hive):
    actors = Actors(server, {"load": []})
    actors.steps["load"] = [write("load.txt", "half\n"), Say("Never heard.", wait=60)]
    command = [sys.executable, "-m", "hive_nb", "swarm", "--json", "Build the report."]
    with subprocess.Popen(command) as first:
        try:
            wait_until(lambda: actors.bees_turns and server.last.results == ["Created load.txt: 1 line."], 60)
            assert "already at work" in swarm_of(hive, repo).run().error
        finally:
            os.kill(first.pid, signal.SIGKILL)
    actors.steps["load"] = [tool("bash", command="echo whole >> load.txt"), SUBMIT]
    resumed = subprocess.run(command, capture_output=True, text=True)
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout)["success"]
    assert merged(repo)["load.txt"] == "half\nwhole"
    assert len(hive.board.tasks()) == 2


def test_stop_ends_every_agent_and_the_next_run_goes_on(repo, server, hive):
    actors, stop = Actors(server, {"load": []}), threading.Event()
    actors.steps["load"] = [write("load.txt", "half\n"), lambda _: stop.set() or Say("Never heard.", wait=60)]
    result = swarm_of(hive, repo).run("Build the report.", abort_signal=stop)
    asked = len(server.requests)
    time.sleep(0.5)
    assert (result.status, len(server.requests)) == ("stopped", asked)
    assert (titled(hive.board, "load").status, titled(hive.board, "load").assignee) == ("open", "bee-1")

    actors.steps["load"] = [SUBMIT]
    assert swarm_of(hive, repo).run().success
    assert merged(repo)["load.txt"] == "half"


def test_one_cap_covers_the_queen_and_the_bees(repo, server, hive):
    actors = Actors(server, {"load": [], "clean": []})
    actors.steps = dict.fromkeys(actors.plan, [call(("glob", {"pattern": "*"}), usage=(1500, 30))] * 50)
    result = swarm_of(hive, repo).run("Build the report.", budget=0.03)
    assert result.status == "capped"
    assert 0.01 < result.cost.total <= 0.03
    assert "in_progress" not in {task.status for task in hive.board.tasks()}


def test_a_bee_has_neither_the_queens_powers_nor_the_users_files(repo, server, hive):
    actors = Actors(server, {"load": []})
    tries = [
        tool("verify", task="x", reason="Trust me."),
        tool("assign", task="x", bee="bee-1"),
        write(str(repo / "notes.txt"), "overwritten"),
        tool("bash", command=f"echo overwritten > {repo}/notes.txt"),
        tool("report", title="Slow", description="It takes a minute."),
    ]
    heard = []
    actors.steps["load"] = [*tries, lambda request: heard.extend(request.results) or SUBMIT]
    assert swarm_of(hive, repo).run("Build the report.").success
    assert ["no tool" in heard[0], "no tool" in heard[1], "outside the project" in heard[2]] == [True] * 3
    assert (repo / "notes.txt").read_text() == "one\n"
    found = titled(hive.board, "Slow")
    assert (found.status, found.dependencies) == ("open", [(titled(hive.board, "load").id, "relates-to")])
    assert sum("Discovery to triage" in brief for brief in actors.queens_turns) == 1


def test_the_queen_cannot_close_what_she_has_not_inspected(repo, server, hive):
    actors = Actors(server, {"load": []})
    actors.judge = lambda task, brief: [("verify", {"task": task, "reason": "It sounds right."})]
    result = swarm_of(hive, repo).run("Build the report.")
    assert "left this undecided: Verify" in result.error
    assert "not inspected" in server.last.results[-1]
    assert titled(hive.board, "load").is_submitted
    assert "load.txt" not in merged(repo)


def test_work_that_is_always_sent_back_is_blocked_after_three_attempts(repo, server, hive):
    actors = Actors(server, {"load": []})
    actors.judge = lambda task, brief: [("send_back", {"task": task, "reason": "Add a header."})]
    result = swarm_of(hive, repo).run("Build the report.")
    assert "is unfinished" in result.error
    assert ["Add a header." in brief for _, brief in actors.bees_turns] == [False, True, True]
    assert titled(hive.board, "load").status == "blocked"
    assert "load.txt" not in merged(repo)


def test_without_a_queen_bees_take_only_what_is_assigned_and_a_person_verifies(repo, server, hive):
    Actors(server)
    given, dropped, _ = hive.board.add("given"), hive.board.add("dropped"), hive.board.add("unassigned")
    hive.board.assign(given, "bee-1")
    hive.board.assign(dropped, "bee-2")
    bees = swarm_of(hive, repo, NAMES[1:])
    assert bees.run().success
    assert [task.stage for task in hive.board.tasks()] == ["submitted", "submitted", "ready"]

    hive.board.verify(given, "Read it.")
    hive.board.send_back(dropped, "Not wanted after all.")
    hive.board.verify(dropped)
    hive.board.open_free_pick()
    assert bees.run().success
    assert sorted(merged(repo)) == ["given.txt", "notes.txt"]
    assert titled(hive.board, "unassigned").is_submitted


def test_a_bee_whose_task_is_taken_away_is_stopped(repo, server, hive):
    actors, task = Actors(server), hive.board.add("load")
    actors.steps["load"] = [lambda _: hive.board.send_back(task, "Wait.") or Say("Never heard.", wait=100)]
    hive.board.assign(task, "bee-1")
    assert swarm_of(hive, repo, NAMES[1:], lease=2).run().success
    assert hive.sql("select error from agents where role = 'bee'").error.tolist() == ["Its task was taken from it."]


def test_a_model_that_cannot_be_used_ends_the_swarm_at_once(repo, server, hive):
    server.otherwise = fail(401, "bad key")
    result = swarm_of(hive, repo).run("Build the report.")
    assert "queen cannot work" in result.error
    assert len(server.requests) == 1


def test_a_swarm_says_what_it_lacks_before_it_adds_or_spends_anything(project, server, hive):
    with pytest.raises(HiveError, match="no git repository"):
        swarm_of(hive, project).run("Build it.")
    git(project, "init", "--quiet")
    with pytest.raises(HiveError, match="no commit"):
        swarm_of(hive, project).run("Build it.")
    repository(project)
    hive.approve = "never"
    with pytest.raises(HiveError, match="approve setting is never"):
        swarm_of(hive, project).run("Build it.")
    assert (hive.board.tasks(), server.requests) == ([], [])
