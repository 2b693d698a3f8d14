"""Speed limits by position, from the areas' rules and a speed mask."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.bounds.shapes import rasterise_buffered_shape
from mtrl_ros.mapping.bounds.speed_mask import LIMIT_CELL_M
from mtrl_ros.planning.polyline import compute_arc_lengths


class SpeedLimits:
    """The speed limits on one floor. A limit holds while any part of the body is over its zone."""

    def __init__(
        self,
        robot: Robot,
        window: GridWindow,
        areas: Iterable[Area],
        mask: Raster | None,
        max_speed_m_s: float = np.inf,
    ) -> None:
        """Combine the limits of `areas` and `mask` on `window`, for the body of `robot`.

        `mask` is in m/s, from `SpeedScale.compute_limits`. `max_speed_m_s` holds everywhere.
        """
        self._cruise_m_s = min(robot.cruise_m_s, max_speed_m_s)
        self._speeds: Raster | None = None
        slow_areas = [area for area in areas if 0 < area.rules.speed_m_s < robot.cruise_m_s]
        if not (slow_areas or mask):
            return
        window = window.resample(LIMIT_CELL_M)
        speeds = np.full(window.shape, np.inf, np.float32)
        if mask:
            speeds[:] = mask.sample_window(window, fill=np.inf)
        for area in slow_areas:
            slices, in_area = rasterise_buffered_shape(area.shape, window)
            np.minimum(speeds[slices], area.rules.speed_m_s, out=speeds[slices], where=in_area)
        speeds[speeds >= robot.cruise_m_s] = np.inf
        cell = GridWindow(LIMIT_CELL_M, 0, 0, 1, 1)
        radius_m = robot.body.circumscribed_radius_m
        body = cell.pad(int(radius_m / LIMIT_CELL_M))
        footprint = body.compute_disc_mask(cell.compute_all_centres()[0, 0], radius_m)
        self._speeds = Raster(window, ndimage.minimum_filter(speeds, footprint=footprint))

    def sample_window(self, window: GridWindow) -> Floats:
        """Return the maximum speed in m/s in each cell of `window`."""
        if self._speeds is None:
            return np.full(window.shape, self._cruise_m_s)
        return np.minimum(self._speeds.sample_window(window, fill=np.inf), self._cruise_m_s)

    def find_intervals(self, path: Floats, start_m: float = 0.0) -> Floats:
        """Return `Plan.limits` for `path`, which begins `start_m` along its leg."""
        if self._speeds is None:
            return np.empty((0, 3))
        window, corners_m = self._speeds.window, compute_arc_lengths(path)
        ends_m = np.arange(0, corners_m[-1] + 1.5 * LIMIT_CELL_M, LIMIT_CELL_M)
        points = np.column_stack([np.interp(ends_m, corners_m, axis) for axis in path.T])
        rows, columns = window.compute_indices(points)
        at_ends = self._speeds.values[
            rows.clip(0, window.rows - 1), columns.clip(0, window.columns - 1)
        ]
        speeds = np.minimum(at_ends[:-1], at_ends[1:])
        cuts = np.flatnonzero(np.r_[True, speeds[1:] != speeds[:-1], True])
        ends_m = start_m + ends_m[cuts]
        intervals = np.column_stack((ends_m[:-1], ends_m[1:], speeds[cuts[:-1]]))
        return np.asarray(intervals[np.isfinite(intervals[:, 2])])

    def compute_duration_s(self, path: Floats) -> float:
        """Return the time that `path` takes at the maximum allowed speed."""
        length_m = compute_arc_lengths(path)[-1]
        from_m, to_m, speeds = self.find_intervals(path).T
        speeds = np.minimum(speeds, self._cruise_m_s)
        slow_m = np.minimum(to_m, length_m) - np.minimum(from_m, length_m)
        return float((slow_m / speeds).sum() + (length_m - slow_m.sum()) / self._cruise_m_s)
