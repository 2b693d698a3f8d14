"""The mapped surfaces from which a working lidar got no return, such as glass or black cloth."""

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.localisation.map_fit import ScanScorer
from mtrl_ros.mapping.scan_bins import BIN_BEARINGS_RAD, BinnedScan

_CELL_M = 0.2  # the spacing of the bins on a wall 4 m away
_WALL_TOLERANCE_M = 0.15  # a return this far short of a mapped wall is still from that wall


class DarkWallMap:
    """A sparse set of cells in the map's frame."""

    def __init__(self) -> None:
        self._cells: set[complex] = set()

    def add_scan(self, current: BinnedScan, silent: Mask, fits: ScanScorer) -> None:
        """Mark the walls of `fits` in the `silent` bins of `current`; unmark those that return."""
        if not (self._cells or silent.any()):
            return
        walls_m = fits.measure_visible_walls_m(current.scan, current.pose, BIN_BEARINGS_RAD)
        dark = silent & np.isfinite(walls_m)
        reflective = current.compute_ranges_m() > walls_m - _WALL_TOLERANCE_M
        self._cells.update(_get_cells(current, BIN_BEARINGS_RAD[dark], walls_m[dark]))
        self._cells.difference_update(
            _get_cells(current, BIN_BEARINGS_RAD[reflective], walls_m[reflective])
        )

    def predict_returns(self, current: BinnedScan, bins: Ints, fits: ScanScorer) -> Mask:
        """Whether each of the `bins` of `current` faces a wall of `fits` that is not dark."""
        bearings_rad = BIN_BEARINGS_RAD[bins]
        walls_m = fits.measure_visible_walls_m(current.scan, current.pose, bearings_rad)
        expected: Mask = np.isfinite(walls_m)
        cells = _get_cells(current, bearings_rad[expected], walls_m[expected])
        expected[np.flatnonzero(expected)] = [cell not in self._cells for cell in cells]
        return expected


def _get_cells(current: BinnedScan, bearings_rad: Floats, ranges_m: Floats) -> list[complex]:
    x, y, yaw = current.pose
    points = complex(*current.scan.origin) + ranges_m * np.exp(1j * bearings_rad)
    return list(np.round((complex(x, y) + points * np.exp(1j * yaw)) / _CELL_M).tolist())
