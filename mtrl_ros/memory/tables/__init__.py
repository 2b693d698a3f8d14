"""Typed access to the rows of one room. Use each class within one transaction."""
