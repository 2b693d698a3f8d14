"""Local path optimisation by stochastic hill climbing on two points at a time.

The cost is the driving and turning time minus the reward for the floor that is cleaned. This one
cost trims overlapping lanes, rounds corners, bends transits over uncleaned stripes, and keeps the
path at the edge gap from the measured edges.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.costmap.distance_field import DistanceField, compute_turn_s, evaluate_segment
from mtrl_ros.planning.coverage.tour.grid import (
    SIMD_LANES,
    CoverageGrid,
    create_grid,
    get_column_range,
    get_row_range,
    get_sample_point,
    rasterise_segment,
)

_MUTATIONS_PER_SPAN = 24  # Tuned; trades planning time against driving time.
_SEARCH_MARGIN_M = 0.08  # Uncovered cells are considered up to this far beyond the tool.
_POINT_COST_S = 0.03  # A cost for each point, which keeps paths simple.
_MIN_SEGMENT_M = 0.05  # A shorter segment is penalised, as the driver cannot follow it.
_MIN_SAVING_S = 0.01  # A span that saves less is not optimised in the next round.
_MAX_CELLS = 20_000  # Buffer size. A span with more uncovered cells nearby is left unchanged.
_LISTED = -1  # a temporary pass count, so that a cell near two segments is listed once
_MAX_SPAN_POINTS = 7  # Two fixed points at each end, and up to three that move.
# Tables for a mutation's random displacement: its length is log-uniform from 4 mm to 16 cm.
_STEPS_M = np.geomspace(0.004, 0.16, 256)
_ANGLES_RAD = (np.arange(256) + 0.5) * math.tau / 256
_COSINES, _SINES = np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)


def optimise_route(field: DistanceField, path: Floats, rounds: int) -> Floats:
    """Optimise all of `path` (n, 2) for travel time in `field` alone, in `rounds` passes."""
    empty_grid = create_grid(GridWindow(CELL_M, 0, 0, 0, 0), np.zeros((0, 0), bool), 0.0)
    return optimise_path(field, empty_grid, path, np.ones(len(path), bool), rounds, 0)[0]


@kernel
def optimise_path(
    field: DistanceField, grid: CoverageGrid, path: Floats, active: Mask, rounds: int, seed: int
) -> tuple[Floats, Mask]:
    """Optimise `path` around its `active` points, spreading to the neighbours of improved points.

    Args:
        field: Gives clearance and travel time.
        grid: Must hold all but the first segment of `path`, and is updated in place.
        path: Points (n, 2). The first two and the last are fixed.
        active: Mask (n,) of the points to start from.
        rounds: The number of passes over the path.
        seed: Seeds the mutations.

    Returns:
        The new path, and a mask of its points that are worth another round.
    """
    np.random.seed(seed)  # noqa: NPY002
    path, active = path.copy(), active.copy()
    cells = np.empty((4, _MAX_CELLS + SIMD_LANES), np.float32)  # x, y, row and column
    span, candidate = np.empty((_MAX_SPAN_POINTS, 2)), np.empty((_MAX_SPAN_POINTS, 2))
    for _ in range(rounds):
        # Points move from `path` to `output` as the pass advances.
        output, next_active = np.empty((3 * len(path), 2)), np.zeros(3 * len(path), np.bool_)
        count = i = min(2, len(path))
        for point in range(count):
            _copy_point(path, point, output, point)
        while i < len(path) - 1:
            if not (active[i] or active[i + 1]):
                _copy_point(path, i, output, count)
                count, i = count + 1, i + 1
                continue
            movable = min(2, len(path) - 1 - i)
            size = movable + 4
            _copy_point(output, count - 2, span, 0)
            _copy_point(output, count - 1, span, 1)
            for point in range(movable + 2):
                _copy_point(path, min(i + point, len(path) - 1), span, 2 + point)
            size, saved_s = _optimise_span(field, grid, span, size, candidate, cells)
            i += movable
            # The last movable point is optimised again, with its other neighbour.
            carried = int(size > 4 and movable == 2 and i < len(path) - 1)
            next_active[count - 1] |= saved_s > _MIN_SAVING_S
            for point in range(2, size - 2 - carried):
                _copy_point(span, point, output, count)
                next_active[count] |= saved_s > _MIN_SAVING_S
                count += 1
            next_active[count] |= saved_s > _MIN_SAVING_S
            if carried:
                i -= 1
                _copy_point(span, size - 3, path, i)
        if i < len(path):
            _copy_point(path, i, output, count)
            count += 1
        path, active = output[:count], next_active[:count]
    return path, active


@lean_kernel
def _copy_point(source: Floats, source_index: int, target: Floats, target_index: int) -> None:
    target[target_index, 0], target[target_index, 1] = (
        source[source_index, 0],
        source[source_index, 1],
    )


@lean_kernel
def _optimise_span(
    field: DistanceField,
    grid: CoverageGrid,
    span: Floats,
    size: int,
    candidate: Floats,
    cells: Floats,
) -> tuple[int, float]:
    """Hill-climb on the first `size` points of `span` in place. Return new size and time saved."""
    _rasterise_span(grid, span, size, -1)
    count = _collect_uncovered_cells(grid, span, size, cells)
    covered = _count_covered(span, size, cells, count, grid.radius_m)
    initial_cost = best_cost = (
        _compute_span_cost_s(field, span, size, math.inf) - grid.reward_s * covered
    )
    for _ in range(_MUTATIONS_PER_SPAN if count < _MAX_CELLS else 0):
        new_size = _mutate_span(span, size, candidate)
        cost = -grid.reward_s * _count_covered(candidate, new_size, cells, count, grid.radius_m)
        cost += _compute_span_cost_s(field, candidate, new_size, best_cost - cost)
        if cost < best_cost:
            best_cost, size = cost, new_size
            for point in range(size):
                _copy_point(candidate, point, span, point)
    _rasterise_span(grid, span, size, 1)
    return size, initial_cost - best_cost


@lean_kernel
def _rasterise_span(grid: CoverageGrid, span: Floats, size: int, increment: int) -> None:
    for i in range(1, size - 2):
        x0, y0, x1, y1 = span[i, 0], span[i, 1], span[i + 1, 0], span[i + 1, 1]
        rasterise_segment(grid, x0, y0, x1, y1, increment)


@lean_kernel
def _collect_uncovered_cells(grid: CoverageGrid, span: Floats, size: int, cells: Floats) -> int:
    """Fill `cells` with the uncovered target cells near `span`, relative to `span[1]`.

    Returns their count.
    """
    reach_m, count, passes = grid.radius_m + _SEARCH_MARGIN_M, 0, grid.passes
    for i in range(1, size - 2):
        x0, y0, x1, y1 = span[i, 0], span[i, 1], span[i + 1, 0], span[i + 1, 1]
        for row in range(*get_row_range(grid, y0, y1, reach_m)):
            for column in range(*get_column_range(grid, row, x0, y0, x1, y1, reach_m)):
                cell = unsigned(row), unsigned(column)
                if (passes[cell] == 0) & grid.target[cell] & (count < _MAX_CELLS):
                    x, y = get_sample_point(grid, row, column)
                    slot, passes[cell] = unsigned(count), _LISTED
                    cells[0, slot], cells[1, slot] = x - span[1, 0], y - span[1, 1]
                    cells[2, slot], cells[3, slot] = row, column
                    count += 1
    for listed in range(count):
        passes[unsigned(cells[2, listed]), unsigned(cells[3, listed])] = 0
    for padding in range(count, count + SIMD_LANES):
        cells[0, padding] = cells[1, padding] = 1e6  # out of reach of any segment
    return count


@lean_kernel
def _count_covered(span: Floats, size: int, cells: Floats, count: int, radius_m: float) -> int:
    """Count the `cells` that `span` covers. It is branch-free float32, so that it vectorises."""
    zero, one = np.float32(0), np.float32(1)

    def get_segment(i: int) -> tuple[np.float32, np.float32, np.float32, np.float32, np.float32]:
        i = min(i, size - 3)
        dx, dy = span[i + 1, 0] - span[i, 0], span[i + 1, 1] - span[i, 1]
        x, y = span[i, 0] - span[1, 0], span[i, 1] - span[1, 1]
        scale = 1 / (dx * dx + dy * dy + 1e-12)
        return np.float32(x), np.float32(y), np.float32(dx), np.float32(dy), np.float32(scale)

    def covers(line: tuple[np.float32, ...], cell: int) -> bool:
        x, y = cells[0, unsigned(cell)] - line[0], cells[1, unsigned(cell)] - line[1]
        fraction = (x * line[2] + y * line[3]) * line[4]
        fraction = fraction if fraction > zero else zero
        fraction = fraction if fraction < one else one
        x, y = x - fraction * line[2], y - fraction * line[3]
        return bool(x * x + y * y <= np.float32(radius_m**2))

    a, b, c, d = get_segment(1), get_segment(2), get_segment(3), get_segment(4)
    total, padded_count = np.int32(0), (count + SIMD_LANES - 1) & -SIMD_LANES
    if size < _MAX_SPAN_POINTS:  # `d` repeats `c`
        for cell in range(padded_count):
            is_covered = covers(a, cell) | covers(b, cell) | covers(c, cell)
            total = np.int32(total + np.int32(is_covered))
    else:
        for cell in range(padded_count):
            is_covered = covers(a, cell) | covers(b, cell) | covers(c, cell) | covers(d, cell)
            total = np.int32(total + np.int32(is_covered))
    return int(total)


@lean_kernel
def _compute_span_cost_s(field: DistanceField, span: Floats, size: int, cutoff_s: float) -> float:
    """Return the time of the inner segments and turns of `span`; may be inf past `cutoff_s`."""
    total, lower_bound_s = _POINT_COST_S * size, 0.0
    for i in range(1, size - 1):
        x, y = span[i, 0], span[i, 1]
        dx, dy = span[i + 1, 0] - x, span[i + 1, 1] - y
        total += compute_turn_s(field, x - span[i - 1, 0], y - span[i - 1, 1], dx, dy)
        if i < size - 2:
            length_m = math.sqrt(dx * dx + dy * dy)
            total += 10 * max(_MIN_SEGMENT_M - length_m, 0.0)
            lower_bound_s += length_m * field.min_pace_s_m
    if total + lower_bound_s > cutoff_s:
        return math.inf
    for i in range(1, size - 2):
        x0, y0, x1, y1 = span[i, 0], span[i, 1], span[i + 1, 0], span[i + 1, 1]
        total += evaluate_segment(field, x0, y0, x1, y1)[0]
    return total


@lean_kernel
def _mutate_span(span: Floats, size: int, candidate: Floats) -> int:
    """Copy `span` to `candidate` with a random mutation, and return the new size.

    A point is removed, inserted or moved, or all inner points are moved together.
    """
    mode, pick, scale, angle = _draw_uniform(), _draw_uniform(), _draw_uniform(), _draw_uniform()
    step_m, direction = _STEPS_M[int(scale * len(_STEPS_M))], int(angle * len(_COSINES))
    dx, dy = step_m * _COSINES[direction], step_m * _SINES[direction]
    point = 2 + int(pick * (size - 4))
    if size == 4 or (mode < 0.12 and size < _MAX_SPAN_POINTS):
        point = 2 + int(pick * (size - 3))
        for i in range(size):
            _copy_point(span, i, candidate, i + (i >= point))
        fraction = _draw_uniform()
        for axis, shift in enumerate((dx, dy)):
            before, after = span[point - 1, axis], span[point, axis]
            candidate[point, axis] = before + fraction * (after - before) + shift
        return size + 1
    if mode < 0.26:
        for i in range(size - 1):
            _copy_point(span, i + (i >= point), candidate, i)
        if mode < 0.19 and point < size - 3:  # Merge the point with the next one instead.
            candidate[point, 0] = (candidate[point, 0] + span[point, 0]) / 2 + dx / 2
            candidate[point, 1] = (candidate[point, 1] + span[point, 1]) / 2 + dy / 2
        return size - 1
    for i in range(size):
        _copy_point(span, i, candidate, i)
    if mode < 0.55:  # Move along an adjacent segment, which keeps its direction.
        other = point + (1 if mode < 0.405 else -1)
        ax, ay = span[other, 0] - span[point, 0], span[other, 1] - span[point, 1]
        stride = math.copysign(step_m, dx) / (math.sqrt(ax * ax + ay * ay) + 1e-9)
        dx, dy = ax * stride, ay * stride
    for i in range(2, size - 2):
        if i == point or mode > 0.85:
            candidate[i, 0] += dx
            candidate[i, 1] += dy
    return size


@lean_kernel
def _draw_uniform() -> float:
    return np.random.random()  # noqa: NPY002
