"""The agent for one turn of a Queen or a bee: Hive's own, with tools that see only its worktree, or a coding CLI."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hive_nb.coding_clis.roles import cli_role
from hive_nb.engine.agent import Agent
from hive_nb.engine.model import ModelUnusable
from hive_nb.engine.roles import ADDED_TOOLS, Role
from hive_nb.swarm import procedures
from hive_nb.tools.files import file_tools
from hive_nb.tools.functions import function_tool
from hive_nb.tools.search import search_tools
from hive_nb.tools.shell import shell_tools
from hive_nb.workspace.undo import RunChanges

if TYPE_CHECKING:
    from hive_nb.coding_clis.launch import CliLaunch
    from hive_nb.configuration import Configuration
    from hive_nb.swarm.duties import Duties
    from hive_nb.swarm.plan import AgentPlan

MOST_TURNS = 60
_QUEENS_TOOLS = ("read_file", "glob", "grep", "bash", "env", "web_search", "web_fetch", ADDED_TOOLS)
_TOOLS = {"queen": _QUEENS_TOOLS, "bee": (*_QUEENS_TOOLS, "write_file", "edit_file")}
_SETTING = "You have no `python` tool and none of the user's variables. Run code with `bash`, where git does not work."


def hive_agent(lead: Agent, id: str, plan: AgentPlan, member: Duties, at_home: Configuration, brief: str) -> Agent:
    changes = RunChanges(lead.run.id)  # Not the run's: git holds a worktree's history, and undo leaves it alone.
    at_hand = [*file_tools(at_home, changes), *search_tools(at_home), *shell_tools(at_home, changes)]
    duties = [function_tool(duty, read_only=True, self_timed=True) for duty in member.tools(conducted=True)]
    prompt = f"{procedures.rules(member.colony.root, plan.role)}\n\n{_SETTING}"
    role = Role(plan.role, "", prompt, _TOOLS[plan.role], read_only=False, max_turns=MOST_TURNS)
    tools = lead.run.tools | {tool.name: tool for tool in (*at_hand, *duties)}
    agent = Agent(lead.run, id, role, brief, lead, plan.model, tools)
    if agent.model_name.startswith("local:"):
        raise ModelUnusable("The embedded model cannot run a swarm. Set a provider's key, or choose a CLI with --cli.")
    return agent


def cli_agent(lead: Agent, id: str, plan: AgentPlan, launch: CliLaunch, brief: str) -> Agent:
    return Agent(lead.run, id, cli_role(plan.role, launch), brief, lead)
