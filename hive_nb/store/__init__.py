"""Runs, messages and costs as DuckDB tables, written through a journal."""
