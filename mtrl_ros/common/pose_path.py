"""A path with a yaw at each point."""

import math
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.arrays import Floats


@dataclass(frozen=True, eq=False)
class PosePath:
    """A sequence of poses in the map frame, joined by straight segments."""

    poses: Floats  # (n, 3): x and y in metres, and yaw in radians

    @staticmethod
    def from_points(points: Floats, final_yaw: float = math.nan) -> "PosePath":
        """Return the path that drives forward along `points` (n, 2): each pose faces the next.

        The last pose has `final_yaw`. If that is NaN, it keeps the previous yaw, or 0 if n is 1.
        """
        dx, dy = np.diff(points, axis=0).T
        yaws = np.arctan2(dy, dx)
        if math.isnan(final_yaw):
            final_yaw = yaws[-1] if len(yaws) else 0.0
        return PosePath(np.column_stack((points, np.r_[yaws, final_yaw])))

    def __len__(self) -> int:
        return len(self.poses)

    @property
    def points(self) -> Floats:
        """The positions (n, 2), as a view of `poses`."""
        return self.poses[:, :2]

    @property
    def length_m(self) -> float:
        """The sum of the segments' lengths."""
        return float(np.hypot(*np.diff(self.points, axis=0).T).sum())
