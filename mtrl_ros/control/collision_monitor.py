"""Limits the speed so that the robot can stop before any sensed obstacle."""

import cmath
import math
from collections import deque

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.obstacle_observation import ObstacleObservation
from mtrl_ros.common.records.sensing import DeskewedScan
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.obstacle_points import ObstaclePointMap
from mtrl_ros.planning.costmap.collision_checker import ARC_STEP_M, CollisionChecker

_REACTION_S = 0.1  # one command at 10 Hz
_MAX_SCAN_AGE_S = 0.5  # the watchdog has stopped the robot by then
# Three standard deviations of a short range; about one second of scans.
_CLOSE_M, _SCANS_WHEN_CLOSE = 0.02, 6
_CAMERA_RANGE_M = 0.9  # Beyond a camera's blind near field, but near enough for accurate depth.
_CAMERA_POINT_LIFETIME_S = 8.0  # Expires before the planner retries a position.
_OVERHANG_M = 0.2  # The bumper cannot detect higher obstacles, so their points do not expire.
_DUPLICATE_RADIUS_M = 0.06  # A camera point this close to a lidar return is the same obstacle.


class CollisionMonitor:
    """Checks arcs against its own scans and camera points, independently of grid and planner."""

    def __init__(self, robot: Robot, margin_m: float) -> None:
        """The body of `robot` is to stop `margin_m` short of an obstacle."""
        self._robot, self._footprint = robot, robot.body.pad(margin_m)
        self._checker = CollisionChecker(self._footprint)
        speed = robot.cruise_m_s
        stopping_m = speed * _REACTION_S + speed**2 / (2 * robot.max_accel_m_s2)
        # Whole steps, up to at least one step beyond the stopping distance.
        self._lookahead_m = ARC_STEP_M * (math.ceil((stopping_m + 2 * ARC_STEP_M) / ARC_STEP_M) - 1)
        # The near returns of the latest scans, as x + iy in the `odom` frame.
        self._scans = deque([np.empty(0, complex)], maxlen=_SCANS_WHEN_CLOSE)
        self._is_close = False
        self._camera_points = ObstaclePointMap()  # in the `odom` frame

    def add_scan(self, scan: DeskewedScan, odom: Pose) -> None:
        """Store the returns of `scan`, taken at `odom`, that are reachable before the next scan."""
        points = scan.endpoints.view(complex)[:, 0]
        horizon_m = self._footprint.circumscribed_radius_m + self._lookahead_m
        max_range_m = horizon_m + _MAX_SCAN_AGE_S * self._robot.cruise_m_s
        near = points[np.abs(points) <= max_range_m]
        self._scans.append(near * cmath.rect(1, odom.yaw) + complex(odom.x, odom.y))
        if self._camera_points:
            self._prune_camera_points(scan.time_s, odom)

    def add_observation(self, observation: ObstacleObservation, odom: Pose) -> None:
        """Store the near obstacles of `observation`, taken at `odom`.

        They are out of the camera's view by the time the robot reaches them.
        """
        self._camera_points.add_observation(
            observation, odom, np.hypot(*observation.obstacles[:, :2].T) < _CAMERA_RANGE_M
        )

    def compute_speed_limit(self, odom: Pose, curvature: float, backwards: bool = False) -> float:
        """Return the maximum safe speed, in m/s, on an arc of `curvature` (1/m) from `odom`.

        With `backwards`, the robot drives the arc in reverse.
        """
        # Near an obstacle use several scans, or one noisy scan could let the robot creep closer.
        returns = np.concatenate(self._scans) if self._is_close else self._scans[-1]
        if camera_points := self._camera_points:
            returns = np.concatenate(
                (returns, camera_points.positions[camera_points.is_solid] @ (1, 1j))
            )
        # At 1 m/s, times in seconds equal distances in metres, and the turn rate the curvature.
        free_m = self._checker.compute_time_to_collision(
            returns, odom, -1.0 if backwards else 1.0, curvature, self._lookahead_m
        )
        self._is_close = free_m < _CLOSE_M
        accel = self._robot.max_accel_m_s2
        reaction_m_s = accel * _REACTION_S
        return math.sqrt(reaction_m_s**2 + 2 * accel * free_m) - reaction_m_s

    def _prune_camera_points(self, time_s: float, odom: Pose) -> None:
        points, positions = self._camera_points, self._camera_points.positions @ (1, 1j)
        is_old = (np.abs(time_s - points.seen_s) > _CAMERA_POINT_LIFETIME_S) & (
            points.heights_m < _OVERHANG_M
        )
        max_range_m = _CAMERA_RANGE_M + self._footprint.circumscribed_radius_m
        is_far = np.abs(positions - complex(odom.x, odom.y)) > max_range_m
        is_scanned = (np.abs(positions[:, None] - self._scans[-1]) < _DUPLICATE_RADIUS_M).any(
            axis=1
        )
        points.remove_points(is_old | is_far | is_scanned)
