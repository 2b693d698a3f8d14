"""Recovery behaviours, for when the planner finds no path."""
