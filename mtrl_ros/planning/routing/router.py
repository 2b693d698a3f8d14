"""Plans lattice routes from value functions, and shortcuts them into paths."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.raster import Raster
from mtrl_ros.learning.routing import RouteValues
from mtrl_ros.mapping.doors import RouteChoice
from mtrl_ros.mapping.grid_graph import MOVES
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.planning.costmap.collision_checker import CollisionChecker
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import DistanceField, evaluate_segment
from mtrl_ros.planning.costmap.lattice import STEP_M
from mtrl_ros.planning.polyline import compute_arc_lengths, join_paths
from mtrl_ros.planning.routing.goal_inspection import find_inspection_point
from mtrl_ros.planning.routing.route_selector import RouteSelector

_MAX_STRAIGHT_M = 3.0  # A clear line up to this length needs no value function.
# The robot has stood at its dock, so the clearance there may appear this much too small.
_DOCK_TOLERANCE_M = 0.035
# Within this distance of an inspection point, the lidar has observed the goal.
_INSPECTED_RADIUS_M = 0.2
_RESELECT_THRESHOLD_S = 5.0  # A route whose time grows by this much may no longer be the best.
_EXCLUDED_DOOR_PENALTY_S = 1000.0  # Exceeds any detour.
_MAX_CHOICES = 60  # Candidates that are kept for the report.
_MOVE_M = (STEP_M * np.hypot(*MOVES.T)).astype(np.float32)


class Router:
    """Finds paths between points of the costmap.

    The value function of the job's goal is initialised from the memory and kept for the stage. That
    of any other point is computed on demand. Where a route depends on unobserved doors, a
    `RouteSelector` decides which of them to rely on.
    """

    def __init__(
        self,
        costmap: Costmap,
        goal: Floats,
        priors: Priors,
        levels: int,
        *,
        is_errand: bool = False,
    ) -> None:
        """Create a router on `costmap`.

        Args:
            costmap: The stage's costmap.
            goal: The job's goal (2,) in the map frame.
            priors: Gives the stored values of `goal`, and the remembered doors.
            levels: How many door observations route selection looks ahead.
            is_errand: Whether `goal` is an errand's goal, rather than the dock after a job.
        """
        self._costmap, self.goal, self._levels, self._is_errand = costmap, goal, levels, is_errand
        self._mean, self._deviation, untried_s_m = (
            costmap.lattice.sample_raster(raster) if raster else None
            for raster in (priors.value_mean, priors.value_deviation, priors.untried_s_m)
        )
        self._untried_s_m = None if untried_s_m is None else np.nan_to_num(untried_s_m)
        self._mapped, self._clock = priors.mapped, priors.doors.clock
        self._selector = RouteSelector(costmap, priors.doors, levels)
        # Doors that the route to the goal must avoid.
        self._excluded = np.zeros_like(self._selector.unobserved)
        self._last_door_states: Floats | None = None  # The door states at the last selection.
        self._min_to_go_s = math.inf  # Since the last selection; inf until there is a route.
        self._choices: list[RouteChoice] = []
        self._values: RouteValues | None = None
        self._goal_state = -1
        self._past_backups = 0
        self._had_route = False

    @property
    def backups(self) -> int:
        backups = self._past_backups + self._selector.backups
        return backups + (self._values.backups if self._values else 0)

    def update_values(self) -> None:
        """Update the lattice, the door observations and the goal's values from the costmap."""
        changed = self._costmap.update_lattice()
        self._selector.observations.update_states()
        if self._values is not None:
            self._values.update(
                changed,
                self._selector.block_doors(self._get_move_times(changed), self._excluded, changed),
            )

    def has_door_changes(self) -> bool:
        """Return whether a door's observed state has changed since the route was selected."""
        self._selector.observations.update_states()
        return self._last_door_states is not None and not np.array_equal(
            self._selector.observations.door_states, self._last_door_states, equal_nan=True
        )

    def plan_to_goal(self, start: Floats) -> Floats | None:
        """Return the path from `start` to the job's goal, or None if there is none."""
        values, state = self._get_goal_values(), self._find_state(start)
        doors_changed, old_doors = self.has_door_changes(), self._last_door_states
        self._last_door_states = doors = self._selector.observations.door_states
        if values is None or state < 0:
            self._min_to_go_s = math.inf
            return None
        estimate_s = _compute_heuristic_s(self._costmap, state)
        route = values.route(state, estimate_s)
        has_grown = values.get_value(state) > self._min_to_go_s + _RESELECT_THRESHOLD_S
        if has_grown and old_doors is not None and np.array_equal(doors == 1, old_doors == 1):
            self._selector.is_diverted = self._is_errand
        if doors_changed or has_grown or self._min_to_go_s == math.inf:
            self._select_doors(values, state)
            route = values.route(state, estimate_s)
        self._min_to_go_s = min(self._min_to_go_s, values.get_value(state))
        path = self._build_path(start, route, self.goal)
        self._had_route |= path is not None
        return path

    def plan_inspection(self, start: Floats) -> Floats | None:
        """Return a path from `start` to a viewpoint of the mapped furniture over the goal, or None.

        This applies only to an errand that has never had a route.
        """
        state = self._find_state(start)
        if not self._is_errand or self._had_route or state < 0:
            return None
        position = find_inspection_point(self._costmap, state, self.goal)
        if position is None or math.dist(position, start) < _INSPECTED_RADIUS_M:
            return None
        return self.plan_path(start, position)

    def plan_path(self, start: Floats, end: Floats) -> Floats | None:
        """Return the path from the point `start` to the point `end`, or None if there is none."""
        field, checker = self._costmap.field, self._costmap.collision_checker
        if np.array_equal(end, self.goal):
            return self.plan_to_goal(start)
        line = np.array((start, end), float)
        if math.dist(*line.tolist()) < _MAX_STRAIGHT_M and checker.check_path(field, line)[0]:
            return join_paths(line)
        state, goal = self._find_state(start), self._find_state(end)
        if min(state, goal) < 0:
            return None
        return self._build_path(
            start, self._selector.select_route(self._get_move_times(), state, goal).route, end
        )

    def compute_penalty_s(self, path: Floats) -> float:
        """Return the time that excluded doors and untried floor add to `path`."""
        if self._untried_s_m is None and not self._excluded.any():
            return 0.0
        lattice, along_m = self._costmap.lattice, compute_arc_lengths(path)
        steps_m = np.arange(0, along_m[-1], STEP_M)
        points = np.column_stack([np.interp(steps_m, along_m, axis) for axis in path.T])
        states = lattice.states[lattice.window.compute_indices(points)]
        floor_s = 0.0 if self._untried_s_m is None else STEP_M * self._untried_s_m[states].sum()
        return float(
            floor_s
            + _EXCLUDED_DOOR_PENALTY_S * self._selector.count_crossed_doors(states, self._excluded)
        )

    def get_observations(self, goal_name: str) -> Observations:
        """Return the observations for the store. They include values only if `goal_name` is set."""
        self.update_values()
        lattice, selector, by_goal = self._costmap.lattice, self._selector, {}
        if goal_name and self._get_goal_values():
            # Q* of the most likely scenario, without the terms for untried floor and exploration.
            moves_s = selector.block_doors(lattice.move_times_s, selector.find_likely_closed())
            values = RouteValues(lattice.graph, moves_s, np.array([self._goal_state]))
            values.solve()
            by_goal[goal_name] = lattice.to_raster(values.action_values())
        return Observations(
            shut=self.detect_closed_doors(),
            clock=self._clock,
            choices=tuple(self._choices) if self._is_errand else (),
            values=by_goal,
        )

    def detect_closed_doors(self) -> Raster | None:
        """Return the raster for `Observations.shut`, or None without a map prior."""
        return (
            self._selector.observations.detect_blocked_passages(self._mapped)
            if self._mapped
            else None
        )

    def get_debug_rasters(self) -> dict[str, Raster]:
        """Return the known times to the goal, and their deviation over past days, by topic name."""
        lattice, rasters = self._costmap.lattice, {}
        if self._values is not None:
            rasters["values"] = lattice.to_raster(self._values.get_values())
        if self._deviation is not None:
            rasters["doubt"] = lattice.to_raster(np.fmin.reduce(self._deviation, axis=1))
        return rasters

    def _find_state(self, point: Floats) -> int:
        return int(self._costmap.lattice.find_nearest_states(self._costmap.field, point)[0])

    def _get_move_times(self, states: Ints | slice = slice(None)) -> Floats:
        """Return the move times from `states`, with every unobserved door open."""
        moves_s = self._costmap.lattice.move_times_s[states]
        if self._untried_s_m is None:
            return moves_s
        return np.asarray(moves_s + self._untried_s_m[states, None] * _MOVE_M, np.float32)

    def _select_doors(self, values: RouteValues, state: int) -> None:
        selector, excluded, self._min_to_go_s = self._selector, self._selector.unobserved, math.inf
        if excluded.any():
            value_priors = self._mean, self._deviation
            _, excluded, choices = selector.select_route(
                self._get_move_times(), state, self._goal_state, value_priors
            )
            if len(self._choices) + len(choices) <= _MAX_CHOICES:
                number = self._choices[-1].number + 1 if self._choices else 0
                self._choices += [choice._replace(number=number) for choice in choices]
        changed, self._excluded = selector.find_entry_states(excluded != self._excluded), excluded
        values.update(
            changed, selector.block_doors(self._get_move_times(changed), excluded, changed)
        )

    def _get_goal_values(self) -> RouteValues | None:
        costmap, lattice = self._costmap, self._costmap.lattice
        goal = self._find_state(self.goal)
        checker = costmap.collision_checker
        if not self._is_errand:
            checker = CollisionChecker(costmap.robot.body.pad(-_DOCK_TOLERANCE_M))
        if goal < 0 or not checker.check_rotation(costmap.field, self.goal):
            return None
        if self._values is None or goal != self._goal_state:
            self._past_backups += self._values.backups if self._values else 0
            self._goal_state = goal
            self._values = RouteValues(
                lattice.graph,
                self._selector.block_doors(self._get_move_times(), self._excluded),
                np.array([goal]),
                mean=self._mean,
                deviation=self._deviation,
                levels=self._levels,
            )
        return self._values

    def _build_path(self, start: Floats, route: Ints, end: Floats) -> Floats | None:
        if not len(route):
            return None
        path = join_paths(start[None], self._costmap.lattice.positions[route], end[None])
        return np.asarray(path[_shortcut_path(self._costmap.field, path)])


