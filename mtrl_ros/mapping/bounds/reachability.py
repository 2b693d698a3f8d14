"""Reachability of the floor on the static map."""

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Ints, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.zone import Zone
from mtrl_ros.mapping.cells import COARSE, FORBIDDEN, KEEPOUT, OFF_MAP, downsample_any
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.update import CELL_M

_MAP_ERROR_M = 0.05  # A gap that is too narrow on the map by this much is still tried.
_START_RADIUS_M = 0.6  # The dock stands against a wall, and may be mapped as an obstacle.


def label_floor_components(floor: Mask, clearance_m: float) -> Ints:
    """Label the connected components of `floor` that have `clearance_m`, on lattice cells."""
    distance_m = 2 * CELL_M * ndimage.distance_transform_edt(~downsample_any(~floor, 2)) - CELL_M
    labels = label_components(distance_m >= clearance_m)[0]
    return np.asarray(ndimage.maximum_filter(labels, 2)[1::2, 1::2])


def check_zone(zone: Zone, window: GridWindow, flags: Ints, start: Pose, radius_m: float) -> None:
    """Raise `MtrlError` if the static map rules out cleaning any of `zone`.

    `flags` are the cell flags on `window`. A body with the inscribed radius `radius_m` must be able
    to get from `start` into the zone.
    """
    requested = zone.compute_mask(window)
    floor_flags = flags[requested & (flags & OFF_MAP == 0)]
    if not len(floor_flags):
        raise MtrlError("the zone holds none of the floor that the robot is on")
    if (floor_flags & KEEPOUT).all():
        raise MtrlError("the zone lies in a keepout zone")
    labels = label_floor_components(flags & (OFF_MAP | FORBIDDEN) == 0, radius_m - _MAP_ERROR_M / 2)
    coarse = window.coarsen(COARSE)
    start_labels = labels[
        coarse.get_slices(coarse.crop_to_points(np.array([start[:2]]), _START_RADIUS_M))
    ]
    if not np.isin(labels[downsample_any(requested, COARSE)], start_labels[start_labels > 0]).any():
        raise MtrlError("the map shows no way into the zone that is wide enough for the robot")
