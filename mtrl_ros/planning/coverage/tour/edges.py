"""Generates the strokes that follow walls and furniture."""

import math
from typing import cast

import numpy as np
from contourpy import FillType, LineType, SerialContourGenerator, ZInterp

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.kernels import kernel, unsigned
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.planning.costmap.distance_field import DistanceField
from mtrl_ros.planning.coverage.tour.grid import CoverageGrid, find_missed_cells
from mtrl_ros.planning.polyline import compute_arc_lengths, find_runs, simplify_path, subdivide_path

_PIECE_M = 1.6  # Tuned: shorter pieces give the tour more options, and more strokes to order.
_CONTOUR_TOLERANCE_M = 0.01  # Simplification tolerance, about the lidar's range noise.
# Fraction of the tool's radius that counts, as cells at its very edge may be missed.
_REACH_FRACTION = 0.9
_MIN_MISSED_CELLS = 3  # Fewer missed cells are noise in the edge.
_MIN_STROKE_M = 1e-3  # A shorter stroke has no reliable direction.


def find_edge_strokes(
    window: GridWindow,
    clearance_m: Floats,
    field: DistanceField,
    grid: CoverageGrid,
    drivable: Mask,
) -> list[Floats]:
    """Return the parts of the edge-following contour that have missed floor on the obstacle's side.

    The contour is that of `clearance_m` at `field.edge_clearance_m`, within `drivable`. Those
    arrays and `grid` are on `window`.
    """
    # Floor just outside the contour is left to the lanes, whose ends reach it.
    edge_band = find_missed_cells(grid) & (clearance_m < field.edge_clearance_m - grid.radius_m / 3)
    if not edge_band.any():
        return []
    strokes = []
    # Only contours within the tool's reach of `edge_band` are useful.
    band_rows = np.flatnonzero(edge_band.any(axis=1))
    band_columns = np.flatnonzero(edge_band.any(axis=0))
    corners = window.compute_centres(band_rows[[0, -1]], band_columns[[0, -1]])
    near_band = window.crop_to_points(corners, grid.radius_m + 2 * window.cell_m)
    for contour in _find_contours(
        near_band, clearance_m[window.get_slices(near_band)], field.edge_clearance_m
    ):
        rows, columns = window.compute_indices(contour)
        useful = _has_cells_near(
            edge_band, rows, columns, int(_REACH_FRACTION * grid.radius_m / window.cell_m)
        )
        for start, end in find_runs(useful & drivable[rows, columns]):
            if end - start > 1:
                strokes += _split_contour(simplify_path(contour[start:end], _CONTOUR_TOLERANCE_M))
    return strokes


def _find_contours(window: GridWindow, clearance_m: Floats, level_m: float) -> list[Floats]:
    """Return the lines, each (n, 2), along which `clearance_m` equals `level_m`."""
    xs, ys = np.empty((2, *window.shape))
    xs[:], ys.T[:] = window.compute_axes()
    # The checks in `contourpy.contour_generator` take several times as long as the tracing.
    generator = SerialContourGenerator(
        xs,
        ys,
        np.asarray(clearance_m, float),
        None,  # type: ignore[arg-type]  # no mask
        corner_mask=False,
        line_type=LineType.Separate,
        fill_type=FillType.OuterOffset,
        quad_as_tri=False,
        z_interp=ZInterp.Linear,
    )
    return cast(list[Floats], generator.lines(level_m))


def _split_contour(path: Floats) -> list[Floats]:
    """Split `path` into pieces of about `_PIECE_M`, so that a tour may leave it between them."""
    path = subdivide_path(path, np.full(len(path) - 1, _PIECE_M))
    along_m = compute_arc_lengths(path).tolist()
    pieces, start = [], 0
    for end in range(1, len(path)):
        shorter_m = min(along_m[end] - along_m[start], 2 * (along_m[-1] - along_m[end]))
        if end == len(path) - 1 or shorter_m >= _PIECE_M / 2:
            pieces.append(path[start : end + 1])
            start = end
    return pieces if along_m[-1] > _MIN_STROKE_M else []


@kernel
def _has_cells_near(mask: Mask, rows: Ints, columns: Ints, radius: int) -> Mask:
    """Return, for each given cell, whether `mask` has enough cells set within `radius` cells."""
    result = np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        count = 0
        for row in range(max(rows[i] - radius, 0), min(rows[i] + radius + 1, mask.shape[0])):
            half = int(math.sqrt(radius**2 - (row - rows[i]) ** 2))
            for column in range(
                max(columns[i] - half, 0), min(columns[i] + half + 1, mask.shape[1])
            ):
                count += mask[unsigned(row), unsigned(column)]
            if count >= _MIN_MISSED_CELLS:
                break
        result[i] = count >= _MIN_MISSED_CELLS
    return result
