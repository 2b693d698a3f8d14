"""Rasters anchored to the map frame, independent of a map's cropping and resolution."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask

EIGHT_CONNECTIVITY = np.ones((3, 3), bool)  # SciPy structuring element that includes diagonals.


@dataclass(frozen=True)
class GridWindow:
    """A rectangle of the infinite grid whose cell (0, 0) has its corner at the map frame's origin.

    Rows run along y and columns along x. `row` and `column` index the first cell, and `rows` and
    `columns` give the size.
    """

    cell_m: float
    row: int
    column: int
    rows: int
    columns: int

    @classmethod
    def from_points(cls, points: Floats, cell_m: float, margin_m: float = 0.0) -> "GridWindow":
        """Return the smallest window of `cell_m` cells around `points` (n, 2) plus `margin_m`."""
        axes = np.ascontiguousarray(points.T)  # reducing along rows takes a tenth of the time
        low, high = axes.min(axis=1).tolist(), axes.max(axis=1).tolist()
        column, row = (math.floor((value - margin_m) / cell_m) for value in low)
        right, top = (math.floor((value + margin_m) / cell_m) + 1 for value in high)
        return cls(cell_m, row, column, top - row, right - column)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def corner(self) -> tuple[float, float]:
        """The x and y of the first cell's outer corner."""
        return self.column * self.cell_m, self.row * self.cell_m

    def compute_axes(self) -> tuple[Floats, Floats]:
        """Return the x of each column's centre and the y of each row's centre."""
        return (
            (self.column + 0.5 + np.arange(self.columns)) * self.cell_m,
            (self.row + 0.5 + np.arange(self.rows)) * self.cell_m,
        )

    def compute_centres(self, rows: Ints, columns: Ints) -> Floats:
        """Return the map-frame centres (…, 2) of the cells at `rows` and `columns`."""
        points = np.empty((*np.shape(rows), 2))
        points[..., 0], points[..., 1] = columns + (self.column + 0.5), rows + (self.row + 0.5)
        return points * self.cell_m

    def compute_indices(self, points: Floats) -> tuple[Ints, Ints]:
        """Return the rows and columns of `points` (…, 2), which may be out of bounds."""
        index = np.floor(np.asarray(points) / self.cell_m).astype(np.int64)
        return index[..., 1] - self.row, index[..., 0] - self.column

    def union(self, other: "GridWindow") -> "GridWindow":
        """Return the bounding window of this window and `other`."""
        row, column = min(self.row, other.row), min(self.column, other.column)
        top = max(self.row + self.rows, other.row + other.rows)
        right = max(self.column + self.columns, other.column + other.columns)
        return GridWindow(self.cell_m, row, column, top - row, right - column)

    def intersection(self, other: "GridWindow") -> "GridWindow":
        """Return the overlap with `other`, which has zero rows or columns if they are disjoint."""
        row, column = max(self.row, other.row), max(self.column, other.column)
        top = min(self.row + self.rows, other.row + other.rows)
        right = min(self.column + self.columns, other.column + other.columns)
        return GridWindow(self.cell_m, row, column, max(top - row, 0), max(right - column, 0))

    def crop_to_points(self, points: Floats, margin_m: float) -> "GridWindow":
        """Return this window cropped to the bounding box of `points` (n, 2) plus `margin_m`."""
        return self.intersection(GridWindow.from_points(points, self.cell_m, margin_m))

    def pad(self, cell_count: int) -> "GridWindow":
        """Return this window extended by `cell_count` cells on each side."""
        rows, columns = self.rows + 2 * cell_count, self.columns + 2 * cell_count
        return GridWindow(
            self.cell_m, self.row - cell_count, self.column - cell_count, rows, columns
        )

    def compute_all_centres(self) -> Floats:
        """Return the centre of every cell, with shape (rows, columns, 2)."""
        return np.stack(np.meshgrid(*self.compute_axes()), axis=-1)

    def compute_disc_mask(self, centre: Floats, radius_m: float) -> Mask:
        """Return the mask of cells whose centres are within `radius_m` of `centre`."""
        xs, ys = self.compute_axes()
        return np.asarray(np.hypot(xs - centre[0], ys[:, None] - centre[1]) <= radius_m)

    def get_slices(self, inner: "GridWindow") -> tuple[slice, slice]:
        """Return the slices of this window's arrays that correspond to the subwindow `inner`."""
        row, column = inner.row - self.row, inner.column - self.column
        return slice(row, row + inner.rows), slice(column, column + inner.columns)

    def get_subwindow(self, rows: slice, columns: slice) -> "GridWindow":
        """Return the subwindow selected by the slices `rows` and `columns`."""
        row, column = self.row + rows.start, self.column + columns.start
        return GridWindow(
            self.cell_m, row, column, rows.stop - rows.start, columns.stop - columns.start
        )

    def resample(self, cell_m: float) -> "GridWindow":
        """Return a window with cell size `cell_m` that covers this one."""
        if cell_m == self.cell_m:
            return self
        corners = self.compute_centres(
            np.array([0, self.rows - 1]), np.array([0, self.columns - 1])
        )
        return GridWindow.from_points(corners, cell_m, self.cell_m / 2)

    def subdivide(self, factor: int) -> "GridWindow":
        """Return the same extent with the cell size divided by `factor`."""
        dimensions = (
            factor * dimension for dimension in (self.row, self.column, self.rows, self.columns)
        )
        return GridWindow(self.cell_m / factor, *dimensions)

    def coarsen(self, factor: int) -> "GridWindow":
        """Return the same extent with the cell size multiplied by `factor`.

        The window's offset and size must be multiples of `factor`.
        """
        return GridWindow(
            self.cell_m * factor,
            self.row // factor,
            self.column // factor,
            self.rows // factor,
            self.columns // factor,
        )


