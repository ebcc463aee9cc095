"""`glob` and `grep`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from hive_nb.engine.tools import Tool, parameters

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent

_TEXT, _FLAG = {"type": "string"}, {"type": "boolean"}
_SHARED = {
    "path": _TEXT,
    "include_ignored": _FLAG,
    "limit": {"type": "integer", "minimum": 1, "maximum": 1000},
}


def search_tools(configuration: Configuration) -> list[Tool]:
    def tool(name: str, description: str, options: dict[str, Any]) -> Tool:
        async def handler(agent: Agent, **arguments: Any) -> str:
            from hive_nb.tools import finding
            from hive_nb.tools.subtasks import run_subtask
            from hive_nb.workspace.files import ProjectFiles

            advice = "Use a simpler pattern or a narrower path."
            files = ProjectFiles(configuration)
            if name == "glob":
                return await run_subtask(advice, finding.glob, files, **arguments)
            return await run_subtask(advice, finding.grep, files, agent.run.redact, **arguments)

        schema = parameters({"pattern": _TEXT}, options)
        return Tool(name, description, schema, handler, read_only=True, self_timed=True, repeatable=True)

    return [
        tool(
            "glob",
            "List project files that match a pattern such as **/*.{csv,py}, less git-ignored.",
            _SHARED,
        ),
        tool(
            "grep",
            "Find lines that match a Python regex in project files, less git-ignored. glob filters files.",
            {"glob": _TEXT, "ignore_case": _FLAG} | _SHARED,
        ),
    ]
