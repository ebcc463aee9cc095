"""The built-in tools of one run."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hive_nb.tools.cells import CellLog, cells_tool
from hive_nb.tools.files import file_tools
from hive_nb.tools.people import ASK_USER, Channels, message_tool, reaching_channels
from hive_nb.tools.python import python_tool
from hive_nb.tools.search import search_tools
from hive_nb.tools.shell import shell_tools
from hive_nb.tools.web import web_tools

if TYPE_CHECKING:
    from hive_nb.configuration import Configuration
    from hive_nb.engine.tools import Tool
    from hive_nb.workspace.undo import RunChanges
    from hive_nb.workspace.workspace import Draft


def built_in_tools(
    configuration: Configuration, draft: Draft, changes: RunChanges, cells: CellLog | None, channels: Channels
) -> dict[str, Tool]:
    tools = [
        python_tool(draft),
        *([cells_tool(cells)] if cells else []),
        *file_tools(configuration, changes),
        *search_tools(configuration),
        *shell_tools(configuration, changes),
        *web_tools(configuration),
        ASK_USER,
        message_tool(channels),
    ]
    by_name = {tool.name: tool for tool in tools}
    return by_name | {"send_file": reaching_channels(by_name["send_file"], configuration, channels)}
