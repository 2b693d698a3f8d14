"""Merges several keepout masks, or several speed limit rasters, into one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap, check_pixel_count
from mtrl_ros.common.raster import GridWindow, Raster

_MIN_CELL_M = 0.025  # the cell size of the robot's grid; a finer union only costs memory
_CORNER_OFFSET = 0.49  # in cells from the centre; under 0.5, so that aligned masks do not grow


def merge_keepouts(masks: Sequence[OccupancyMap]) -> OccupancyMap | None:
    """Return the union of the OCCUPIED cells of `masks`, or None if there are no masks.

    The union is aligned with the finest mask. A cell is OCCUPIED if any mask overlaps it.
    """
    marked = [mask for mask in masks if (mask.cells == OCCUPIED).any()]
    if len(marked) < 2:
        return next(iter(marked or masks), None)
    finest = min(marked, key=lambda mask: mask.resolution_m)
    cell_m, to_local = max(finest.resolution_m, _MIN_CELL_M), finest.origin.inverse()
    cropped = (mask.crop(mask.cells == OCCUPIED) for mask in marked)
    local_masks = [replace(mask, origin=to_local.compose(mask.origin)) for mask in cropped]
    windows = [_compute_bounding_window(mask, cell_m) for mask in local_masks]
    union = reduce(GridWindow.union, windows)
    check_pixel_count(*union.shape)
    cells = np.full(union.shape, FREE, np.int8)
    offsets_m = -_CORNER_OFFSET * cell_m, _CORNER_OFFSET * cell_m
    for mask, window in zip(local_masks, windows, strict=True):
        occupied = mask.compute_occupied_mask(window)
        for x_m, y_m in product(offsets_m, repeat=2):
            shifted = replace(mask, origin=Pose(x_m, y_m).compose(mask.origin))
            occupied |= shifted.sample_window(window) == OCCUPIED
        cells[union.get_slices(window)][occupied] = OCCUPIED
    return OccupancyMap(cells, cell_m, finest.origin.compose(Pose(*union.corner)))


def merge_speed_limits(rasters: Sequence[Raster]) -> Raster | None:
    """Return the lowest limit, in m/s, of `rasters` of one cell size, or None if there are none."""
    if not rasters:
        return None
    union = reduce(GridWindow.union, (raster.window for raster in rasters))
    check_pixel_count(*union.shape)
    limits_m_s = np.full(union.shape, np.inf, np.float32)
    for raster in rasters:
        slices = union.get_slices(raster.window)
        limits_m_s[slices] = np.minimum(limits_m_s[slices], raster.values)
    return Raster(union, limits_m_s)


def _compute_bounding_window(mask: OccupancyMap, cell_m: float) -> GridWindow:
    height_m, width_m = np.array(mask.cells.shape) * mask.resolution_m
    corners = np.array(list(product((0.0, width_m), (0.0, height_m))))
    return GridWindow.from_points(mask.origin.transform_points(corners), cell_m)
