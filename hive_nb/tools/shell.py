"""`bash` and `env`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hive_nb.engine.tools import Tool, ToolResult, parameters

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent
    from hive_nb.workspace.undo import RunChanges


def shell_tools(configuration: Configuration, changes: RunChanges) -> list[Tool]:
    async def bash(agent: Agent, command: str, timeout: float = 120, dot_files: bool = False) -> ToolResult:
        from hive_nb.tools.commands import run_command

        return await run_command(agent, configuration, changes, command, timeout, dot_files)

    async def env(agent: Agent, query: str = "") -> str:
        from anyio.to_thread import run_sync

        from hive_nb.tools.installed import describe

        return await run_sync(describe, query, abandon_on_cancel=True)

    return [
        Tool(
            "bash",
            "Run a command in a new shell: no network or stdin, and nothing outlives it. timeout: seconds "
            "(120). Changing dot-files, as git commit does, needs dot_files, which asks the user.",
            parameters(
                {"command": {"type": "string"}},
                {
                    "timeout": {"type": "number", "minimum": 0.1, "maximum": 600},
                    "dot_files": {"type": "boolean"},
                },
            ),
            bash,
            self_timed=True,
        ),
        Tool(
            "env",
            "Show the platform, and which programs and Python packages are installed. query: names, spaced.",
            parameters({}, {"query": {"type": "string"}}),
            env,
            read_only=True,
            repeatable=True,
        ),
    ]
