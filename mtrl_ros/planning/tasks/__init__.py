"""The tasks that a `PathExecutor` runs: covering the floor, and navigating to a pose."""
