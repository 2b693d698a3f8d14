"""Opens the parts of an area that only the hypothesised shape of a low obstacle blocks."""

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.components import label_components
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.areas.floor import AreaFloor
from mtrl_ros.planning.coverage.tour.grid import CELL_M2
from mtrl_ros.planning.coverage.tracker import CoverageTracker
from mtrl_ros.planning.recovery.hypotheses import (
    find_cells_within_tolerance,
    open_gap_to,
    open_gaps,
)

_SEARCH_RADIUS_M = 1.5  # Small, so that an attempt costs at most a bump, and no return trip.
_MIN_GAIN_FRACTION = 0.005  # Fraction of the area's mapped floor.
# Fraction of a region that the robot's centre must reach; the tool covers the rest.
_CENTRE_FRACTION = 0.25


def open_enclosed_regions(
    costmap: Costmap, tracker: CoverageTracker, floors: list[AreaFloor], position: Floats
) -> bool:
    """Add overrides to `costmap` into the enclosed regions of `floors` near `position`.

    Returns whether any was added. While its override lasts, a region counts as floor in `tracker`,
    so its area is not done without it.
    """
    floors = [floor for floor in floors if floor.contains_point(position)]
    if not floors:
        return False
    mapped = (
        floor.cells & costmap.mapped[costmap.window.get_slices(floor.window)] for floor in floors
    )
    min_gain_m2 = _MIN_GAIN_FRACTION * CELL_M2 * min(map(np.count_nonzero, mapped))
    # An obstacle without contacts may be absent. One with contacts may be estimated too wide.
    has_override = open_gaps(costmap, position, _CENTRE_FRACTION * min_gain_m2)
    window = costmap.lattice.window.crop_to_points(position[None], _SEARCH_RADIUS_M).subdivide(
        COARSE
    )
    reachable = tracker.find_drivable_cells(window, costmap.field.edge_clearance_m)
    if not (uncertain := find_cells_within_tolerance(costmap, window, reachable)).any():
        return has_override
    labels, count = label_components(tracker.find_gained_patches(window, reachable, uncertain))
    centres = window.compute_centres(*np.nonzero(uncertain))
    for label in range(1, count + 1):
        points = window.compute_centres(*np.nonzero(labels == label))
        if len(points) * CELL_M2 > min_gain_m2:
            goal = centres[np.hypot(*(centres - points.mean(axis=0)).T).argmin()]
            has_override |= open_gap_to(costmap, window, reachable, goal)
    return has_override
