"""What Hive remembers between runs. docs/memory.md is the manual."""