def _compute_heuristic_s(costmap: Costmap, start: int) -> Floats:
    """Return the octile travel time at cruise speed from the state `start` to every state."""
    rows, columns = (
        np.abs(index - index[start], dtype=np.float32)
        for index in (costmap.lattice.rows, costmap.lattice.columns)
    )
    steps = np.maximum(rows, columns) + np.float32(math.sqrt(2) - 1) * np.minimum(rows, columns)
    return np.asarray(steps * np.float32(STEP_M / costmap.robot.cruise_m_s))


@kernel
def _shortcut_path(field: DistanceField, path: Floats) -> Ints:
    """Return the indices kept when each point is joined to the furthest that it reaches as fast."""
    kept = np.zeros(len(path), np.int64)
    count = 0
    while kept[count] < len(path) - 1:
        start = kept[count]
        count += 1
        best_s, misses = 0.0, 0
        for end in range(start + 1, len(path)):
            x, y = path[end, 0], path[end, 1]
            best_s += evaluate_segment(field, path[end - 1, 0], path[end - 1, 1], x, y)[0]
            direct_s = evaluate_segment(field, path[start, 0], path[start, 1], x, y)[0]
            if direct_s <= best_s + 0.05:
                kept[count], best_s, misses = end, min(best_s, direct_s), 0
            elif (misses := misses + 1) > 3:
                break
    return kept[: count + 1]
