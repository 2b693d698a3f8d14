"""Occupancy grid maps and their size limits."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import (
    parse_number,
    parse_numbers,
)
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow

FREE, OCCUPIED, UNKNOWN = 0, 100, -1  # as in nav_msgs/OccupancyGrid
MAX_PIXELS = 50_000_000  # This limit and the next three reject maps that would exhaust memory.
MAX_SIDE_PIXELS = 100_000
MAX_SIDE_M = 500.0
MAX_EXTENT_M2 = 20_000.0

Cells = NDArray[np.int8]


@dataclass(frozen=True)
class OccupancyMap:
    """A grid of FREE, OCCUPIED and UNKNOWN cells. `origin` is the outer corner of cell (0, 0)."""

    cells: Cells
    resolution_m: float
    origin: Pose

    @classmethod
    def from_occupancy(cls, values: Ints, resolution_m: float, origin: Pose) -> "OccupancyMap":
        """Threshold occupancy percentages `values` (rows, columns) as Nav2's map saver does.

        0 to 25 is FREE, 65 to 100 is OCCUPIED and the rest is UNKNOWN. Raises MtrlError if the
        size, `resolution_m` or `origin` is out of range.
        """
        check_pixel_count(*values.shape)
        cells = np.full(values.shape, UNKNOWN, np.int8)
        cells[(values >= 0) & (values <= 25)] = FREE
        cells[(values >= 65) & (values <= 100)] = OCCUPIED
        return cls(cells, parse_resolution(resolution_m), parse_origin(list(origin)))

    @property
    def free_m2(self) -> float:
        return float(np.count_nonzero(self.cells == FREE) * self.resolution_m**2)

    def sample_points(self, points: Floats) -> Cells:
        """Return the cell value at each of `points` (…, 2), or UNKNOWN outside the map."""
        rows, columns = self.compute_indices(points)
        inside = _is_in_bounds(rows, columns, self.cells.shape)
        values = np.full(inside.shape, UNKNOWN, np.int8)
        values[inside] = self.cells[rows[inside], columns[inside]]
        return values

    def compute_indices(self, points: Floats) -> tuple[Ints, Ints]:
        """Return the rows and columns of `points` (…, 2), which may be out of bounds."""
        local = Pose(yaw=-self.origin.yaw).transform_points(np.asarray(points) - self.origin[:2])
        index = np.floor(local / self.resolution_m).astype(np.int64)
        return index[..., 1], index[..., 0]

    def sample_window(self, window: GridWindow) -> Cells:
        """Return the cell value at each cell centre of `window`; a fast form of `sample_points`."""
        xs, ys = window.compute_axes()
        xs, ys = (xs - self.origin.x) / self.resolution_m, (ys - self.origin.y) / self.resolution_m
        cos, sin = math.cos(self.origin.yaw), math.sin(self.origin.yaw)
        padded = np.pad(self.cells, 1, constant_values=UNKNOWN)
        rows, columns = (
            np.add.outer(y_term + 1, x_term, dtype=np.float32).clip(0, size - 1).astype(np.int32)
            for y_term, x_term, size in (
                (ys * cos, -xs * sin, padded.shape[0]),
                (ys * sin, xs * cos, padded.shape[1]),
            )
        )
        return np.asarray(padded[rows, columns])

    def compute_occupied_mask(self, window: GridWindow) -> Mask:
        """Return the mask of `window` cells that contain an occupied pixel, keeping thin walls."""
        mask = np.asarray(self.sample_window(window) == OCCUPIED)
        if self.resolution_m < window.cell_m * math.sqrt(2):  # a pixel can lie between samples
            occupied = self.cells == OCCUPIED
            padded = np.pad(occupied, 1)
            interior = padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
            rows, columns = window.compute_indices(
                self.compute_centres(*np.nonzero(occupied & ~interior))
            )
            inside = _is_in_bounds(rows, columns, window.shape)
            mask[rows[inside], columns[inside]] = True
        return mask

    def compute_centres(self, rows: Ints, columns: Ints) -> Floats:
        """Return the map-frame centres (…, 2) of the cells at `rows` and `columns`."""
        return self.origin.transform_points(
            (np.stack((columns, rows), axis=-1) + 0.5) * self.resolution_m
        )

    def crop(self, keep_mask: Mask | None = None) -> "OccupancyMap":
        """Return a copy cropped to the bounding box of `keep_mask` (default: the known cells)."""
        keep_mask = self.cells != UNKNOWN if keep_mask is None else keep_mask
        rows, columns = np.flatnonzero(keep_mask.any(axis=1)), np.flatnonzero(keep_mask.any(axis=0))
        if not len(rows):
            return replace(self, cells=self.cells[:1, :1].copy())
        offset = Pose(int(columns[0]) * self.resolution_m, int(rows[0]) * self.resolution_m)
        cells = self.cells[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].copy()
        return OccupancyMap(cells, self.resolution_m, self.origin.compose(offset))

    def compute_floor_bounds(self) -> Floats:
        """Return [[min x, min y], [max x, max y]] of the free cells, or raise MtrlError if none."""
        free = self.cells == FREE
        rows = np.flatnonzero(free.any(axis=1))
        if not len(rows):
            raise MtrlError("the map has no free floor")
        # For any map rotation, the extremes are the first or last free cell of a row.
        first, last = free.argmax(axis=1), free.shape[1] - 1 - free[:, ::-1].argmax(axis=1)
        row_ends = self.compute_centres(np.r_[rows, rows], np.r_[first[rows], last[rows]])
        half_cell_m = self.resolution_m / 2
        return np.array([row_ends.min(axis=0) - half_cell_m, row_ends.max(axis=0) + half_cell_m])

    def check_floor(self) -> None:
        """Raise MtrlError if the map has no free cells, or too large an extent to fit in memory."""
        low, high = self.compute_floor_bounds()
        check_extent(*(high - low))


def is_same_map(first: OccupancyMap | None, second: OccupancyMap | None) -> bool:
    """Return whether `first` and `second` have equal cells and geometry, or are both None."""
    if first is None or second is None:
        return first is second
    is_aligned = (first.origin, first.resolution_m) == (second.origin, second.resolution_m)
    return is_aligned and np.array_equal(first.cells, second.cells)


def _is_in_bounds(rows: Ints, columns: Ints, shape: tuple[int, ...]) -> Mask:
    return np.asarray((rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1]))


def check_extent(width_m: float, height_m: float) -> None:
    """Raise MtrlError if `width_m` by `height_m` exceeds MAX_SIDE_M or MAX_EXTENT_M2."""
    if max(width_m, height_m) > MAX_SIDE_M or width_m * height_m > MAX_EXTENT_M2:
        raise MtrlError(
            f"the floor spans {width_m:.0f} m by {height_m:.0f} m; the limits are "
            f"{MAX_SIDE_M:.0f} m a side and {MAX_EXTENT_M2:,.0f} m²"
        )


def parse_resolution(value: object) -> float:
    """Parse `value` as a map resolution from 0.001 to 1 m, or raise MtrlError."""
    return parse_number(value, "resolution", 0.001, 1.0)


def parse_origin(value: object) -> Pose:
    """Parse `value` as a map origin [x, y, yaw], or raise MtrlError."""
    return Pose(*parse_numbers(value, "origin", "x, y, yaw"))


def check_pixel_count(rows: int, columns: int) -> None:
    """Raise MtrlError if `rows` by `columns` exceeds MAX_PIXELS or MAX_SIDE_PIXELS."""
    if rows * columns > MAX_PIXELS or max(rows, columns) > MAX_SIDE_PIXELS:
        raise MtrlError(
            f"{columns} by {rows} pixels is more than the limit of {MAX_PIXELS:,} in all "
            f"or {MAX_SIDE_PIXELS:,} a side"
        )
