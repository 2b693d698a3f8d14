"""Localisation: scan timing, de-skewing, scan matching and relocalisation."""
