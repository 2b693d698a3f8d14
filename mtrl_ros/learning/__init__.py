"""Value statistics, prioritized sweeping and lookahead, on plain arrays."""