@dataclass(frozen=True)
class Raster:
    """Values (rows, columns) or (rows, columns, channels) on a window. NaN means unknown."""

    window: GridWindow
    values: Floats

    def sample_point(self, point: Floats) -> float:
        """Return the value at `point` of a single-channel raster, or NaN outside the window."""
        row, column = self.window.compute_indices(point)
        inside = 0 <= row < self.window.rows and 0 <= column < self.window.columns
        return float(self.values[row, column]) if inside else math.nan

    def sample_window(self, window: GridWindow, fill: float = math.nan) -> Floats:
        """Return the values at the cell centres of `window`, with `fill` where they are unknown."""
        xs, ys = window.compute_axes()
        rows = np.floor(ys / self.window.cell_m).astype(np.int64) - self.window.row
        columns = np.floor(xs / self.window.cell_m).astype(np.int64) - self.window.column
        values = self.values.take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        values[np.isnan(values)] = fill
        values[(rows < 0) | (rows >= self.window.rows)] = fill
        values[:, (columns < 0) | (columns >= self.window.columns)] = fill
        return values


Layers = dict[str, Raster]  # Rasters by name, as stored in files and ROS messages.


def combine_rasters(
    earlier: Raster, later: Raster, merge: Callable[[Floats, Floats], Floats]
) -> Raster:
    """Apply `merge` to `earlier` and `later` on their bounding window, at `later`'s cell size."""
    window = later.window.union(earlier.window.resample(later.window.cell_m))
    return Raster(window, merge(earlier.sample_window(window), later.sample_window(window)))


def prefer_earlier(earlier: Floats, later: Floats) -> Floats:
    """Return `earlier`, with its NaN values filled from `later`."""
    return np.where(np.isnan(earlier), later, earlier)


def prefer_later(earlier: Floats, later: Floats) -> Floats:
    """Return `later`, with its NaN values filled from `earlier`."""
    return prefer_earlier(later, earlier)
