"""What agents can call: one module a tool family."""
