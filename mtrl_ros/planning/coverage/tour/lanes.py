"""Selects straight lanes over open floor by greedy set cover, along the room's two main axes."""

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.common.raster import GridWindow

_ROWS_PER_LANE = 11  # Odd, and about one grid cell each for the reference robot.
_HALF_LANE = _ROWS_PER_LANE // 2
_FLUSH_BONUS = 0.5  # Bonus for adjoining covered floor, which leaves no stripe between.
# Cells within this range of clearance vote on the walls' direction. Closer ones show rasterisation
# steps, and further ones the ridges between walls.
_MIN_VOTE_CLEARANCE_M, _MAX_VOTE_CLEARANCE_M = 0.1, 0.3
_OUTLIER_RAD = 0.8  # In quadrupled angle: votes over 11° from the mean are dropped.
_REFINEMENTS = 3  # Iterations of that trimmed mean, which converges quickly.


def estimate_main_direction(clearance_m: Floats) -> float:
    """Return the dominant edge direction of the grid `clearance_m`, in radians modulo π/2."""
    sampled_m = clearance_m[::2, ::2]
    rise, run = np.gradient(sampled_m)
    voters = (sampled_m > _MIN_VOTE_CLEARANCE_M) & (sampled_m < _MAX_VOTE_CLEARANCE_M)
    normals = np.asarray(run + 1j * rise)[voters]
    # At four times the angle, directions that are a right angle apart agree.
    votes = np.abs(normals) * np.exp(4j * np.angle(normals))
    mean = votes.sum()
    for _ in range(_REFINEMENTS):
        mean = votes[np.abs(np.angle(votes * np.conj(mean))) < _OUTLIER_RAD].sum()
    return float(np.angle(mean)) / 4


def select_lanes(
    window: GridWindow,
    missing: Mask,
    drivable: Mask,
    *,
    direction: float,
    width_m: float,
    reward_m_per_m2: float,
    entry_costs_m: tuple[float, float],
) -> list[Floats]:
    """Return the profitable lanes, each as two points (2, 2) in the map frame.

    Args:
        window: The window of both masks.
        missing: The cells to cover.
        drivable: The cells that the robot's centre may be on.
        direction: Lanes run along or across this angle, in radians.
        width_m: The width of a lane.
        reward_m_per_m2: The reward for covered floor, in metres of driving.
        entry_costs_m: The cost in metres of entering a lane along `direction`, and one across it.
    """
    if not missing.any():
        return []
    pitch_m = width_m / _ROWS_PER_LANE
    rotated = Pose(0.0, 0.0, -direction).transform_points(
        window.compute_centres(*np.divmod(np.flatnonzero(missing), window.columns))
    )
    axes = np.ascontiguousarray(rotated.T)
    low, high = axes.min(axis=1) - width_m, axes.max(axis=1) + width_m
    columns, rows = np.ceil((high - low) / pitch_m).astype(int)
    origin = Pose(0.0, 0.0, direction).compose(Pose(*low))
    corner = (
        (origin.x - window.corner[0]) / window.cell_m,
        (origin.y - window.corner[1]) / window.cell_m,
    )
    step = pitch_m / window.cell_m * np.cos(direction), pitch_m / window.cell_m * np.sin(direction)
    lanes = _cover_greedily(
        _resample_mask(missing, rows, columns, *corner, *step),
        _resample_mask(drivable, rows, columns, *corner, *step),
        reward_m_per_m2 * pitch_m,
        np.array(entry_costs_m) / pitch_m,
    )
    return list(origin.transform_points(lanes * pitch_m))


@kernel
def _resample_mask(
    mask: Mask, rows: int, columns: int, x: float, y: float, cos: float, sin: float
) -> Mask:
    """Sample `mask` on a rotated raster with origin (`x`, `y`) and step (`cos`, `sin`) in cells."""
    rotated = np.zeros((rows, columns), np.bool_)
    for row in range(rows):
        for column in range(columns):
            u, v = x + cos * column - sin * row, y + sin * column + cos * row
            if 0 <= u < mask.shape[1] and 0 <= v < mask.shape[0]:
                rotated[row, column] = mask[unsigned(int(v)), unsigned(int(u))]
    return rotated


