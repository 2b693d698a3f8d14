"""Detects stalls: the wheels are driven but the body does not move."""

from collections import deque

from mtrl_ros.common.geometry import Pose, wrap_angle

_WINDOW_M = 0.13  # Commanded wheel travel: more than actuation delay or pose noise can hide.
# Even the slowest carpet gives a larger fraction of the commanded motion.
_MIN_MOTION_FRACTION = 0.15
# In scans. A robot commanded less than _WINDOW_M over all of them is stationary.
_HISTORY_LENGTH = 200


class StallDetector:
    """Compares commands with scan-matched poses, since odometry advances when the wheels spin."""

    def __init__(self, half_track_m: float) -> None:
        self._half_track_m = half_track_m
        # Each with the cumulative commanded travel.
        self._poses: deque[tuple[float, Pose]] = deque(maxlen=_HISTORY_LENGTH)
        self._travel_m = 0.0

    def reset(self) -> None:
        """Discard the pose history."""
        self._poses.clear()

    def detect_stall(self, pose: Pose, driven_m: float, turned_rad: float) -> bool:
        """Record a scan's `pose`, and return whether the robot is stalled.

        `driven_m` and `turned_rad` are the motion commanded since the previous scan.
        """
        self._travel_m += abs(driven_m) + self._half_track_m * abs(turned_rad)
        self._poses.append((self._travel_m, pose))
        while len(self._poses) > 1 and self._poses[1][0] <= self._travel_m - _WINDOW_M:
            self._poses.popleft()
        commanded_m = self._travel_m - self._poses[0][0]
        return commanded_m >= _WINDOW_M and all(
            pose.distance_to(past_pose)
            + self._half_track_m * abs(wrap_angle(pose.yaw - past_pose.yaw))
            < _MIN_MOTION_FRACTION * commanded_m
            for _, past_pose in self._poses
        )
