"""An MCP server with one tool. It is written out, since importing `mcp` would take a second for each start."""

import json
import sys

TOOL = {"name": "shout", "description": "Capitals.", "inputSchema": {"type": "object"}}

for line in sys.stdin:
    match request := json.loads(line):
        case {"method": "initialize", "params": {"protocolVersion": version}}:
            about = {"name": "shout", "version": "1"}
            reply = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about}}
        case {"method": "tools/list"}:
            reply = {"result": {"tools": [TOOL]}}
        case {"method": "tools/call", "params": {"arguments": {"text": text}}}:
            reply = {"result": {"content": [{"type": "text", "text": text.upper()}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "No such method."}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
