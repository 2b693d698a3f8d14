"""Attributes a failure to move to the bumper or the battery, where their readings show it.

The planner sees either fault only as obstacles on every side.
"""

import math

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.records.reasons import NO_REASON, Cause, Reason
from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.jobs.battery import BatteryGauge

_RELEASE_TIMEOUT_S = 1.0  # a bumper repeats its message while it is pressed, at 2 Hz or more
_MIN_PRESSED_S = 3.0  # backing off releases an ordinary contact within a second
_MAX_PRESSED_S = 60.0  # twice the default `patience_s`, so that the planner's recovery runs first
_EMPTY_CHARGE = 0.02
_MIN_UNRESPONSIVE_S = 1.0  # of commands with no motion; above any base's command latency
_MIN_MOTION_M, _MIN_MOTION_RAD = 0.05, 0.2  # above the noise of the pose at rest
_MAX_PERIOD_S = 0.5  # a longer interval between statuses is a clock step or a blocking call
_SIDE_DEG = 10.0  # a zone whose bearing is smaller is the front one


class HardwareFaultDetector:
    """Detects a stuck bumper, or an empty battery by `gauge`, from bumps and motion."""

    def __init__(self, gauge: BatteryGauge) -> None:
        self._gauge = gauge
        self._time_s = 0.0  # the sum of the status periods, which no clock step affects
        self._presses: dict[str, tuple[float, float]] = {}  # first and last time, by side
        self._rest_pose, self._unresponsive_s = Pose(), 0.0

    def begin_stage(self) -> None:
        """Restart the timers, since an operator may have repaired the fault."""
        self._presses.clear()
        # An empty battery is not repaired, and a stage with no path would not show it again.
        if self._gauge.charge > _EMPTY_CHARGE:
            self._unresponsive_s = 0.0

    def on_bump(self, bump: Bump) -> None:
        """Record `bump`, a message from a pressed bumper zone."""
        bearing_deg = math.degrees(math.atan2(bump.y, bump.x))
        side = "front" if abs(bearing_deg) < _SIDE_DEG else "left" if bearing_deg > 0 else "right"
        first_s, last_s = self._presses.get(side, (self._time_s, self._time_s))
        is_continued = self._time_s - last_s <= _RELEASE_TIMEOUT_S
        self._presses[side] = first_s if is_continued else self._time_s, self._time_s

    def on_motion(self, period_s: float, pose: Pose, *, is_commanded: bool) -> None:
        """Record `pose` after `period_s`. `is_commanded`: the velocity command is not zero."""
        period_s = min(max(period_s, 0.0), _MAX_PERIOD_S)
        self._time_s += period_s
        has_turned = abs(wrap_angle(pose.yaw - self._rest_pose.yaw)) > _MIN_MOTION_RAD
        if has_turned or pose.distance_to(self._rest_pose) > _MIN_MOTION_M:
            self._rest_pose, self._unresponsive_s = pose, 0.0
        elif is_commanded:
            self._unresponsive_s += period_s

    def find_persistent_fault(self, pose: Pose) -> Reason:
        """Return a fault that ends the job at `pose` even though the planner still has a path."""
        return self._find_bumper_fault(pose, _MAX_PRESSED_S)

    def find_fault(self, pose: Pose, *, is_battery_low: bool) -> Reason:
        """Return the fault that explains why the planner has no path from `pose`, if any.

        `is_battery_low`: the charge is below `battery_low`. Some bases cut the motors well above 0.
        """
        is_unresponsive = self._unresponsive_s >= _MIN_UNRESPONSIVE_S
        is_empty = self._gauge.charge <= _EMPTY_CHARGE
        bumper_fault = self._find_bumper_fault(pose, _MIN_PRESSED_S)
        if is_unresponsive and (is_empty or (is_battery_low and not bumper_fault)):
            return Reason(
                Cause.BATTERY_EMPTY,
                f"the battery is empty, at {self._gauge.format_charge()}, and the robot does not "
                f"move from ({pose.x:.2f}, {pose.y:.2f}); put it on its dock",
            )
        return bumper_fault

    def _find_bumper_fault(self, pose: Pose, min_duration_s: float) -> Reason:
        for side, (first_s, last_s) in self._presses.items():
            if self._time_s - last_s <= _RELEASE_TIMEOUT_S and last_s - first_s >= min_duration_s:
                return Reason(
                    Cause.BUMPER_PRESSED,
                    f"stuck at ({pose.x:.2f}, {pose.y:.2f}): the bumper has stayed pressed at the "
                    f"{side} for {last_s - first_s:.0f} s; free it, or check its switch",
                )
        return NO_REASON
