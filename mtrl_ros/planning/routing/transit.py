"""Plans the transit to the job's goal: an errand's destination, or the dock."""

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import evaluate_path
from mtrl_ros.planning.optimiser import optimise_route
from mtrl_ros.planning.polyline import join_paths
from mtrl_ros.planning.routing.router import Router

_EXTRA_CLEARANCE_M = 0.13  # Added to the edge clearance at corners and doors, where there is space.
# Switching for a smaller gain would make the robot oscillate between equal routes.
_HYSTERESIS_S, _HYSTERESIS_FRACTION = 0.3, 0.01
_OPTIMISATION_ROUNDS = 3  # Few, since every replanning cycle adds more.


def plan_transit(costmap: Costmap, router: Router, head: Floats, tail: Floats) -> Floats | None:
    """Return the path from the end of `head` to the goal of `router`, or None if there is none.

    The old `tail` is kept and optimised, unless it is blocked or a new route is clearly faster.
    """
    field = costmap.field._replace(
        edge_clearance_m=costmap.field.edge_clearance_m + _EXTRA_CLEARANCE_M
    )
    route = router.plan_to_goal(head[-1])
    if route is None and (route := router.plan_inspection(head[-1])) is None:
        return None
    paths = [route, tail] if len(tail) > 1 and np.array_equal(tail[-1], route[-1]) else [route]
    paths = [np.concatenate((head[-2:-1], path)) for path in paths]
    paths = [optimise_route(field, path, _OPTIMISATION_ROUNDS) for path in paths]
    costs_s = [
        evaluate_path(field, path)[0].sum() + router.compute_penalty_s(path) for path in paths
    ]
    should_switch = costs_s[0] * (1 + _HYSTERESIS_FRACTION) + _HYSTERESIS_S < costs_s[-1]
    return join_paths(paths[0 if should_switch else -1][1:])
