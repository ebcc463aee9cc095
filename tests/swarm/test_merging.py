"""Conflicts, workspaces, and the user's own commits."""

import asyncio
import shutil
from urllib.parse import unquote

import mcp
from hypothesis import given, settings
from hypothesis import strategies as st

from hive_nb.swarm.branches import work_ref
from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.swarm.swarm import Swarm
from tests.support.scripted import tool
from tests.swarm.acting import SUBMIT, Actors, git, merged, repository, swarm_of, titled, write
from tests.swarm.at_the_prompt import KEY


def test_a_conflict_becomes_a_task_and_no_marker_is_ever_merged(project, server, hive):
    repository(project)
    actors, heard = Actors(server, {"left": [], "right": []}), []
    actors.steps = {side: [write("notes.txt", f"{side}\n"), SUBMIT] for side in actors.plan}
    actors.steps["Resolve"] = [
        SUBMIT,
        tool("bash", command="grep -E '^(left|right)$' notes.txt | sort > both; mv both notes.txt"),
        lambda request: heard.extend(request.results) or SUBMIT,
    ]
    result = swarm_of(hive, project).run("Edit the notes.")
    assert result.success, result.error
    assert "conflict markers in notes.txt" in heard[0]
    assert "Resolve the merge conflict in: notes.txt" in actors.bees_turns[-1][1]
    assert merged(project) == {"notes.txt": "left\nright"}
    assert len(hive.board.tasks(label="conflict")) == 1
    assert {task.status for task in hive.board.tasks()} == {"closed"}


def test_a_task_in_a_workspace_changes_each_sibling_repository(project, server, hive):
    api, web = repository(project / "api"), repository(project / "web site")
    actors, heard = Actors(server, {"both": []}), []
    actors.steps["both"] = [
        tool("bash", command="echo a > api/a.txt; echo w > 'web site/é.txt'; echo s > stray.txt"),
        SUBMIT,
        lambda request: heard.extend(request.results) or tool("bash", command="rm stray.txt"),
        SUBMIT,
    ]
    result = swarm_of(hive, project).run("Change both.")
    assert "`git merge hive-swarm` in api, web site" in result.text
    assert "stray.txt would be lost" in heard[-1]
    assert (merged(api)["a.txt"], merged(web)["é.txt"]) == ("a", "w")
    assert any("b/web site/é.txt" in text for request in server.requests for text in request.results)
    assert git(api, "status", "--porcelain") == git(web, "status", "--porcelain") == ""


def test_the_next_swarm_starts_from_the_users_newer_commits(project, server, hive):
    repository(project)
    actors = Actors(server, {"first": []})
    assert swarm_of(hive, project).run("One.").success
    git(project, "merge", "--quiet", "hive-swarm")
    (project / "notes.txt").write_text("two\n")
    git(project, "commit", "--quiet", "-am", "Mine")
    shutil.rmtree(swarm_of(hive, project).folder_of("bee-1"))
    actors.plan = {"second": []}
    assert swarm_of(hive, project).run("Two.").success
    assert merged(project) == {"first.txt": "first", "notes.txt": "two", "second.txt": "second"}


def test_the_swarms_branch_is_not_moved_under_a_user_who_has_it_checked_out(project, server, hive):
    repository(project)
    git(project, "switch", "--quiet", "--create", "hive-swarm")
    Actors(server, {"load": []})
    result = swarm_of(hive, project).run("Build it.")
    assert not result.success
    assert "Cannot move the branch hive-swarm" in server.last.results[-1]
    assert git(project, "status", "--porcelain") == ""
    assert titled(hive.board, "load").is_submitted

    git(project, "switch", "--quiet", "main")
    assert swarm_of(hive, project).run("Build it.").success
    assert "load.txt" in merged(project)


def test_agents_in_terminals_meet_through_their_tool_servers(project, hive):
    repository(project)
    swarm = Swarm(hive, Plan(project, "test", (AgentPlan("queen", "claude"), AgentPlan("bee-1", "claude"))))

    def client_of(agent):
        swarm.prepare(agent.name)
        program, *arguments = swarm.launch_of(agent).mcp_servers["hive"]
        return mcp.Client(mcp.StdioServerParameters(command=program, args=arguments, env={"A_API_KEY": KEY}))

    async def said(client, name, **arguments):
        return (await client.call_tool(name, arguments)).content[0].text

    async def work():
        async with client_of(swarm.plan.queen) as queen, client_of(swarm.plan.bees[0]) as bee:
            assert not {"verify", "assign"} & {tool.name for tool in (await bee.list_tools()).tools}
            waiting = asyncio.create_task(said(bee, "next_task"))
            task = await said(queen, "add_task", title="Write it")
            assert "idle bee (bee-1)" in await said(queen, "wait")
            assert "There is no bee-7" in await said(queen, "assign", task=task, bee="bee-7")
            await said(queen, "assign", task=task, bee="bee-1")
            assert "Write it" in await waiting
            (swarm.folder_of("bee-1") / "it.txt").write_text("written\n")
            await said(bee, "submit", evidence=f"Done with {KEY}.")
            assert f"Verify {task}" in await said(queen, "wait")
            assert "+written" in await said(queen, "inspect", task=task)
            await said(queen, "verify", task=task, reason="Read it.")

    asyncio.run(work())
    assert merged(project)["it.txt"] == "written"
    assert "Done with [secret]." in git(project, "log", "hive-swarm")


@settings(max_examples=60)
@given(st.text(min_size=1) | st.text("a1.@{/-%lock", min_size=1))
def test_any_imported_id_has_a_branch_of_its_own(task_id):
    assert git(".", "check-ref-format", "--normalize", work_ref(task_id)) == work_ref(task_id)
    assert unquote(work_ref(task_id).removeprefix("refs/heads/hive-task/")) == task_id


def test_a_hollow_git_folder_in_a_shared_folder_makes_no_project(project, hive):
    (project.parent / ".git").mkdir()
    assert hive.configuration().project == project.parent
    project.parent.chmod(0o1777)
    assert hive.configuration().project == project
