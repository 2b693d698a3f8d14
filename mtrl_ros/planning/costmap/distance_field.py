"""A continuous distance field: the clearance at a point, and the travel time along a segment."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.update import CELL_M

# Sample spacing along a segment: short near edges, and never long enough to skip a carpet.
_MIN_STEP_M, _MAX_STEP_M = 0.04, 0.2
_PROXIMITY_S_PER_M = 2.0  # Penalty halfway between the edge clearance and the minimum clearance.
# Exceeds any detour, but is finite so that a search can leave a collision.
_COLLISION_S_PER_M2 = 20_000.0
_CELLS_PER_M = 1 / CELL_M  # a multiplication is several times faster than a division


class DistanceField(NamedTuple):
    """The clearance and pace grids and the robot's cost constants, as a tuple for Numba kernels.

    Kernels compare a clearance with `min_clearance_m`. Python code uses `CollisionChecker`.
    """

    clearance_m: Floats  # (rows, columns) of CELL_M cells
    pace_s_m: Floats  # seconds per metre, (rows, columns) of lattice cells
    left: float  # With `bottom`, the corner of both grids in the map frame.
    bottom: float
    edge_clearance_m: float  # The clearance at which edges are followed.
    min_clearance_m: float  # A path with less clearance is blocked.
    min_pace_s_m: float  # The pace at cruise speed.
    turn_s_rad: float  # Linear turn cost.
    turn_s_rad2: float  # Quadratic turn cost, since the robot must slow down for sharp turns.

    def sample_point(self, point: Floats) -> float:
        """Return the clearance in metres at `point` (2,); 0 outside the field."""
        return get_clearance(self, *point)

    def sample_path(self, path: Floats) -> Floats:
        """Return the minimum clearance in metres on each segment of `path` (n, 2)."""
        return evaluate_path(self, path)[1]


@lean_kernel
def get_clearance(field: DistanceField, x: float, y: float) -> float:
    """Interpolate the clearance in metres at map position `x`, `y`; 0 outside the field."""
    grid = field.clearance_m
    u, v = (x - field.left) * _CELLS_PER_M - 0.5, (y - field.bottom) * _CELLS_PER_M - 0.5
    if not (0 <= u < grid.shape[1] - 1 and 0 <= v < grid.shape[0] - 1):
        return 0.0
    row, column = int(v), int(u)
    u, v = u - column, v - row
    lower, upper = unsigned(row), unsigned(row + 1)
    left, right = unsigned(column), unsigned(column + 1)
    below = grid[lower, left] * (1 - u) + grid[lower, right] * u
    above = grid[upper, left] * (1 - u) + grid[upper, right] * u
    return float(below * (1 - v) + above * v)


@lean_kernel
def evaluate_segment(
    field: DistanceField, x0: float, y0: float, x1: float, y1: float
) -> tuple[float, float]:
    """Return the time from `x0`, `y0` to `x1`, `y1` in seconds, and the minimum clearance.

    The time includes a penalty where the line comes closer to an obstacle than the edge gap.
    """
    length_m = math.sqrt((x1 - x0) ** 2 + (y1 - y0) ** 2)
    inverse_length = 1 / max(length_m, 1e-9)
    dx, dy = (x1 - x0) * inverse_length, (y1 - y0) * inverse_length
    proximity_per_m = 2 / (field.edge_clearance_m - field.min_clearance_m)
    seconds, min_clearance_m, along_m, step_m, last_pace = 0.0, math.inf, 0.0, 0.0, 0.0
    while True:
        x, y = x0 + dx * along_m, y0 + dy * along_m
        clearance_m = get_clearance(field, x, y)
        if clearance_m <= 0:
            return seconds + _COLLISION_S_PER_M2 * length_m, 0.0
        min_clearance_m = min(min_clearance_m, clearance_m)
        row = unsigned(int((y - field.bottom) * (_CELLS_PER_M / COARSE)))
        column = unsigned(int((x - field.left) * (_CELLS_PER_M / COARSE)))
        pace = float(field.pace_s_m[row, column])
        proximity = max(field.edge_clearance_m - clearance_m, 0.0) * proximity_per_m
        pace += _PROXIMITY_S_PER_M * proximity**2
        pace += _COLLISION_S_PER_M2 * max(field.min_clearance_m + 0.004 - clearance_m, 0.0)
        seconds += step_m * (pace + last_pace) / 2
        if along_m >= length_m - 1e-9:
            return seconds, min_clearance_m
        step_m = _MIN_STEP_M
        if clearance_m > field.edge_clearance_m + _MIN_STEP_M:
            step_m = min(clearance_m - field.edge_clearance_m, _MAX_STEP_M)
        step_m = min(step_m, length_m - along_m)
        along_m, last_pace = along_m + step_m, pace


@lean_kernel
def compute_turn_s(field: DistanceField, dx0: float, dy0: float, dx1: float, dy1: float) -> float:
    """Return the time lost in turning from direction (`dx0`, `dy0`) to (`dx1`, `dy1`).

    It is 0 if either vector has zero length.
    """
    angle = _approximate_atan2(abs(dx0 * dy1 - dy0 * dx1), dx0 * dx1 + dy0 * dy1 + 1e-18)
    return angle * (field.turn_s_rad + field.turn_s_rad2 * angle)


@lean_kernel
def _approximate_atan2(y: float, x: float) -> float:
    """Return atan2 for `y` >= 0 to 2e-5 rad (Abramowitz and Stegun, 4.4.47)."""
    ratio = min(y, abs(x)) / max(y, abs(x), 1e-300)
    square = ratio * ratio
    high_terms = 0.180141 + square * (-0.085133 + square * 0.0208351)
    angle = ratio * (0.999866 + square * (-0.3302995 + square * high_terms))
    angle = math.pi / 2 - angle if y > abs(x) else angle
    return math.pi - angle if x < 0 else angle


@kernel
def evaluate_path(field: DistanceField, path: Floats) -> tuple[Floats, Floats]:
    """Return the travel time (s) and minimum clearance (m) of each segment of `path` (n, 2).

    A segment's time includes the turn into it.
    """
    seconds, min_clearance_m = np.empty(len(path) - 1), np.empty(len(path) - 1)
    dx, dy = 0.0, 0.0
    for i in range(len(path) - 1):
        x0, y0, x1, y1 = path[i, 0], path[i, 1], path[i + 1, 0], path[i + 1, 1]
        seconds[i], min_clearance_m[i] = evaluate_segment(field, x0, y0, x1, y1)
        seconds[i] += compute_turn_s(field, dx, dy, x1 - x0, y1 - y0)
        dx, dy = x1 - x0, y1 - y0
    return seconds, min_clearance_m
