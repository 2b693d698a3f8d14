"""The polyline that the robot has driven."""

import math
from array import array

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose


class Trail:
    """A polyline (n, 2) of points at least `spacing_m` apart, with a NaN row between segments.

    A step longer than `max_step_m` starts a new segment, since the robot was carried or its pose
    was corrected. The first point added after `initial_points` also starts a new segment.
    """

    def __init__(
        self, spacing_m: float, max_step_m: float, initial_points: Floats | None = None
    ) -> None:
        self._spacing_m, self._max_step_m = spacing_m, max_step_m
        # A flat buffer, since each checkpoint copies it and it grows long on a large floor.
        self._xy: array[float] = array(
            "d", [] if initial_points is None else initial_points.ravel().tolist()
        )
        self._last_pose: Pose | None = None  # None at the start of a segment.
        self.driven_m = 0.0  # Total length of the added steps, excluding jumps.

    def __len__(self) -> int:
        return len(self._xy) // 2

    def add_pose(self, pose: Pose) -> bool:
        """Append `pose`. Return False, and drop it, if it is within `spacing_m` of the last one."""
        step_m = self._last_pose.distance_to(pose) if self._last_pose else None
        if step_m is not None and step_m < self._spacing_m:
            return False
        if step_m is not None and step_m <= self._max_step_m:
            self.driven_m += step_m
        elif self._xy:
            self._xy.extend((math.nan, math.nan))
        self._xy.extend((pose.x, pose.y))
        self._last_pose = pose
        return True

    def end_segment(self) -> None:
        """Make the next point start a new segment."""
        self._last_pose = None

    def truncate(self, count: int) -> None:
        """Keep only the first `count` rows."""
        del self._xy[2 * count :]
        self.end_segment()

    def get_points(self, start: int = 0) -> Floats:
        """Return a copy of the rows from index `start` onwards."""
        return np.array(self._xy[2 * start :]).reshape(-1, 2)

    def get_last_segment(self) -> Floats:
        """Return the points after the last NaN row."""
        points = self.get_points()
        return points[np.flatnonzero(np.isnan(points[:, 0])).max(initial=-1) + 1 :]
