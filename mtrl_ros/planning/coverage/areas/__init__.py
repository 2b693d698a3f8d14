"""Coverage planning for jobs that clean one area at a time."""
