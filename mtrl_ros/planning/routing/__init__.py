"""Routes to a goal, from learned value functions."""
