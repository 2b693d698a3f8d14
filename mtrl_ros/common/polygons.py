"""Detection of self-intersecting polygons, whose interior is not the one that was intended."""

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError

# Rounding the corners to 1 mm can twist a narrow slit. Such a twist stays within these limits.
_AREA_TOLERANCE_M2, _AREA_TOLERANCE_FRACTION, _CORNER_TOLERANCE_M = 0.01, 0.01, 0.01


def is_self_intersecting(corners: Floats) -> bool:
    """Return whether the ring through `corners` (n, 2), in metres, crosses or retraces itself.

    A ring that only touches itself, such as one that reaches a hole through a slit of zero width,
    has an unambiguous interior and does not count.
    """
    polygon = shapely.Polygon(corners)
    if polygon.is_valid:
        return False
    interior = shapely.make_valid(polygon).buffer(0)
    if interior.is_empty:
        return bool(polygon.convex_hull.area > _AREA_TOLERANCE_M2)
    # `polygon.area` weights each region by its winding number, so the two areas differ if any
    # region is enclosed twice or in the opposite direction.
    tolerance_m2 = min(_AREA_TOLERANCE_M2, _AREA_TOLERANCE_FRACTION * interior.area)
    return bool(
        abs(polygon.area - interior.area) > tolerance_m2
        or not shapely.dwithin(interior, shapely.points(corners), _CORNER_TOLERANCE_M).all()
    )


def check_polygon(corners: Floats, subject: str) -> None:
    """Raise MtrlError, naming two intersecting edges, if the ring is self-intersecting.

    Args:
        corners: The ring's corners (n, 2), in metres.
        subject: What the message calls the polygon, such as "the zone".
    """
    if is_self_intersecting(corners):
        first, second = (
            "({:g}, {:g}) to ({:g}, {:g})".format(*edge.ravel())
            for edge in _find_intersecting_edges(corners)
        )
        raise MtrlError(
            f"{subject} crosses itself: the edge from {first} intersects the edge from {second}; "
            "list the corners in order along the boundary"
        )


def compute_convex_hull(corners: Floats) -> Floats:
    """Return the corners (m, 2) of a polygon that contains every ordering of `corners` (n, 2)."""
    return np.asarray(shapely.get_coordinates(shapely.Polygon(corners).convex_hull)[:-1])


def _find_intersecting_edges(corners: Floats) -> Floats:
    """Return two edges (2, 2, 2) that cross, or else overlap, or else touch."""
    edges = np.stack((corners, np.roll(corners, -1, axis=0)), axis=1)
    edges = edges[(edges[:, 0] != edges[:, 1]).any(axis=1)]
    lines = np.asarray(shapely.linestrings(edges))
    tree = shapely.STRtree(lines)
    for predicate in ("crosses", "overlaps", "covers", "intersects"):
        # One query for each edge: all pairs at once would take quadratic memory.
        for index, line in enumerate(lines):
            for other_index in sorted(tree.query(line, predicate)):
                is_adjacent = abs(other_index - index) in (1, len(lines) - 1)
                if other_index != index and not (is_adjacent and predicate == "intersects"):
                    return np.asarray(edges[[index, other_index]])
    return edges[:2]
