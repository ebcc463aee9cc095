"""Front ends for other programs: HTTP, WebSocket and MCP."""
