"""Counts how often the tool passes over each floor cell along a path.

A cell is passed if its sample point is, as in `ToolGeometry.rasterise_sweep`.
"""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.disc_sweep import compute_sample_point
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.mapping.update import CELL_M
from mtrl_ros.planning.polyline import compute_distance_sq

CELL_M2 = CELL_M**2
_CELLS_PER_M = 1 / CELL_M
SIMD_LANES = 8  # float32 values in a vector register; inner loops are padded to a multiple of it
_MAX_PASSES = 30_000  # The counts are int16, and must not overflow.


class CoverageGrid(NamedTuple):
    """The floor to clean and the tool's pass counts, as a tuple for Numba kernels."""

    target: Mask  # The floor that is still to be cleaned.
    passes: Ints
    row: int  # With `column`, the first cell of the grid's window.
    column: int
    radius_m: float  # The tool's radius.
    reward_s: float  # The reward for cleaning one cell, in seconds of driving.


def create_grid(
    window: GridWindow, target: Mask, radius_m: float, reward_s: float = 0.0
) -> CoverageGrid:
    """Return a grid on `window` without passes, for the mask `target` and a tool of `radius_m`.

    `reward_s` is the reward for each cleaned cell.
    """
    passes = np.zeros(window.shape, np.int16)
    return CoverageGrid(
        np.ascontiguousarray(target), passes, window.row, window.column, radius_m, reward_s
    )


def crop_grid(grid: CoverageGrid, window: GridWindow) -> CoverageGrid:
    """Return a copy of the part of `grid` within `window`."""
    slices = GridWindow(CELL_M, grid.row, grid.column, *grid.passes.shape).get_slices(window)
    target, passes = grid.target[slices].copy(), grid.passes[slices].copy()
    return grid._replace(target=target, passes=passes, row=window.row, column=window.column)


def find_missed_cells(grid: CoverageGrid) -> Mask:
    """Return the target cells of `grid` that have no pass."""
    return np.asarray(grid.target & (grid.passes == 0))


@kernel
def count_missed(grid: CoverageGrid) -> int:
    """Return the number of target cells of `grid` that have no pass."""
    target, passes, count = grid.target.ravel(), grid.passes.ravel(), np.int32(0)
    for cell in range(len(passes)):
        count = np.int32(count + np.int32(target[cell] & (passes[cell] == 0)))
    return int(count)


@lean_kernel
def get_sample_point(grid: CoverageGrid, row: int, column: int) -> tuple[float, float]:
    """Return the sample point, in the map frame, of the cell (`row`, `column`) of `grid`."""
    return compute_sample_point(row + grid.row, column + grid.column, CELL_M)


@lean_kernel
def get_row_range(grid: CoverageGrid, y0: float, y1: float, reach_m: float) -> tuple[int, int]:
    """Return the range of rows within `reach_m` of a segment from `y0` to `y1`."""
    low = math.floor((min(y0, y1) - reach_m) * _CELLS_PER_M) - grid.row
    high = math.floor((max(y0, y1) + reach_m) * _CELLS_PER_M) - grid.row
    return max(low, 0), min(high + 1, grid.passes.shape[0])


@lean_kernel
def get_column_range(
    grid: CoverageGrid, row: int, x0: float, y0: float, x1: float, y1: float, reach_m: float
) -> tuple[int, int]:
    """Return a range of columns that has all cells of `row` within `reach_m` of a segment."""
    y, rise = (row + grid.row + 0.5) * CELL_M - y0, y1 - y0
    first, last = 0.0, 1.0
    if abs(rise) > 1e-9:
        first = min(max((y - reach_m - CELL_M / 2) * (1 / rise), 0.0), 1.0)
        last = min(max((y + reach_m + CELL_M / 2) * (1 / rise), 0.0), 1.0)
    x_first, x_last = x0 + first * (x1 - x0), x0 + last * (x1 - x0)
    low = math.floor((min(x_first, x_last) - reach_m) * _CELLS_PER_M) - grid.column
    high = math.floor((max(x_first, x_last) + reach_m) * _CELLS_PER_M) - grid.column
    return max(low, 0), min(high + 1, grid.passes.shape[1])


