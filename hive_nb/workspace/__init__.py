"""The user's variables and files: describe them, run code on a copy, bring results back, undo."""
