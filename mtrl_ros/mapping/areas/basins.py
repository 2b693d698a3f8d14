"""Watershed segmentation of the floor's distance transform, which cuts at every constriction."""

import math

import numpy as np
import shapely
from scipy import ndimage
from skimage.segmentation import watershed

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY

CELL_M = 0.05  # Cell size of all grids in this module.
GAP_M = 0.3  # Narrower openings, such as a lidar ray through a window, are impassable.
_MAX_CLUTTER_LENGTH_M = 1.0  # An isolated obstacle up to this length is a leg, a bin or a pillar.
# An isolated obstacle up to this length is a table or a bed, and not a wall, if it reaches the
# width and the solidity (area over convex hull area) below.
_MAX_FURNITURE_LENGTH_M = 4.0
_MIN_FURNITURE_WIDTH_M, _MIN_SOLIDITY = 0.6, 0.8
_PEAK_CELLS = 9  # Maxima that are closer together are caused by rough walls.


def remove_clutter(free: Mask) -> Mask:
    """Return the mask `free` with isolated obstacles set to free. Its border must not be free."""
    obstacle_labels, count = ndimage.label(~free, EIGHT_CONNECTIVITY)
    is_clutter = np.zeros(count + 1, bool)
    for label, box in enumerate(ndimage.find_objects(obstacle_labels), 1):
        if (
            label != obstacle_labels[0, 0]
            and max(obstacle_labels[box].shape) * CELL_M <= _MAX_FURNITURE_LENGTH_M
        ):
            is_clutter[label] = _is_clutter(obstacle_labels[box] == label)
    return np.asarray(free | is_clutter[obstacle_labels])


def label_basins(width_m: Floats) -> Ints:
    """Return the watershed basin label of each cell, or 0 where it is impassable.

    `width_m` is the diameter of the largest free circle centred on each cell.
    """
    passable = width_m > GAP_M
    peaks = passable & (width_m == ndimage.maximum_filter(width_m, _PEAK_CELLS))
    flooded = watershed(-width_m, ndimage.label(peaks, EIGHT_CONNECTIVITY)[0], mask=passable)
    return np.asarray(flooded.ravel()[_ascend_to_ridges(width_m, passable)])


def find_nearest_labels(labels: Ints) -> tuple[Floats, Ints]:
    """Return each cell's distance in metres to the nearest non-zero of `labels`, and that label."""
    distance, index = ndimage.distance_transform_edt(labels == 0, return_indices=True)
    return distance * CELL_M, labels[tuple(index)]


def find_roots(parents: Ints) -> Ints:
    """Return the root of each element of `parents`, a forest of flat indices."""
    while ((grandparents := parents.ravel()[parents]) != parents).any():
        parents = grandparents
    return parents


def _is_clutter(obstacle: Mask) -> bool:
    if math.hypot(*obstacle.shape) * CELL_M <= _MAX_CLUTTER_LENGTH_M:
        return True
    hull = shapely.LineString(np.argwhere(obstacle) * CELL_M).convex_hull.buffer(CELL_M / 2)
    if 2 * shapely.minimum_bounding_radius(hull) <= _MAX_CLUTTER_LENGTH_M:
        return True
    is_compact = ndimage.binary_fill_holes(obstacle).sum() * CELL_M**2 >= _MIN_SOLIDITY * hull.area
    return bool(is_compact and not hull.buffer(-_MIN_FURNITURE_WIDTH_M / 2).is_empty)


def _ascend_to_ridges(width_m: Floats, passable: Mask) -> Ints:
    """Return, for each cell, the flat index at which steepest ascent of `width_m` meets a ridge.

    Watershed borders follow the grid axes. Borders from these indices run straight from one door
    post to the other.
    """
    gradient = np.array([ndimage.sobel(width_m, axis)[passable] for axis in (0, 1)])
    step = np.rint(GAP_M / 2 / CELL_M * gradient / np.hypot(*gradient).clip(1e-6)).astype(int)
    next_indices = np.ravel_multi_index(np.nonzero(passable) + step, passable.shape, mode="clip")
    parents = np.arange(passable.size).reshape(passable.shape)
    parents[passable] = np.where(
        width_m.ravel()[next_indices] > width_m[passable], next_indices, parents[passable]
    )
    return find_roots(parents)
