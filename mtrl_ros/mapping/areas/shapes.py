"""Conversion between an area's single ring and geometries with holes or several parts."""

from collections.abc import Callable

import numpy as np
import shapely
from shapely import Polygon
from shapely.geometry.base import BaseGeometry
from shapely.ops import polylabel

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.records.area import Area

PRECISION_M = 0.001  # Corners are rounded to this, and slits have this width.
_SLIVER_M = 0.1  # A part that is nowhere wider than this is a remnant inside a wall.


def close_slits(area: Area) -> BaseGeometry:
    """Return the shape of `area` with its slits closed and without degenerate lines."""
    return close_gaps(area.shape, 4 * PRECISION_M)


def close_gaps(shape: BaseGeometry, gap_m: float) -> BaseGeometry:
    """Return `shape` with gaps up to `gap_m` wide filled (a morphological closing)."""
    with np.errstate(all="ignore"):  # GEOS divides by zero at some corners, harmlessly.
        grown = shape.buffer(gap_m / 2, join_style="mitre")
        return grown.buffer(-gap_m / 2, join_style="mitre")


def transform_shape(shape: BaseGeometry, transform: Callable[[Floats], Floats]) -> BaseGeometry:
    """Return `shape` with `transform` applied to its corners (n, 2)."""
    return shapely.transform(shape, lambda corners: np.asarray(transform(corners), float))


def split_parts(shape: BaseGeometry) -> list[Polygon]:
    """Return the connected parts of `shape`, largest first, without slivers."""
    parts = shapely.get_parts(shapely.set_precision(shape.buffer(0), PRECISION_M))
    wide = [part for part in parts if not part.buffer(-_SLIVER_M / 2).is_empty]
    return sorted(wide, key=lambda part: -part.area)


def find_label_point(polygon: Polygon) -> shapely.Point:
    """Return the point of `polygon` that is farthest from its boundary."""
    return polylabel(polygon, _SLIVER_M)


def to_single_ring(polygon: Polygon) -> Floats:
    """Return `polygon` as one valid ring (n, 2) that connects to each hole through a slit."""
    polygon = _get_largest_part(polygon.simplify(PRECISION_M / 2))
    while polygon.interiors:
        polygon = _get_largest_part(
            shapely.difference(polygon, _make_slit(polygon), grid_size=PRECISION_M)
        )
    corners = shapely.get_coordinates(polygon.normalize().reverse())[:-1]
    return np.asarray(corners.round(3))


def _make_slit(polygon: Polygon) -> Polygon:
    """Return a strip from the first hole up (+y) to the next edge, which opens the hole."""
    hole = Polygon(polygon.interiors[0])
    left, bottom, right, _ = hole.bounds
    x = hole.representative_point().x
    if left < round(x, 1) < right - PRECISION_M:
        # Between the cell centres of the robot's grids, so that none is in the slit.
        x = round(x, 1)
    strip = shapely.box(x, bottom, x + PRECISION_M, polygon.bounds[3])
    start = strip.intersection(hole).bounds[3]
    spans = shapely.bounds(shapely.get_parts(strip.intersection(polygon)))[:, 1::2]
    low, high = min(span for span in spans.tolist() if span[1] > start)
    return shapely.box(x, low - 2 * PRECISION_M, x + PRECISION_M, high + 2 * PRECISION_M)


def _get_largest_part(shape: BaseGeometry) -> Polygon:
    return Polygon(max(shapely.get_parts(shape), key=lambda part: part.area))
