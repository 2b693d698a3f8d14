"""Builds today's priors from the memory: what to assume, and what to revalidate or explore."""
