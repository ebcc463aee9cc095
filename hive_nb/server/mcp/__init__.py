"""`hive-nb mcp`: a Hive as an MCP server."""
