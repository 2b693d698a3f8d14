"""The grid layer for obstacles that only a camera detects."""

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.mapping.cells import (
    ALL_FLAGS,
    CAMERA_HIT,
    NEEDS_CLEARANCE,
    NEEDS_SEND,
    RECENT_CAMERA_HIT,
    EvidenceGrid,
)
from mtrl_ros.mapping.obstacle_points import ObstaclePointMap
from mtrl_ros.mapping.update import TILE

_RECENT_S = 10.0  # As for a contact: after this time a pet may have left.
_LIDAR_LAG_S = 1.0
_POSE_TOLERANCE_M = 0.015  # Points this close to the body's edge are not cleared.
# Offsets of the cells around a point in which a lidar obstacle is taken as the same surface,
# measured more accurately.
_SURFACE_OFFSETS = np.argwhere(np.hypot(*np.mgrid[-2:3, -2:3]) < 2.5) - 2


class CameraObstacleLayer:
    """Keeps CAMERA_HIT and RECENT_CAMERA_HIT in sync with `points`. Scans do not clear them."""

    def __init__(self, radius_m: float, window: GridWindow, cells: EvidenceGrid) -> None:
        self.points, self._radius_m = ObstaclePointMap(), radius_m
        self.set_grid(window, cells)

    def set_grid(self, window: GridWindow, cells: EvidenceGrid) -> None:
        """Write the flags to `cells`, on `window`, from now on."""
        self._window, self._cells = window, cells
        self._flagged: Ints = np.empty(0, np.int64)  # Flat indices of the flagged cells.

    def add_observation(self, observation: ObstacleObservation, pose: Pose) -> None:
        """Add the obstacles of `observation`, taken at `pose`, that the lidar does not show."""
        self.points.add_observation(
            observation,
            pose,
            ~self._is_lidar_obstacle(pose.transform_points(observation.obstacles[:, :2])),
        )

    def clear_footprint(self, pose: Pose) -> None:
        """Remove the points under the body at `pose`."""
        if self.points:
            distances_m = np.hypot(*(self.points.positions - pose[:2]).T)
            self.points.remove_points(distances_m < self._radius_m - _POSE_TOLERANCE_M)

    def update_flags(self, time_s: float) -> None:
        """Write the points to the grid's flags as of `time_s`, and mark the changed tiles."""
        if not (self.points or len(self._flagged)):
            return
        # The lidar needs a few scans to register a new obstacle, and will also see it leave. So
        # drop recent points that it now shows.
        is_recent = np.abs(time_s - self.points.seen_s) < _LIDAR_LAG_S
        is_recent[is_recent] = self._is_lidar_obstacle(self.points.positions[is_recent])
        self.points.remove_points(is_recent)
        points, flags, width = self.points, self._cells.flags.reshape(-1), self._window.columns
        rows, columns = self._window.compute_indices(points.positions)
        is_flagged = points.is_solid & (rows >= 0) & (rows < self._window.rows)
        is_flagged &= (columns >= 0) & (columns < width)
        flagged = (rows * width + columns)[is_flagged]
        affected = np.concatenate((self._flagged, flagged))
        old_flags = flags[affected]
        flags[self._flagged] &= ALL_FLAGS ^ (CAMERA_HIT | RECENT_CAMERA_HIT)
        flags[flagged] |= CAMERA_HIT
        flags[flagged[np.abs(time_s - points.seen_s[is_flagged]) < _RECENT_S]] |= RECENT_CAMERA_HIT
        rows, columns = np.divmod(affected[flags[affected] != old_flags], width)
        self._cells.tile_flags[rows // TILE, columns // TILE] |= NEEDS_CLEARANCE | NEEDS_SEND
        self._flagged = flagged

    def _is_lidar_obstacle(self, positions: Floats) -> Mask:
        rows, columns = self._window.compute_indices(positions)
        rows = (rows[:, None] + _SURFACE_OFFSETS[:, 0]).clip(0, self._window.rows - 1)
        columns = (columns[:, None] + _SURFACE_OFFSETS[:, 1]).clip(0, self._window.columns - 1)
        return np.asarray((self._cells.odds[rows, columns] > 0).any(axis=1))
