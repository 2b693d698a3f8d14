"""Kernels that rasterise a disc-shaped tool.

Each cell is sampled at an offset that varies by row and by column. With samples on a regular grid,
a path optimiser would leave uncleaned stripes between them.
"""

import numpy as np

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned


@lean_kernel
def compute_sample_point(row: int, column: int, cell_m: float) -> tuple[float, float]:
    """Return x and y of the sample point of a cell of size `cell_m`, in the map frame.

    `row` and `column` count from the map frame's origin. Odd strides modulo 8 visit all eighths of
    a cell in turn.
    """
    x, y = column + ((row * 5 & 7) + 0.5) / 8, row + ((column * 3 & 7) + 0.5) / 8
    return x * cell_m, y * cell_m


@kernel
def sweep_disc(
    centres: Mask, first_row: int, first_column: int, cell_m: float, radius_m: float, swept: Mask
) -> None:
    """Set the cells of `swept` whose sample point is within `radius_m` of a cell of `centres`.

    Both masks are on the window of `cell_m` cells that starts at `first_row` and `first_column`.
    A disc is drawn only at the boundary of `centres`, from a mask for each of the 8 by 8 phases of
    the sample points.
    """
    row_count, column_count = centres.shape
    reach = int(radius_m * (1 / cell_m)) + 1
    side = 2 * reach + 1
    discs, is_built = np.empty((8, 8, side, side), np.bool_), np.zeros((8, 8), np.bool_)
    for row in range(1, row_count - 1):
        for column in range(1, column_count - 1):
            if not centres[unsigned(row), unsigned(column)]:
                continue
            swept[row, column] = True
            if (
                centres[row - 1, column]
                & centres[row + 1, column]
                & centres[row, column - 1]
                & centres[row, column + 1]
            ):
                continue
            top, left, phase = row - reach, column - reach, (row & 7, column & 7)
            if not is_built[phase]:
                is_built[phase] = True
                x0, y0 = (first_column + column + 0.5) * cell_m, (first_row + row + 0.5) * cell_m
                for i in range(side):
                    for j in range(side):
                        x, y = compute_sample_point(
                            first_row + top + i, first_column + left + j, cell_m
                        )
                        distance_sq = (x - x0) ** 2 + (y - y0) ** 2
                        discs[row & 7, column & 7, i, j] = distance_sq <= radius_m**2
            for i in range(max(-top, 0), min(side, row_count - top)):
                for j in range(max(-left, 0), min(side, column_count - left)):
                    inside = discs[row & 7, column & 7, unsigned(i), unsigned(j)]
                    swept[unsigned(top + i), unsigned(left + j)] |= inside
