"""Computes the clearance of grid tiles from the sub-cell positions of obstacle edges.

Positions in these kernels are in cells from the window's corner. A cell that is blocked by
something other than the lidar, such as a contact or a camera, has its edge at its centre.
"""

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.mapping.cells import (
    BLOCKING,
    HIT_WEIGHT,
    HIT_X,
    HIT_Y,
    NEEDS_CLEARANCE,
    NEEDS_SEND,
    EvidenceGrid,
)
from mtrl_ros.mapping.update import CELL_M, TILE

_MIN_CHANGE_M = 0.003  # A smaller change of clearance is not sent to the planner.
# A cell with a smaller fraction of its neighbourhood's hits holds only noise.
_OUTLIER_FRACTION = 0.1


@lean_kernel
def compute_mean_hit(hits: Floats, row: int, column: int) -> tuple[float, float, float]:
    """Return the total weight, mean x and mean y of the `hits` around (`row`, `column`).

    The mean over those 3 by 3 cells estimates a point on the true edge.
    """
    weight, x, y = 0.0, 0.0, 0.0
    for up in range(-1, 2):
        for right in range(-1, 2):
            cell_weight = hits[row + up, column + right, HIT_WEIGHT]
            weight += cell_weight
            x += hits[row + up, column + right, HIT_X] + cell_weight * right
            y += hits[row + up, column + right, HIT_Y] + cell_weight * up
    scale = 1 / max(weight, 1e-6)
    return weight, column + 0.5 + x * scale, row + 0.5 + y * scale


@lean_kernel
def _estimate_edge_point(hits: Floats, row: int, column: int) -> tuple[float, float]:
    """Return the cell's own mean hit, which keeps corners sharp, unless its hits are outliers."""
    total_weight, x, y = compute_mean_hit(hits, row, column)
    weight = hits[row, column, HIT_WEIGHT]
    if weight > _OUTLIER_FRACTION * total_weight:
        return column + 0.5 + hits[row, column, HIT_X] / weight, row + 0.5 + hits[
            row, column, HIT_Y
        ] / weight
    return x, y


@lean_kernel
def _collect_edge_points(
    cells: EvidenceGrid, tile_row: int, tile_column: int, points: Floats
) -> int:
    """Fill `points` from a tile's solid cells that border on a free one. Return their count."""
    odds, hits, _, flags, _ = cells

    def is_free(row: int, column: int) -> bool:
        cell = unsigned(row), unsigned(column)
        return bool((odds[cell] <= 0) & (flags[cell] & BLOCKING == 0))

    count = 0
    for row in range(max(tile_row * TILE, 1), min((tile_row + 1) * TILE, odds.shape[0] - 1)):
        for column in range(
            max(tile_column * TILE, 1), min((tile_column + 1) * TILE, odds.shape[1] - 1)
        ):
            if is_free(row, column) or not (
                is_free(row - 1, column)
                | is_free(row + 1, column)
                | is_free(row, column - 1)
                | is_free(row, column + 1)
            ):
                continue
            x, y = column + 0.5, row + 0.5
            if not flags[row, column] & BLOCKING:
                x, y = _estimate_edge_point(hits, row, column)
            points[count, 0], points[count, 1] = x, y
            count += 1
    return count


@kernel
def find_tiles_near_change(tile_flags: Ints, reach: int) -> Ints:
    """Return the row and column, (n, 2), of each tile within `reach` of one marked REDRAW."""
    row_count, column_count = tile_flags.shape
    is_near = np.zeros(tile_flags.shape, np.bool_)
    for row in range(row_count):
        for column in range(column_count):
            if tile_flags[row, column] & NEEDS_CLEARANCE:
                rows = slice(max(row - reach, 0), row + reach + 1)
                is_near[rows, max(column - reach, 0) : column + reach + 1] = True
    tiles, count = np.empty((tile_flags.size, 2), np.int64), 0
    for row in range(row_count):
        for column in range(column_count):
            tiles[count, 0], tiles[count, 1] = row, column
            count += is_near[row, column]
    return tiles[:count]


