"""A mobile robot that learns a room over repeated sessions."""
