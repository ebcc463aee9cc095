"""`hive-nb serve` and `hive-nb mcp`."""

from __future__ import annotations

import argparse
from importlib.util import find_spec
from typing import Any

from hive_nb.configuration import assign
from hive_nb.errors import HiveError
from hive_nb.hive import Hive
from hive_nb.views.flags import FLAGS

_SETTINGS = ("--model", "--worker-model", "--budget", "--approve")


def add_options(serving: argparse.ArgumentParser, mcp_serving: argparse.ArgumentParser) -> None:
    mcp_serving.add_argument("--http", action="store_true", help="Use streamable HTTP, at /mcp, in place of stdio.")
    for parser, port in ((serving, 4450), (mcp_serving, 4451)):
        parser.add_argument("--port", type=int, help=f"Default: {port}. 0 takes any free one.")
        parser.add_argument("--host", help="The address to listen on. Default: 127.0.0.1.")
        parser.add_argument(
            "--allow-host", action="append", default=[], metavar="NAME", help="Another name that clients may use."
        )
        for flag in FLAGS:
            if flag.name in _SETTINGS:
                parser.add_argument(flag.name, metavar=flag.value, type=flag.convert, help=flag.help)


def serve(hive: Hive, host: str | None, port: int | None, allow_host: list[str], **settings: Any) -> int:
    """Serve this project over HTTP and WebSocket, and run its channels and schedules."""
    _prepare(hive, settings, "starlette", "uvicorn", "websockets", "python_multipart")
    from hive_nb.server import app

    app.serve(hive, host, port, allow_host, keep_model=bool(settings["model"]))
    return 0


def mcp(hive: Hive, http: bool, host: str | None, port: int | None, allow_host: list[str], **settings: Any) -> int:
    """Offer this project's memory, sessions, agents and tools to an MCP client."""
    _prepare(hive, settings, "mcp")
    from hive_nb.server.mcp import transports

    if http or host or port is not None:
        transports.serve_http(hive, host, port, allow_host)
    else:
        transports.serve_stdio(hive)
    return 0


def _prepare(hive: Hive, settings: dict[str, Any], *packages: str) -> None:
    if not all(map(find_spec, packages)):
        raise HiveError("This command needs the extra `server`: pip install 'hive-nb[server]'")
    for name, value in settings.items():
        if value is not None:
            assign(hive, name, value)
