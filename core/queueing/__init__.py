"""A trigger becomes a run: it is previewed, checked and merged, and then waits for `core.execution`."""
