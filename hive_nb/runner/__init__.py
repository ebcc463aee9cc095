"""Starts a run from the parts that `Hive` holds, and carries its events back to the caller."""
