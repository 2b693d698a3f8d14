"""Rasterises the shapes in which keepouts and speed limits apply."""

import shapely

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.zone import rasterise_shape


def rasterise_buffered_shape(
    shape: shapely.Geometry, window: GridWindow
) -> tuple[tuple[slice, slice], Mask]:
    """Return the slices of `window` around `shape`, and the mask of the shape within them.

    The shape is buffered by half a cell, so that no sliver falls between cell centres.
    """
    subwindow = window.crop_to_points(shapely.bounds(shape).reshape(2, 2), window.cell_m)
    return window.get_slices(subwindow), rasterise_shape(
        shapely.buffer(shape, window.cell_m / 2), subwindow
    )