@lean_kernel
def _update_gains(gains: Ints, row: int, column: int, increment: int) -> None:
    """Add `increment` to the gain of every lane that would cover the cell (`row`, `column`)."""
    for lane in range(max(row - _HALF_LANE, 0), min(row + _HALF_LANE + 1, len(gains))):
        gains[unsigned(lane), unsigned(column)] += increment


@lean_kernel
def _find_best_run(
    missing: Mask, drivable: Mask, gains: Ints, row: int, reward: float, entry_cost: float
) -> tuple[float, int, int]:
    """Return the score, first column and last column of the best profitable run in `row`."""
    best = (0.0, 0, 0)
    profit = peak = 0.0
    start = end = cells = flush = peak_cells = peak_flush = 0
    for column in range(gains.shape[1] + 1):
        is_drivable = column < gains.shape[1] and drivable[row, column]
        if is_drivable:
            profit += gains[row, column] * reward - 1
            cells += gains[row, column]
            if gains[row, column]:
                flush += (
                    missing[row - _HALF_LANE, column] and not missing[row - _HALF_LANE - 1, column]
                ) or (
                    missing[row + _HALF_LANE, column] and not missing[row + _HALF_LANE + 1, column]
                )
            if profit > peak:
                peak, end, peak_cells, peak_flush = profit, column, cells, flush
        if not is_drivable or profit <= max(peak - entry_cost, 0.0):
            score = (
                (peak_cells + _FLUSH_BONUS * peak_flush) / (end - start + 1 + entry_cost)
                if peak > entry_cost
                else 0
            )
            if score > best[0]:
                best = (score, start, end)
            profit = peak = 0.0
            start, cells, flush = column + 1, 0, 0
    return best


@kernel
def _cover_greedily(missing: Mask, drivable: Mask, reward: float, entry_costs: Floats) -> Floats:
    """Select the best lane and mark its floor as covered, until no lane is profitable.

    Lengths are in cells, and `reward` is the driving distance that one cell of floor justifies.
    Pairs hold the lanes along and across. `gains` counts the missing cells under the tool.
    """
    uncovered, free = (missing, missing.T.copy()), (drivable, drivable.T.copy())
    gains = (np.zeros(uncovered[0].shape, np.int8), np.zeros(uncovered[1].shape, np.int8))
    side = max(missing.shape)
    scores, runs = np.zeros((2, side)), np.zeros((2, side, 2), np.int64)
    stale = np.zeros((2, side), np.bool_)

    def update_cell(row: int, column: int, increment: int) -> None:
        uncovered[0][row, column] = uncovered[1][column, row] = increment > 0
        _update_gains(gains[0], row, column, increment)
        _update_gains(gains[1], column, row, increment)
        stale[0, max(row - _HALF_LANE - 1, 0) : row + _HALF_LANE + 2] = True
        stale[1, max(column - _HALF_LANE - 1, 0) : column + _HALF_LANE + 2] = True

    for row in range(missing.shape[0]):
        for column in range(missing.shape[1]):
            if missing[row, column]:
                update_cell(row, column, 1)
    lanes = np.empty((missing.size // _ROWS_PER_LANE + 1, 2, 2))
    for count in range(len(lanes)):
        best_axis, row = 0, 0
        for axis in range(2):
            for line in range(_HALF_LANE + 1, len(uncovered[axis]) - _HALF_LANE - 1):
                if stale[axis, line]:
                    stale[axis, line] = False
                    scores[axis, line], runs[axis, line, 0], runs[axis, line, 1] = _find_best_run(
                        uncovered[axis], free[axis], gains[axis], line, reward, entry_costs[axis]
                    )
                if scores[axis, line] > scores[best_axis, row]:
                    best_axis, row = axis, line
        if scores[best_axis, row] <= 0:
            return lanes[:count]
        start, end = runs[best_axis, row, 0], runs[best_axis, row, 1]
        for across in range(row - _HALF_LANE, row + _HALF_LANE + 1):
            for along in range(start, end + 1):
                if uncovered[best_axis][across, along]:
                    update_cell(along if best_axis else across, across if best_axis else along, -1)
        # The round tool extends past the lane's ends.
        trim = min(_HALF_LANE / 2, (end - start) / 2 - 0.5)
        lanes[count, 0, best_axis], lanes[count, 1, best_axis] = start + trim, end - trim
        lanes[count, 0, 1 - best_axis] = lanes[count, 1, 1 - best_axis] = row
    return lanes
