"""Skills: instructions that an agent loads when it needs them. See docs/skills.md."""
