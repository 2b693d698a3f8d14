"""Construction and optimisation of one region's coverage path.

A *stroke* is a part of a path that cleans: a straight lane, or a piece of an obstacle's contour.
A *link* is the transit between two strokes, and a *tour* is the ordered strokes with their links.
"""
