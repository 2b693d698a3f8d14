"""Checks the robot's footprint against obstacles, for the planner and the collision monitor.

The driver node imports this module, so it must not import Numba.
"""

import cmath
import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.footprint import Footprint
from mtrl_ros.common.geometry import Pose

ARC_STEP_M = 0.005  # Sampling step along an arc, well below the collision monitor's margin.
# The body approaches a point if the cosine of its bearing exceeds this.
_MIN_APPROACH_COSINE = 0.05


class ClearanceField(Protocol):
    """The distance to the nearest obstacle, over the map. `DistanceField` implements it."""

    def sample_point(self, point: Floats) -> float:
        """Return the clearance in metres at `point` (2,)."""

    def sample_path(self, path: Floats) -> Floats:
        """Return the minimum clearance in metres on each segment of `path` (n, 2)."""


class CollisionChecker:
    """Decides whether a footprint fits along a path, in a turn on the spot, or on an arc."""

    def __init__(self, footprint: Footprint) -> None:
        """`footprint` includes the caller's safety margin; see `Footprint.pad`."""
        # For a disc, every check is a comparison of a distance with this radius.
        self._radius_m = footprint.circumscribed_radius_m

    def check_path(self, field: ClearanceField, path: Floats) -> Mask:
        """Return a mask of the segments of `path` (n, 2) that are collision-free in `field`."""
        return self.compute_path_gaps_m(field, path) >= 0

    def check_rotation(self, field: ClearanceField, position: Floats) -> bool:
        """Return whether a turn on the spot at `position` (2,) is collision-free in `field`."""
        return self.compute_rotation_gap_m(field, position) >= 0

    def compute_path_gaps_m(self, field: ClearanceField, path: Floats) -> Floats:
        """Return the footprint's minimum gap to the obstacles of `field` on each segment of `path`.

        `path` is (n, 2) and the result (n - 1,). A negative gap is a penetration depth.
        """
        return field.sample_path(path) - self._radius_m

    def compute_rotation_gap_m(self, field: ClearanceField, position: Floats) -> float:
        """Return the footprint's minimum gap to the obstacles of `field` in a turn at `position`.

        A negative gap is a penetration depth.
        """
        return field.sample_point(position) - self._radius_m

    def compute_time_to_collision(
        self,
        obstacles: NDArray[np.complex128],
        pose: Pose,
        speed_m_s: float,
        turn_rad_s: float,
        horizon_s: float,
    ) -> float:
        """Return how many seconds the robot can keep a velocity, or inf if it hits nothing.

        The result is rounded down to a multiple of `ARC_STEP_M` of travel. An obstacle that is
        already inside the footprint counts only while the robot approaches it.

        Args:
            obstacles: Points (n,) as x + iy, in metres.
            pose: The robot's pose, in the frame of `obstacles`.
            speed_m_s: The linear velocity; negative in reverse.
            turn_rad_s: The angular velocity.
            horizon_s: The time up to which the arc is checked.
        """
        if not (len(obstacles) and speed_m_s):  # A disc that turns on the spot hits nothing.
            return math.inf
        # The x axis of this frame is the direction of travel.
        rotation = cmath.rect(1, -pose.yaw - math.pi * (speed_m_s < 0))
        points = (obstacles - complex(pose.x, pose.y)) * rotation
        speed_m_s = abs(speed_m_s)
        free_m = self._compute_free_distance(points, turn_rad_s / speed_m_s, speed_m_s * horizon_s)
        return free_m / speed_m_s

    def _compute_free_distance(
        self, points: NDArray[np.complex128], curvature: float, length_m: float
    ) -> float:
        """Return the distance along an arc from the origin before the body hits one of `points`."""
        radius_m, ranges_m = self._radius_m, np.abs(points)
        # Distance from the arc's circle, in a form that also holds for a curvature of 0.
        offsets_m = np.abs(curvature * ranges_m**2 - 2 * points.imag)
        offsets_m /= 1 + np.abs(curvature * points - 1j)
        points = points[(ranges_m < radius_m + length_m) & (offsets_m < radius_m + ARC_STEP_M)]
        if not len(points):
            return math.inf
        # The points in the body frame at each step along the arc.
        along_m = np.arange(0, length_m + ARC_STEP_M / 2, ARC_STEP_M)[:, None]
        rotations = np.exp(-1j * curvature * along_m)
        local_points = (points - ARC_STEP_M * (rotations.conj().cumsum(axis=0) - 1)) * rotations
        collides = (
            (np.abs(local_points) < radius_m)
            & (local_points.real > _MIN_APPROACH_COSINE * radius_m)
        ).any(axis=1)
        if not collides.any():
            return math.inf
        return ARC_STEP_M * max(int(collides.argmax()) - 1, 0)
