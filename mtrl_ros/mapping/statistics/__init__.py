"""The learning policy: what a session adds to the per-cell statistics of a room, and how."""
