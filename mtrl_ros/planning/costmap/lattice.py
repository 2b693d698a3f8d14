"""The state lattice on which routes are planned.

A state is a 10 cm cell, positioned at the cell's point of highest clearance rather than at its
centre. So a narrow gap is found at any offset from the grid.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.grid_graph import MOVES, GridGraph
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.costmap.distance_field import DistanceField, evaluate_segment, get_clearance

STEP_M = COARSE * CELL_M
# Added to the minimum clearance, so that noise does not block a new path.
_CLEARANCE_MARGIN_M = 0.01
_OPEN_MARGIN_M = 0.03  # With this margin over the edge clearance, a move needs no collision check.
_TIGHT_PENALTY = 1.15  # Tuned cost factor: routes prefer open floor, but not by a long detour.


class Lattice(GridGraph):
    """A `GridGraph` with a cost for each move.

    By state, `positions` (states, 2) is the robot's position, `clearance_m` is the clearance there,
    and `move_times_s` (states, moves) is the time of each move, or inf if it is blocked.
    """

    def __init__(self, window: GridWindow, active_mask: Mask) -> None:
        super().__init__(window, active_mask)
        count = len(self.rows)
        self.positions = self.centres.copy()
        self.clearance_m = np.zeros(count)
        self.move_times_s = np.full((count, len(MOVES)), np.inf, np.float32)

    def update_states(self, field: DistanceField, states: Ints) -> Ints:
        """Recompute `states` from `field`. Return the states whose move costs changed."""
        _update_positions(field, states, self.centres, self.positions, self.clearance_m)
        affected = np.union1d(states, self.graph.successors[states])
        return _update_move_times(
            field,
            affected[affected >= 0],
            self.graph.successors,
            field.pace_s_m[self.rows, self.columns],
            self.positions,
            self.clearance_m,
            self.move_times_s,
        )

    def find_nearest_states(self, field: DistanceField, points: Floats) -> Ints:
        """Return, for each of `points`, the nearest usable state in line of sight, or -1."""
        points = np.ascontiguousarray(points, np.float64).reshape(-1, 2)
        return _find_nearest_states(field, points, self.states, self.positions, self.clearance_m)

    def find_reachable_states(self, start: int) -> Mask:
        """Return a mask of the states that are reachable from the state `start`."""
        return _flood_fill(self.graph.successors, self.move_times_s, start)

    def find_reachable_cells(self, field: DistanceField, point: Floats) -> Mask:
        """Return a mask of the cells reachable from `point`, always including the cell under it."""
        cells = np.zeros(self.window.shape, bool)
        if (state := int(self.find_nearest_states(field, point)[0])) >= 0:
            cells[self.rows, self.columns] = self.find_reachable_states(state)
        cells[self.window.get_slices(self.window.crop_to_points(point[None], 0.0))] = True
        return cells

    def to_raster(self, values: Floats) -> Raster:
        """Convert per-state `values` to a raster, with NaN for inf."""
        grid = np.full((*self.window.shape, *values.shape[1:]), np.nan, np.float32)
        grid[self.rows, self.columns] = np.where(np.isfinite(values), values, np.nan)
        return Raster(self.window, grid)

    def sample_raster(self, raster: Raster) -> Floats:
        """Return the value of `raster` at each state."""
        return raster.sample_window(self.window)[self.rows, self.columns]


@kernel
def _update_positions(
    field: DistanceField, states: Ints, centres: Floats, positions: Floats, clearance_m: Floats
) -> None:
    ample_m = field.edge_clearance_m + _OPEN_MARGIN_M
    for state in states:
        x, y = centres[state, 0], centres[state, 1]
        best_m = get_clearance(field, x, y)
        positions[state, 0], positions[state, 1], clearance_m[state] = x, y, best_m
        if not field.min_clearance_m - STEP_M < best_m < ample_m:
            continue
        for row in range(COARSE):
            for column in range(COARSE):
                dx, dy = (column + 0.5 - COARSE / 2) * CELL_M, (row + 0.5 - COARSE / 2) * CELL_M
                sample_m = get_clearance(field, x + dx, y + dy)
                score_m = min(sample_m, ample_m) - 0.02 * math.sqrt(dx * dx + dy * dy)
                if score_m > best_m:
                    best_m = score_m
                    positions[state, 0] = x + dx
                    positions[state, 1] = y + dy
                    clearance_m[state] = sample_m


@kernel
def _update_move_times(
    field: DistanceField,
    states: Ints,
    successors: Ints,
    pace_s_m: Floats,
    positions: Floats,
    clearance_m: Floats,
    move_times_s: Floats,
) -> Ints:
    changed = np.zeros(len(states), np.bool_)
    for index, state in enumerate(states):
        for move in range(successors.shape[1]):
            successor, cost = successors[state, move], np.inf
            min_clearance_m = (
                min(clearance_m[state], clearance_m[successor]) if successor >= 0 else 0.0
            )
            if min_clearance_m >= field.min_clearance_m + _CLEARANCE_MARGIN_M:
                cost = (
                    STEP_M * (pace_s_m[state] + pace_s_m[successor]) / 2 * math.sqrt(1 + move % 2)
                )
                if min_clearance_m < field.edge_clearance_m + _OPEN_MARGIN_M:
                    # Symmetric in both directions.
                    low, high = min(state, successor), max(state, successor)
                    ends = (
                        positions[low, 0],
                        positions[low, 1],
                        positions[high, 0],
                        positions[high, 1],
                    )
                    is_clear = (
                        evaluate_segment(field, *ends)[1]
                        >= field.min_clearance_m + _CLEARANCE_MARGIN_M / 2
                    )
                    cost = cost * _TIGHT_PENALTY if is_clear else np.inf
            if move_times_s[state, move] != np.float32(cost):
                move_times_s[state, move], changed[index] = cost, True
    return np.asarray(states[changed])


@kernel
def _find_nearest_states(
    field: DistanceField, points: Floats, states: Ints, positions: Floats, clearance_m: Floats
) -> Ints:
    nearest = np.full(len(points), -1, np.int64)
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        # A robot that is too close to an obstacle may still move away from it.
        min_clearance_m = min(field.min_clearance_m, get_clearance(field, x, y) - 0.005)
        centre_row, centre_column = int((y - field.bottom) / STEP_M), int((x - field.left) / STEP_M)
        best_cost = math.inf
        for row in range(max(centre_row - 3, 0), min(centre_row + 4, states.shape[0])):
            for column in range(max(centre_column - 3, 0), min(centre_column + 4, states.shape[1])):
                state = states[row, column]
                if state < 0 or clearance_m[state] < field.min_clearance_m + _CLEARANCE_MARGIN_M:
                    continue
                # A state in a narrow gap may be a dead end, so prefer one with clearance even if it
                # is further.
                cost = math.sqrt((positions[state, 0] - x) ** 2 + (positions[state, 1] - y) ** 2)
                cost += 5 * max(field.edge_clearance_m - clearance_m[state], 0.0)
                if (
                    cost < best_cost
                    and evaluate_segment(field, x, y, positions[state, 0], positions[state, 1])[1]
                    >= min_clearance_m
                ):
                    best_cost, nearest[index] = cost, state
    return nearest


@kernel
def _flood_fill(successors: Ints, move_times_s: Floats, start: int) -> Mask:
    reached = np.zeros(len(successors), np.bool_)
    stack = np.empty(len(successors), np.int32)
    reached[start], stack[0], count = True, start, 1
    while count:
        count -= 1
        state = stack[count]
        for move in range(successors.shape[1]):
            successor = successors[state, move]
            if move_times_s[state, move] < np.inf and not reached[successor]:
                reached[successor], stack[count], count = True, successor, count + 1
    return reached
