"""Escape paths along the robot's own trail, where the body is known to fit.

The collision monitor stays active on them.
"""

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.costmap.collision_checker import CollisionChecker
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.optimiser import optimise_route
from mtrl_ros.planning.polyline import join_paths, simplify_path, subdivide_path
from mtrl_ros.planning.routing.router import Router

_OPTIMISATION_ROUNDS = 8  # More than for a route, since the gap is tight.
_LEAD_POINTS = 20  # Trail points included before and after the gap.
_LOOP_TOLERANCE_M = 0.03  # About the path tracking error.
_SIMPLIFY_TOLERANCE_M = 0.005
_SEGMENT_M = 0.1  # The optimiser seldom adds a point just where a long segment grazes a corner.


def plan_retrace(costmap: Costmap, router: Router, trail: Floats) -> Floats | None:
    """Return a path back along `trail` (n, 2) through a gap that now appears too narrow.

    It ends where the goal of `router` is reachable in `costmap`. Returns None if there is none.
    """
    lattice, field, reversed_trail = costmap.lattice, costmap.field, _reverse_trail(trail)
    goal = int(lattice.find_nearest_states(field, router.goal)[0])
    states = lattice.find_nearest_states(field, reversed_trail)
    if goal < 0:
        return None
    outside = np.flatnonzero((states >= 0) & lattice.find_reachable_states(goal)[states])
    if not len(outside) or outside[0] == 0:
        return None
    inside, states = [0], states[: outside[0]]
    if states[0] >= 0:
        inside = np.flatnonzero(
            (states >= 0) & lattice.find_reachable_states(int(states[0]))[states]
        ).tolist()
    field = costmap.get_field_without_virtual_obstacles()  # The stops in the gap have added them.
    gap = simplify_path(
        join_paths(reversed_trail[max(inside[-1] - _LEAD_POINTS, 0) : outside[0] + _LEAD_POINTS]),
        _SIMPLIFY_TOLERANCE_M,
    )
    # The body has passed here, so it needs no margin, and may overlap an obstacle by one cell.
    checker = CollisionChecker(costmap.robot.body.pad(-CELL_M))
    if len(gap) < 2 or not checker.check_path(field, gap).all():
        return None
    approach = (
        router.plan_path(reversed_trail[0], gap[0])
        if inside[-1] > _LEAD_POINTS
        else reversed_trail[:1]
    )
    if approach is None:
        return None
    gap = subdivide_path(gap, np.full(len(gap) - 1, _SEGMENT_M))
    return join_paths(
        optimise_route(
            field,
            np.concatenate((reversed_trail[:1], join_paths(approach, gap))),
            _OPTIMISATION_ROUNDS,
        )
    )


def plan_keepout_exit(costmap: Costmap, trail: Floats) -> Floats | None:
    """Return the path back along `trail` until the body is clear of the keepout zone, or None."""
    reversed_trail = _reverse_trail(trail)
    for index, position in enumerate(reversed_trail):
        if index and costmap.collision_checker.check_rotation(costmap.field, position):
            return np.asarray(
                simplify_path(join_paths(reversed_trail[: index + 1]), _SIMPLIFY_TOLERANCE_M)
            )
    return None


def _reverse_trail(trail: Floats) -> Floats:
    """Return `trail` reversed, without any loop that returns to its last point."""
    first = np.argmax(np.hypot(*(trail - trail[-1]).T) < _LOOP_TOLERANCE_M)
    return np.concatenate((trail[-1:], trail[:first][::-1]))
