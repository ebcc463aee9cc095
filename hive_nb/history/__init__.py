"""What happened earlier, and what it cost: `hive.sessions` and `hive.costs`."""
