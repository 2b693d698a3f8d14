"""Converts the values of a Nav2 speed mask to speed limits, as Nav2's SpeedFilter does."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import add_error_context
from mtrl_ros.common.occupancy import FREE, OccupancyMap, check_extent
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.settings import Settings, setting
from mtrl_ros.mapping.map_files import load_speed_mask

LIMIT_CELL_M = 0.05  # The resolution of a typical map.
PER_CENT, ABSOLUTE = 1, 2  # as in nav2_msgs/CostmapFilterInfo
_ZERO_TOLERANCE = 1e-4  # With a float32 multiplier of -0.01, a base of 1 must still reach 0.


@dataclass(frozen=True)
class SpeedScale(Settings):
    """The linear map from mask values to speeds. The defaults are those of Nav2's launch files."""

    speed_mask_type: int = setting(
        PER_CENT,
        "A speed mask's limits are 1: in per cent of the top speed, or 2: in m/s",
        within=(PER_CENT, ABSOLUTE),
    )
    speed_mask_base: float = setting(
        100.0,
        "A speed mask's limit is this base plus the multiplier times its value",
        within=(-1e4, 1e4),
    )
    speed_mask_multiplier: float = setting(
        -1.0,
        "The change in the speed limit per step of a speed mask's value (1 to 100)",
        within=(-1e4, 1e4),
    )

    def load_limits(self, path: str | Path, robot: Robot) -> Raster | None:
        """Read the speed mask at `path`, and return `compute_limits` of it for `robot`."""
        mask = load_speed_mask(path)
        with add_error_context(path):
            return self.compute_limits(mask, robot)

    def compute_limits(self, mask: OccupancyMap, robot: Robot) -> Raster | None:
        """Return the limits in m/s of `mask`, whose cells are 0 to 100; infinite where none holds.

        Percentages refer to the cruise speed of `robot`. Returns None for a blank mask, and raises
        `MtrlError` if the mask has marks but none of them sets a limit.
        """
        if not (mask.cells != FREE).any():
            return None
        # Storing ranks instead of speeds keeps a large mask at one byte per pixel. The highest rank
        # is the slowest.
        fastest_first, ranks = np.unique(-self._tabulate_speeds_m_s(robot), return_inverse=True)
        ranked = replace(mask, cells=ranks.astype(np.int8)[mask.cells.view(np.uint8)])
        if not ranked.cells.any():
            raise MtrlError(
                f"its marks set no limit with the base {self.speed_mask_base:g} and the multiplier "
                f"{self.speed_mask_multiplier:g}; greys need `mode: scale`, "
                "and a limit of 0 means none"
            )
        ranked = ranked.crop(ranked.cells > 0)
        # Each cell takes the slowest pixel around its centre, so that resampling loses no thin
        # line.
        radius_cells = math.floor(LIMIT_CELL_M / mask.resolution_m / math.sqrt(2) + 0.25)
        ranked = replace(ranked, cells=ndimage.maximum_filter(ranked.cells, 2 * radius_cells + 1))
        window = _compute_window(ranked)
        return Raster(
            window, -fastest_first[ranked.sample_window(window).clip(0)].astype(np.float32)
        )

    def _tabulate_speeds_m_s(self, robot: Robot) -> Floats:
        """Return the limit for each byte value; inf for unknown, 0 or a limit out of range."""
        values = np.arange(256)
        limits = self.speed_mask_base + self.speed_mask_multiplier * values
        is_valid = (values >= 1) & (values <= 100) & (limits > _ZERO_TOLERANCE)
        if self.speed_mask_type == PER_CENT:
            is_valid &= limits <= 100
            limits = limits / 100 * robot.cruise_m_s
        return np.where(is_valid, limits, np.inf)


def _compute_window(mask: OccupancyMap) -> GridWindow:
    rows, columns = mask.cells.shape
    corners = mask.compute_centres(
        np.array([0, 0, rows - 1, rows - 1]), np.array([0, columns - 1] * 2)
    )
    check_extent(*np.ptp(corners, axis=0))
    return GridWindow.from_points(corners, LIMIT_CELL_M, mask.resolution_m)
