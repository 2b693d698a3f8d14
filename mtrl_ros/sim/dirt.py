"""Dirt on the simulated floor, and the cells that a circular tool sweeps."""

import math
from collections.abc import Sequence

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.kernels import kernel
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.sim.objects import DirtPile

CELL_M = 0.025
_ALWAYS_ON = np.ones(1, bool)


class SweepTracker:
    """Records the cells of a grid that the tool sweeps. One pass removes all dirt from a cell."""

    def __init__(
        self,
        window: GridWindow,
        tool_width_m: float,
        dirt: Sequence[DirtPile],
        dust: Raster | None = None,
    ) -> None:
        """Start with the piles `dirt` on top of `dust`, a raster in g/m², within `window`."""
        self._window, self._radius_m = window, tool_width_m / 2
        self._piles = np.array(dirt, np.float64).reshape(-1, 4)
        self._dust = (
            np.empty((0, 0), np.float32) if dust is None else dust.sample_window(window, 0.0)
        )
        # Zero means "never swept", so that the memory pages of unswept floor are never touched.
        self.first_sweep: Ints = np.zeros(window.shape, np.int32)

    def sweep_path(self, points: Floats, tool_on: Mask = _ALWAYS_ON) -> float:
        """Sweep the polyline `points` (n, 2), and return the grams collected.

        `tool_on` has a value per segment, or one for all. For each newly swept cell, `first_sweep`
        is set to the index of the point that ends the sweeping segment.
        """
        grid = self.first_sweep, *self._window.corner, self._window.cell_m
        return _sweep_cells(*grid, self._radius_m, points, tool_on, self._piles, self._dust)

    def compute_grams(self, cells: Mask) -> Floats:
        """Return the initial dirt on each cell of the mask `cells`."""
        return self._compute_initial_densities(cells) * self._window.cell_m**2

    def compute_remaining(self) -> Raster:
        """Return the remaining dirt in g/m²."""
        remaining, unswept = np.zeros(self._window.shape, np.float32), self.first_sweep == 0
        remaining[unswept] = self._compute_initial_densities(unswept)
        return Raster(self._window, remaining)

    def _compute_initial_densities(self, cells: Mask) -> Floats:
        pile_densities = _compute_densities(self._piles, *self._window.compute_axes(), cells)
        return pile_densities + self._dust[cells] if self._dust.size else pile_densities


@kernel
def _compute_density(piles: Floats, x: float, y: float) -> float:
    total = 0.0
    for i in range(len(piles)):
        two_sigma_sq = 2 * piles[i, 2] ** 2
        distance_sq = (x - piles[i, 0]) ** 2 + (y - piles[i, 1]) ** 2
        if distance_sq < 30 * two_sigma_sq:
            total += piles[i, 3] / (math.pi * two_sigma_sq) * math.exp(-distance_sq / two_sigma_sq)
    return total


@kernel
def _compute_densities(piles: Floats, xs: Floats, ys: Floats, cells: Mask) -> Floats:
    densities, count = np.empty(cells.sum(), np.float32), 0
    for row in range(len(ys)):
        for column in range(len(xs)):
            if cells[row, column]:
                densities[count] = _compute_density(piles, xs[column], ys[row])
                count += 1
    return densities


@kernel
def _sweep_cells(
    first_sweep: Ints,
    x0: float,
    y0: float,
    cell_m: float,
    radius_m: float,
    points: Floats,
    tool_on: Mask,
    piles: Floats,
    dust: Floats,
) -> float:
    grams = 0.0
    for k in range(1, len(points)):
        if not tool_on[min(k, len(tool_on)) - 1]:
            continue
        ax, ay = points[k - 1, 0] - x0, points[k - 1, 1] - y0
        dx, dy = points[k, 0] - x0 - ax, points[k, 1] - y0 - ay
        reach = radius_m + abs(dx) + abs(dy)
        left, right = int((ax - reach) / cell_m), int((ax + reach) / cell_m) + 1
        low, high = int((ay - reach) / cell_m), int((ay + reach) / cell_m) + 1
        for row in range(max(0, low), min(first_sweep.shape[0], high)):
            for column in range(max(0, left), min(first_sweep.shape[1], right)):
                if first_sweep[row, column] == 0:
                    u, v = (column + 0.5) * cell_m - ax, (row + 0.5) * cell_m - ay
                    t = min(1.0, max(0.0, (u * dx + v * dy) / (dx * dx + dy * dy + 1e-18)))
                    if (u - t * dx) ** 2 + (v - t * dy) ** 2 <= radius_m**2:
                        first_sweep[row, column] = k
                        grams += _compute_density(piles, x0 + ax + u, y0 + ay + v) * cell_m**2
                        if dust.size:
                            grams += dust[row, column] * cell_m**2
    return grams