@lean_kernel
def rasterise_segment(
    grid: CoverageGrid, x0: float, y0: float, x1: float, y1: float, increment: int
) -> int:
    """Add one pass along a segment, or remove it if `increment` is -1.

    Returns the number of target cells that only this segment covers. The inner loop computes the
    sample points in cell units and single precision, with no branch, so that LLVM vectorises it.
    """
    target, passes = grid.target, grid.passes
    dx, dy = np.float32((x1 - x0) * _CELLS_PER_M), np.float32((y1 - y0) * _CELLS_PER_M)
    radius_squared = np.float32((grid.radius_m * _CELLS_PER_M) ** 2)
    unique_count, delta, own_count = np.int32(0), np.int16(increment), np.int16(increment < 0)
    for row in range(*get_row_range(grid, y0, y1, grid.radius_m)):
        first, last = get_column_range(grid, row, x0, y0, x1, y1, grid.radius_m)
        map_row, map_column = row + grid.row, first + grid.column
        left = np.float32(map_column + ((map_row * 5 & 7) + 0.5) / 8 - x0 * _CELLS_PER_M)
        bottom = np.float32(map_row + 0.5 / 8 - y0 * _CELLS_PER_M)
        for i in range(min((last - first + SIMD_LANES - 1) & -SIMD_LANES, passes.shape[1] - first)):
            x = left + np.float32(np.int32(i))
            y = bottom + np.float32(np.int32((map_column + i) * 3 & 7)) * np.float32(1 / 8)
            is_hit = compute_distance_sq(x, y, dx, dy) <= radius_squared
            cell = unsigned(row), unsigned(first + i)
            count = passes[cell]
            unique_count = np.int32(
                unique_count + np.int32(is_hit & target[cell] & (count == own_count))
            )
            is_unsaturated = (count < np.int16(_MAX_PASSES)) | (delta < 0)
            passes[cell] = np.int16(count + delta) if is_hit & is_unsaturated else count
    return int(unique_count)


@kernel
def rasterise_path(grid: CoverageGrid, path: Floats, increment: int) -> int:
    """Apply `rasterise_segment` with `increment` along `path`, and return the sum of its counts.

    Segments that end at a NaN point are skipped.
    """
    unique_count = 0
    for i in range(len(path) - 1):
        x0, y0, x1, y1 = path[i, 0], path[i, 1], path[i + 1, 0], path[i + 1, 1]
        if not math.isnan(x0 + x1):
            unique_count += rasterise_segment(grid, x0, y0, x1, y1, increment)
    return unique_count


@kernel
def rasterise_difference(grid: CoverageGrid, old: Floats, new: Floats) -> Mask:
    """Replace the path `old` by `new` in `grid`, rasterising only the segments that differ.

    The first segment of each is ignored. Returns a mask of the points of `new` on a new segment.
    """
    removed, changed = np.ones(len(old), np.bool_), np.zeros(len(new), np.bool_)
    endpoint_sums = old[1:] + old[:-1]
    for i in range(1, len(new) - 1):
        x0, y0, x1, y1 = new[i, 0], new[i, 1], new[i + 1, 0], new[i + 1, 1]
        for other in range(1, len(old) - 1):
            if (
                endpoint_sums[other, 0] == x0 + x1
                and endpoint_sums[other, 1] == y0 + y1
                and removed[other]
            ):
                removed[other] = False
                break
        else:
            rasterise_segment(grid, x0, y0, x1, y1, 1)
            changed[i] = changed[i + 1] = True
    for i in range(1, len(old) - 1):
        if removed[i]:
            rasterise_segment(grid, old[i, 0], old[i, 1], old[i + 1, 0], old[i + 1, 1], -1)
    return changed
