"""Shared code: geometry, rasters, robot dimensions, settings, file I/O and errors."""
