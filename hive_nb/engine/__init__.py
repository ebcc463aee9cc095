"""The agent loop and its rules. It imports no IPython, HTTP, DuckDB or pandas, and draws nothing."""
