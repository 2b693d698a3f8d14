"""The mtrl command."""
