"""An MCP server that behaves well or badly on request. With a port, it serves streamable HTTP on loopback."""

import json
import os
import signal
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image

server = MCPServer("sample")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool()
def about() -> str:
    return json.dumps({"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ)})


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name][::-1]


@server.tool()
def picture() -> list:
    return [Image(data=b"\x89PNG\r\n\x1a\nbytes", format="png"), Image(data=b"not an image", format="png")]


@server.tool(name="files/read.all " + "x" * 80)
def oddly_named() -> str:
    return "odd"


@server.tool()
def fail() -> str:
    raise ValueError("no such thing")


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
async def freeze() -> str:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Path("frozen").write_text(str(os.getpid()))
    time.sleep(100)
    return "thawed"


if __name__ == "__main__":
    for number in range(int(os.environ.get("EXTRA_TOOLS", "0"))):
        server.add_tool(add, name=f"extra{number}")
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        print("a stray line", flush=True)
        server.run()
