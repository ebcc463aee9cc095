"""Claude Code, Codex and Cursor as agents of a Hive run."""
