"""Other people's MCP servers as addons. See docs/mcp.md."""
