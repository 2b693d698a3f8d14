"""Coverage planning: tracking the remaining floor, ordering regions and building their paths."""
