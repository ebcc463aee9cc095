"""`read_file`, `write_file`, `edit_file` and `send_file`."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

from hive_nb.engine.tools import Tool, ToolError, ToolResult, parameters

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.agent import Agent
    from hive_nb.tools.file_desk import FileDesk
    from hive_nb.workspace.undo import RunChanges

_TEXT = {"type": "string"}
_FROM_ONE = {"type": "integer", "minimum": 1}


def file_tools(configuration: Configuration, changes: RunChanges) -> list[Tool]:
    @cache
    def desk() -> FileDesk:
        from hive_nb.tools.file_desk import FileDesk

        return FileDesk(configuration, changes)

    def tool(name: str, description: str, schema: dict[str, Any], **details: Any) -> Tool:
        async def handler(agent: Agent, path: str, **arguments: Any) -> ToolResult | str:
            try:
                result: ToolResult | str = await getattr(desk(), name)(agent, path, **arguments)
            except OSError as error:
                raise ToolError(f"Cannot use {path}: {error.strerror}.") from None
            return result

        return Tool(name, description, schema, handler, **details)

    return [
        tool(
            "read_file",
            "Read a project file: numbered text, a notebook, an image, or a preview of a table (CSV, "
            "Parquet, Excel, JSONL). offset and limit count lines, and give CSV and JSONL as text.",
            parameters({"path": _TEXT}, {"offset": _FROM_ONE, "limit": _FROM_ONE, "encoding": _TEXT}),
            read_only=True,
            repeatable=True,
        ),
        tool(
            "write_file",
            "Create a text file, or replace all of one. Never an existing notebook.",
            parameters({"path": _TEXT, "content": _TEXT}),
        ),
        tool(
            "edit_file",
            "Replace old_text, which must occur exactly once unless replace_all, in a text file.",
            parameters({"path": _TEXT, "old_text": _TEXT, "new_text": _TEXT}, {"replace_all": {"type": "boolean"}}),
        ),
        tool(
            "send_file",
            "Show or link a project file to the user.",
            parameters({"path": _TEXT}, {"description": _TEXT}),
            repeatable=True,
        ),
    ]
