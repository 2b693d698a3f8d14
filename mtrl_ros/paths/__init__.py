"""Standalone coverage paths for other controllers to follow; see `planning.plan_coverage`."""
