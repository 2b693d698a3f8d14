"""Persistent storage of what is learned about each room."""
