"""What is known about each coding CLI."""

from __future__ import annotations

from typing import NamedTuple

MOST_TURNS = 500


class Kind(NamedTuple):
    title: str
    program: str
    driver: str
    """The module of this package that speaks its protocol."""
    provider: str
    """Whose prices apply to its tokens."""
    variables: tuple[str, ...]
    """How the names of its own environment variables begin."""
    install: str
    log_in: str


KINDS = {
    "claude": Kind(
        "Claude Code",
        "claude",
        "claude",
        "anthropic",
        ("ANTHROPIC_", "CLAUDE_"),
        "npm install -g @anthropic-ai/claude-code",
        "Run `claude auth login`, or set ANTHROPIC_API_KEY.",
    ),
    "codex": Kind(
        "Codex",
        "codex",
        "codex",
        "openai",
        ("OPENAI_", "CODEX_"),
        "npm install -g @openai/codex",
        "Run `codex login`, or set OPENAI_API_KEY.",
    ),
    "cursor": Kind(
        "Cursor",
        "cursor-agent",
        "acp_agent",
        "",
        ("CURSOR_",),
        "the installer at cursor.com/cli",
        "Run `cursor-agent login`, or set CURSOR_API_KEY.",
    ),
}
