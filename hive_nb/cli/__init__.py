"""The `hive-nb` command."""
