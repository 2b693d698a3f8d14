"""Excludes a dock that is below the lidar from the floor."""

import shapely

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.bounds.shapes import rasterise_buffered_shape
from mtrl_ros.mapping.cells import FORBIDDEN, KEEPOUT, EvidenceGrid

_MARGIN_M = 0.02  # the pose's error when the dock was located, and when it is passed


def mark_dock(window: GridWindow, cells: EvidenceGrid, outline: Floats) -> None:
    """Flag the `cells` of `window` under the polygon `outline` (n, 2), if any, as kept out."""
    if len(outline):
        slices, is_under = rasterise_buffered_shape(
            shapely.Polygon(outline).buffer(_MARGIN_M), window
        )
        cells.flags[slices][is_under] |= KEEPOUT | FORBIDDEN
