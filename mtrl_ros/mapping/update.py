"""The incremental grid update that the belief sends to the planner."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow

CELL_M = 0.025  # Finer than the edge gap. Halving it would take four times the memory.
TILE = 16  # Cells per side of a tile, the unit in which changes are computed and sent.
CLIFF_RADIUS_M = 0.25  # The radius of the disc that is avoided beyond a cliff sensor.

# Costs of driving into a blocked cell. Only lidar obstacles, the map's walls, keepouts and cliffs
# have infinite cost. `planning/recovery/` decides when a finite cost is accepted.
ASSUMED_COST = 1.0  # A remembered low object that has not been contacted today.
INFERRED_COST = 2.0  # Probably part of an obstacle that was contacted.
FADED_COST = 100.0  # An old contact, or an obstacle seen only on other days.
FRESH_COST = 10_000.0  # A recent contact or a new obstacle, which may leave again.


@dataclass(frozen=True)
class RoomUpdate:
    """The tiles that changed with one scan, often none. Arrays are (tiles, TILE, TILE)."""

    revision: int  # One more than that of the previous update.
    time_s: float
    pose: Pose
    window: GridWindow
    complete: bool  # The update has every tile, so it needs no earlier update.
    tiles: Ints  # Flat tile indices in the window, row-major.
    clearance_m: Floats  # Distance to the nearest cell with a non-zero cost.
    cost: Floats  # 0 for floor
    grip: Floats  # Traction: achieved speed over commanded speed.
    seen: Mask  # A lidar beam has reached the cell today.
    mapped: Mask  # The cell is floor on the map, and neither a keepout nor a cliff.
    keepout: str = ""  # Description of the keepout zone that the robot is in, if any.


class TileSelection:
    """Reads and writes some tiles of any array that spans a window, at any cell size."""

    def __init__(self, window: GridWindow, tiles: Ints) -> None:
        """`tiles` holds row-major tile indices within `window`, as in `RoomUpdate`."""
        self._row_count, self._column_count = window.rows // TILE, window.columns // TILE
        self._rows, self._columns = np.divmod(tiles, self._column_count)

    def read(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a copy of the tiles of `array`, with shape (tiles, side, side)."""
        return self._view_as_tiles(array)[self._rows, :, self._columns]

    def write(self, array: NDArray[Any], values: ArrayLike) -> None:
        """Set the tiles of `array`, which must be contiguous, to `values`."""
        self._view_as_tiles(array)[self._rows, :, self._columns] = values

    def _view_as_tiles(self, array: NDArray[Any]) -> NDArray[Any]:
        side = len(array) // self._row_count
        return array.reshape(self._row_count, side, self._column_count, side)
