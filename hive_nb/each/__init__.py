"""`--each` and `hive.map`: one worker for each item, under one budget."""
