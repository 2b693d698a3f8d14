"""Detects the reflex by which a Create 3 slows when its infrared sensors detect an obstacle.

The traction estimate must not mistake that slowdown for a carpet.
"""

import math

import numpy as np

from mtrl_ros.common.records.sensing import Scan
from mtrl_ros.common.robot import Robot

_SENSOR_RANGE_M = 0.3  # From the bumper. A generous estimate, since iRobot gives no figure.
_HALF_FOV_RAD = math.radians(75)  # The sensors are spread across the front bumper.


class ProximitySlowdown:
    """Detects when the base may not be following the commanded speed.

    It uses both the base's reports, which cover obstacles below the lidar, and the lidar's ranges.
    """

    def __init__(self, robot: Robot, *, has_reflex: bool) -> None:
        self._has_reflex = has_reflex
        self._min_range_m = robot.body.inscribed_radius_m
        self._max_range_m = robot.body.circumscribed_radius_m + _SENSOR_RANGE_M
        self._recovery_s = robot.cruise_m_s / robot.max_accel_m_s2
        self._reported = self._reported_since_scan = False
        self._slowed_s = -math.inf

    def report_proximity(self, near: bool) -> None:
        """Record whether the base reports an obstacle as `near`."""
        self._reported = near
        self._reported_since_scan |= near

    def filter_commanded_speed(self, scan: Scan, commanded_m_s: float) -> float:
        """Return `commanded_m_s`, or NaN if the reflex may be acting at the time of `scan`."""
        if self._has_reflex and (self._reported_since_scan or self._has_obstacle_ahead(scan)):
            self._slowed_s = scan.time_s
        self._reported_since_scan = self._reported
        return math.nan if abs(scan.time_s - self._slowed_s) < self._recovery_s else commanded_m_s

    def _has_obstacle_ahead(self, scan: Scan) -> bool:
        x, y = scan.endpoints.T
        ranges_m = np.hypot(x, y)
        ahead = x > ranges_m * math.cos(_HALF_FOV_RAD)
        return bool((ahead & (ranges_m > self._min_range_m) & (ranges_m < self._max_range_m)).any())
