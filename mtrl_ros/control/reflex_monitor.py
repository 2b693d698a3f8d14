"""Detects a base that reverses by itself after a contact, as iRobot's do.

Such a base ignores commands meanwhile, so the driver must not steer, back off or detect stalls.
"""

import math

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.sensing import Odometry

# Uncommanded reverse distance that indicates a reflex. It exceeds the odometry's error.
_DETECTION_M = 0.015
_MIN_PROGRESS_M = 0.003  # less motion than this within `_SETTLE_S` is odometry jitter
_SETTLE_S = 0.25  # rest time after a reflex, so that a scan gives the planner the final pose
_ONSET_TIMEOUT_S = 0.7  # maximum delay from a bump to a reflex, including braking and latency
_REFLEX_TIMEOUT_S = 10.0  # iRobot's maximum duration of a reflex that is blocked from behind
_RESPONSE_M, _RESPONSE_RAD = 0.06, 0.3  # motion that shows that the base follows commands again
_MAX_COMMAND_AGE_S = 1.0  # an older command is assumed to have been executed
_MAX_ODOMETRY_GAP_S = 0.5  # motion during a longer gap cannot be compared with the commands
_MAX_SPEED_M_S = 1.0  # a faster change of the pose is a reset of the odometry


class ReflexMonitor:
    """Compares the odometry with the commands. Times are in seconds, on the odometry's clock."""

    def __init__(self, *, has_reflex: bool = False) -> None:
        self.has_reflex = has_reflex  # whether the latest bump was followed by a reflex
        self.is_reversing = False  # from the detection of a reflex until the base has settled
        self.reversal_start_s = 0.0  # when the base last began to reverse
        self._odometry: Odometry | None = None
        self._rest: Odometry | None = None  # where a reflex stopped, until the base moves on
        # Reverse distances since `reversal_start_s`: current, at the last progress, and commanded.
        self._reversed_m = self._progress_m = self._commanded_m = 0.0
        self._reverse_command_s = self._reverse_motion_s = self._bump_s = -math.inf
        self._expects_reflex, self._expected_since_s = False, 0.0

    @property
    def is_active(self) -> bool:
        """Whether a reflex is running, or is expected to start."""
        return self.is_reversing or self._expects_reflex

    @property
    def may_ignore_commands(self) -> bool:
        """Whether the base has yet to respond since a reflex, which may be blocked, not over."""
        return self._rest is not None

    @property
    def follows_bump(self) -> bool:
        """Whether a bump or a cliff was reported at about the start of the latest reversal."""
        return self._bump_s > self.reversal_start_s - _ONSET_TIMEOUT_S

    def on_bump(self, time_s: float, *, stops_robot: bool) -> None:
        """Record a bump or a cliff at `time_s`. One that `stops_robot` triggers any reflex."""
        self._bump_s = time_s
        if stops_robot and self.has_reflex:
            self._expects_reflex, self._expected_since_s = True, time_s

    def on_command(self, time_s: float, distance_m: float) -> None:
        """Record a command at `time_s` that drives `distance_m`, which is negative in reverse."""
        if distance_m < 0:
            self._commanded_m -= distance_m
            self._reverse_command_s = time_s

    def on_odometry(self, odometry: Odometry) -> None:
        """Update the state from the next `odometry` message."""
        previous, self._odometry, time_s = self._odometry, odometry, odometry.time_s
        if self.is_active:
            self._rest = odometry
        elif self._rest and (
            abs(time_s - self._rest.time_s) > _REFLEX_TIMEOUT_S
            or not odometry.pose.is_near(self._rest.pose, _RESPONSE_M, _RESPONSE_RAD)
        ):
            self._rest = None
        self._reversed_m = max(self._reversed_m - _measure_step(previous, odometry), 0.0)
        if self._reversed_m > self._progress_m + _MIN_PROGRESS_M and odometry.speed_m_s <= 0:
            self._progress_m, self._reverse_motion_s = self._reversed_m, time_s
            if self._reversed_m > self._commanded_m + _DETECTION_M:
                self.is_reversing, self._expects_reflex = True, False
                self.has_reflex |= self.follows_bump
        elif abs(time_s - self._reverse_motion_s) >= _SETTLE_S:
            # Up to `_MIN_PROGRESS_M` is kept, as one step of fast odometry is shorter than that.
            self._reversed_m = 0.0 if self._progress_m else min(self._reversed_m, _MIN_PROGRESS_M)
            self.is_reversing, self._progress_m, self.reversal_start_s = False, 0.0, time_s
            if abs(time_s - self._reverse_command_s) > _MAX_COMMAND_AGE_S:
                self._commanded_m = 0.0
            if self._expects_reflex and abs(time_s - self._expected_since_s) > _ONSET_TIMEOUT_S:
                self.has_reflex = self._expects_reflex = False


def _measure_step(previous: Odometry | None, odometry: Odometry) -> float:
    """Return the forward distance (m) between two messages; 0 if they are not continuous."""
    if previous is None or not 0 < odometry.time_s - previous.time_s < _MAX_ODOMETRY_GAP_S:
        return 0.0
    period_s = odometry.time_s - previous.time_s
    step = previous.pose.inverse().compose(odometry.pose)
    return step.x if step.distance_to(Pose()) < _MAX_SPEED_M_S * period_s else 0.0