@lean_kernel
def _update_minima(
    squares: Floats, xs: Floats, ys: Floats, points: Floats, count: int, row: int, column: int
) -> None:
    """Lower the squared distances of the tile at `row`, `column` to the first `count` `points`.

    `xs` and `ys` are the cell centres within a tile. Each pass over them takes four points.
    """

    def get_point(index: int) -> tuple[np.float32, np.float32]:
        index = min(index, count - 1)
        return np.float32(points[index, 0] - column * TILE), np.float32(
            points[index, 1] - row * TILE
        )

    def lower(minimum: np.float32, point: tuple[np.float32, np.float32], cell: int) -> np.float32:
        dx, dy = xs[cell] - point[0], ys[cell] - point[1]
        square = dx * dx + dy * dy
        return square if square < minimum else minimum

    for first in range(0, count, 4):
        a, b, c, d = (
            get_point(first),
            get_point(first + 1),
            get_point(first + 2),
            get_point(first + 3),
        )
        for cell in range(len(squares)):
            squares[cell] = lower(
                lower(lower(lower(squares[cell], a, cell), b, cell), c, cell), d, cell
            )


@kernel
def update_clearance(cells: EvidenceGrid, clearance_m: Floats, tiles: Ints, reach: int) -> None:
    """Recompute `clearance_m` in `tiles` (n, 2) from the edges in `cells` within `reach` tiles.

    Only tiles that change by more than `_MIN_CHANGE_M` are written, and flagged NEEDS_SEND.
    """
    tile_flags = cells.tile_flags
    points = np.empty((TILE * TILE, 2), np.float32)
    distances_sq = np.empty((len(tiles), TILE * TILE), np.float32)
    distances_sq[:] = (reach * TILE) ** 2
    tile_index = np.full(tile_flags.shape, -1, np.int32)
    xs, ys = np.empty(TILE * TILE, np.float32), np.empty(TILE * TILE, np.float32)
    for cell in range(TILE * TILE):
        xs[cell], ys[cell] = cell % TILE + 0.5, cell // TILE + 0.5
    for index in range(len(tiles)):
        tile_index[tiles[index, 0], tiles[index, 1]] = index
    for source_row in range(tile_flags.shape[0]):
        for source_column in range(tile_flags.shape[1]):
            count = -1
            for row in range(
                max(source_row - reach, 0), min(source_row + reach + 1, len(tile_index))
            ):
                for column in range(
                    max(source_column - reach, 0),
                    min(source_column + reach + 1, tile_flags.shape[1]),
                ):
                    if tile_index[row, column] < 0:
                        continue
                    if count < 0:
                        count = _collect_edge_points(cells, source_row, source_column, points)
                    _update_minima(
                        distances_sq[tile_index[row, column]], xs, ys, points, count, row, column
                    )
    for index in range(len(tiles)):
        _write_tile(cells, clearance_m, tiles[index, 0], tiles[index, 1], distances_sq[index])


@lean_kernel
def _write_tile(
    cells: EvidenceGrid, clearance_m: Floats, tile_row: int, tile_column: int, values: Floats
) -> None:
    """Convert `values` from squared cells to metres, and store them if the tile has changed."""
    odds, _, _, flags, tile_flags = cells
    top, left, has_changed = tile_row * TILE, tile_column * TILE, False
    for cell in range(len(values)):
        values[cell] = np.sqrt(values[cell]) * np.float32(CELL_M)
    for i in range(TILE):
        for j in range(TILE):
            row, column, index = unsigned(top + i), unsigned(left + j), unsigned(i * TILE + j)
            is_solid = (odds[row, column] > 0) | (flags[row, column] & BLOCKING > 0)
            new_m, old_m = np.float32(0) if is_solid else values[index], clearance_m[row, column]
            is_relevant = (new_m > np.float32(2 * CELL_M)) | (old_m > np.float32(2 * CELL_M))
            has_changed |= is_relevant & (abs(new_m - old_m) > np.float32(_MIN_CHANGE_M))
            values[index] = new_m
    if has_changed:
        tile_flags[tile_row, tile_column] |= NEEDS_SEND
        for i in range(TILE):
            for j in range(TILE):
                clearance_m[unsigned(top + i), unsigned(left + j)] = values[unsigned(i * TILE + j)]
