"""The task board: beads' tasks and rule of readiness, with claims that are safe across processes."""
