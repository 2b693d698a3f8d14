"""Edge maps for scan matching, built from the map, the memory or today's scans."""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.sensing import RANGE_NOISE_M
from mtrl_ros.localisation.surfaces import NOISE, NORMAL_X, NORMAL_Y, X, Y

CELL_M = 0.05
_DECAY = 0.98  # Applied to a cell's sums at each new point, so that today's edges can shift.


class EdgeMap(NamedTuple):
    """A grid of the mean edge position and normal in each cell, for sub-cell accuracy."""

    # (rows, columns, 5): the weight, the weighted sums of x and y (in cells, from the cell's
    # centre), and the weighted sums of the normal's x and y.
    sums: Floats
    corner: Floats  # The x and y of the grid's corner.
    # Scalar: how far the edges protrude from the true surfaces, as a map's thick walls do.
    inflation_m: Floats

    @classmethod
    def create_empty(cls, window: GridWindow) -> "EdgeMap":
        """Return an edge map on `window` with no edges."""
        return cls(np.zeros((*window.shape, 5), np.float32), np.array(window.corner), np.zeros(1))

    @classmethod
    def from_masks(cls, free: Mask, occupied: Mask, cell_m: float, origin: Pose) -> "EdgeMap":
        """Return the boundaries between the `free` and `occupied` cells of a grid at `origin`."""
        faces = np.concatenate(
            [_extract_faces(free, occupied, axis, side) for axis in (0, 1) for side in (-1, 1)]
        )
        if not len(faces):
            return EMPTY_EDGE_MAP
        faces[:, :2] *= cell_m
        edges = cls.create_empty(
            GridWindow.from_points(origin.transform_points(faces[:, :2]), CELL_M, 2 * CELL_M)
        )
        edges.add_surfaces(faces, origin)
        return edges

    def copy_to_window(self, window: GridWindow) -> "EdgeMap":
        """Return a new edge map on `window` with the edges that lie in it."""
        column, row = np.rint(self.corner / CELL_M).astype(int).tolist()
        source_window, result = (
            GridWindow(CELL_M, row, column, *self.sums.shape[:2]),
            EdgeMap.create_empty(window),
        )
        overlap = source_window.intersection(window)
        result.sums[window.get_slices(overlap)] = self.sums[source_window.get_slices(overlap)]
        return result

    def add_surfaces(self, surfaces: Floats, pose: Pose) -> None:
        """Accumulate body-frame `surfaces` (n, 6) observed from `pose`."""
        _accumulate_surfaces(self.sums, self.corner, surfaces, *pose)


EMPTY_EDGE_MAP = EdgeMap.create_empty(GridWindow(CELL_M, 0, 0, 1, 1))


def _extract_faces(free: Mask, occupied: Mask, axis: int, side: int) -> Floats:
    """Return the faces whose normals point to `side` along `axis`, as surfaces in cell units."""
    low, high = ((slice(None),) * axis + (part,) for part in (slice(None, -1), slice(1, None)))
    cells = np.argwhere(occupied[low] & free[high] if side > 0 else free[low] & occupied[high])
    faces = np.zeros((len(cells), 6))
    faces[:, :2], faces[:, NOISE] = cells[:, ::-1] + 0.5, RANGE_NOISE_M
    faces[:, Y - axis] += 0.5
    faces[:, NORMAL_Y - axis] = side
    return faces


@kernel
def _accumulate_surfaces(
    sums: Floats, corner: Floats, surfaces: Floats, x: float, y: float, yaw: float
) -> None:
    cos, sin = np.cos(yaw), np.sin(yaw)
    for surface in surfaces:
        u = (x + cos * surface[X] - sin * surface[Y] - corner[0]) / CELL_M
        v = (y + sin * surface[X] + cos * surface[Y] - corner[1]) / CELL_M
        if not (0 <= u < sums.shape[1] and 0 <= v < sums.shape[0]):
            continue
        row, column = int(v), int(u)
        nx = cos * surface[NORMAL_X] - sin * surface[NORMAL_Y]
        ny = sin * surface[NORMAL_X] + cos * surface[NORMAL_Y]
        weight = (RANGE_NOISE_M / surface[NOISE]) ** 2
        for channel, value in enumerate((1.0, u - column - 0.5, v - row - 0.5, nx, ny)):
            sums[row, column, channel] = _DECAY * sums[row, column, channel] + weight * value
