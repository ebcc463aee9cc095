"""A swarm of the real Claude Code and Codex, on a scripted model."""

from hive_nb import Hive
from hive_nb.swarm.plan import AgentPlan, Plan
from hive_nb.swarm.swarm import Swarm
from tests.support.clis import mcp, offline, processes_in, write
from tests.support.scripted import Say, call
from tests.swarm.acting import Actors, merged, repository


@offline
def test_claude_code_and_codex_each_finish_a_task_though_one_is_killed(clis, project):
    repository(project)
    agents = AgentPlan("queen", "claude"), AgentPlan("bee-1", "claude"), AgentPlan("bee-2", "codex")
    actors, killed = Actors(clis, {"load": [], "plot": []}), []

    def act(request):
        if "Bees: bee-1" in request.prompt:
            reply = actors.queen(request)
            if isinstance(reply, str):
                return reply
            return call(*(mcp("claude", "hive", name, **arguments) for name, arguments in reply.calls))
        bee = agents[1] if "(bee-1)" in request.prompt else agents[2]
        if not request.results and not (killed and bee.cli == "codex"):
            return call(write(bee.cli, swarm.folder_of(bee.name) / f"{bee.cli}.txt", "written"))
        if bee.cli == "codex" and not killed:
            killed.extend(each for each in processes_in(swarm.folder_of(bee.name)) if "codex" in each.info["name"])
            for process in killed:
                process.kill()
            return Say("Never heard.")
        if any("Submitted" in result for result in request.results):
            return "Done."
        return call(mcp(bee.cli, "hive", "submit", evidence="It is written."))

    clis.otherwise = act
    with Hive() as hive:
        swarm = Swarm(hive, Plan(project, "test", agents))
        result = swarm.run("Build the report.")
        turns = hive.sql("select name, status from agents where role = 'bee'")
    assert result.success, result.error
    assert killed
    assert merged(project) == {"claude.txt": "written", "codex.txt": "written", "notes.txt": "one"}
    assert sorted(turns.status) == ["done", "done", "failed"]
    assert not [process for agent in agents for process in processes_in(swarm.folder_of(agent.name))]
