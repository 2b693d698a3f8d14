"""Colours shared by all figures, distinguishable under the common forms of colour blindness."""

TALL = "#39424e"
LOW = "#9a6a3a"
SLOW = "#8d79b8"
CLIFF = "#101010"
FLOOR = "#eef0f2"
CLEANED = "#cfe6f5"
MISSED = "#f2a33c"
PATH = "#16609f"
BUMP = "#d1263b"
DOCK = "#13865a"
NOT_REACHED = "#d1263b"
SHUT_OFF = "#8d79b8"
COVERED = "#9aa3ad"

# Colour ramps, from the minimum value to the maximum.
TIME_RAMP = ("#f3f9d8", "#8fd3b6", "#2f9bc1", "#1f3a8a")
DEVIATION_RAMP = ("#f7f4f9", "#d4a5d0", "#d6398f", "#5c0a3c")
FREQUENCY_RAMP = (FLOOR, "#f2a33c", "#a33b1e", "#2b1510")
DIRT_RAMP = ("#faf7ee", "#e3c27a", "#a9691f", "#4a2a0c")
ASSUMED, UNMAPPED, UNREACHABLE = "#b07aa1", "#17becf", "#e4e4e0"
