"""Plans a path from a position that is too near an obstacle for the lattice to connect it.

The collision monitor stays active on that path.
"""

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.optimiser import optimise_route
from mtrl_ros.planning.polyline import join_paths, subdivide_path
from mtrl_ros.planning.recovery.sequence import is_boxed_in

_MAX_LENGTH_M = 1.5  # Enough to leave a niche. The path is not revised while it is driven.
# Short segments and many rounds let the optimiser centre the path in a tight exit.
_SEGMENT_M, _OPTIMISATION_ROUNDS = 0.1, 8
_CLEARANCE_TOLERANCE_M = 0.01  # About the noise of a wall's position in the grid.


def plan_escape(costmap: Costmap, position: Floats) -> Floats | None:
    """Return a path (n, 2) from a boxed-in `position` to the nearest open floor in a straight line.

    That line must keep the minimum clearance or, within a tolerance, the clearance at `position`.
    Returns None if `costmap` has no such line, or if `position` is not boxed in.
    """
    lattice, field, checker = costmap.lattice, costmap.field, costmap.collision_checker
    min_gap_m = min(checker.compute_rotation_gap_m(field, position) - _CLEARANCE_TOLERANCE_M, 0.0)
    is_inside_obstacle = (
        field.sample_point(position) - _CLEARANCE_TOLERANCE_M
        < costmap.robot.body.inscribed_radius_m - CELL_M
    )
    if is_inside_obstacle or not is_boxed_in(costmap, position):
        return None
    targets = lattice.positions[lattice.clearance_m >= field.edge_clearance_m]
    distances_m = np.hypot(*(targets - position).T)
    for index in np.argsort(distances_m)[: np.count_nonzero(distances_m < _MAX_LENGTH_M)]:
        path = np.array([position, targets[index]])
        if checker.compute_path_gaps_m(field, path)[0] >= min_gap_m and not is_boxed_in(
            costmap, path[1]
        ):
            path = subdivide_path(path, np.full(1, _SEGMENT_M))
            return join_paths(
                optimise_route(field, np.vstack((position, path)), _OPTIMISATION_ROUNDS)
            )
    return None
