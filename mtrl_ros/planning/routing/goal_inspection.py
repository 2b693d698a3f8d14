"""Finds a viewpoint for a goal that lies in mapped furniture, which may have been removed."""

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.mapping.bounds.static_layer import FURNITURE_DEPTH_M
from mtrl_ros.mapping.cells import COARSE, downsample_any
from mtrl_ros.planning.costmap.costmap import Costmap

_STANDOFF_M = 0.1  # Added to the edge clearance, so that the robot does not touch the furniture.


def find_inspection_point(costmap: Costmap, start: int, goal: Floats) -> Floats | None:
    """Return the position nearest to `goal` that has clearance and is reachable from `start`.

    `start` is a lattice state of `costmap`. Returns None if that position is too far from the goal,
    or if the lidar has already confirmed an obstacle there.
    """
    lattice = costmap.lattice
    usable = lattice.find_reachable_states(start) & (
        lattice.clearance_m > costmap.field.edge_clearance_m + _STANDOFF_M
    )
    distances_m = np.where(usable, np.hypot(*(lattice.positions - goal).T), np.inf)
    nearest = int(distances_m.argmin())
    if distances_m[nearest] > FURNITURE_DEPTH_M + costmap.field.edge_clearance_m + _STANDOFF_M:
        return None
    lidar_hits = downsample_any(costmap.seen & (costmap.field.clearance_m == 0), COARSE)
    hit_distances_m = np.hypot(*(lattice.window.compute_centres(*np.nonzero(lidar_hits)) - goal).T)
    return (
        None
        if (hit_distances_m < costmap.field.min_clearance_m).any()
        else np.asarray(lattice.positions[nearest])
    )
