"""Predicts the robot's pose at the time when a command takes effect.

Steering from a pose that is 0.2 s old makes the robot oscillate. The actuation delay depends on
the base and the network, so it is estimated as the delay that best explains the measured turns.
"""

import math
from bisect import bisect_right

import numpy as np

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.records.sensing import Odometry

# Candidate delays. A base with a longer delay cannot be driven fast.
_DELAYS_S = np.arange(0.0, 0.31, 0.025)
_INITIAL_DELAY_S = 0.15  # Deliberately long, so that the robot stops in time before its first turn.
# Keeps the last estimate on a straight line, where the delay is unobservable.
_SWITCH_COST_RAD2_S = 1e-3
_ERROR_DECAY_S = 10.0  # Time constant that spans a few turns.
_MAX_PREDICTION_S = 0.6  # The maximum delay, plus as much again for late odometry.
_BATCH_S = 0.29  # of odometry per estimate; one estimate per message would triple the CPU time
_HISTORY_LENGTH = 64  # In commands: about three seconds at the highest rate.


class PosePredictor:
    """Keeps a command history, and estimates the actuation delay from the odometry."""

    def __init__(self) -> None:
        self.latest_odometry: Odometry | None = None
        # When each command was given, and the distance and turn commanded before it.
        self._times_s: list[float] = []
        self._driven_m: list[float] = []
        self._turned_rad: list[float] = []
        self._speed_m_s = self._turn_rad_s = 0.0
        self._errors = np.zeros(len(_DELAYS_S))
        self._intervals: list[tuple[float, float, float]] = []  # start, end and measured turn
        self.delay_s = _INITIAL_DELAY_S

    def record_command(self, time_s: float, speed_m_s: float, turn_rad_s: float) -> None:
        """Record the command (`speed_m_s`, `turn_rad_s`) issued at `time_s`."""
        if self._times_s and time_s < self._times_s[-1]:
            self._times_s, self._driven_m, self._turned_rad = [], [], []  # the clock was set back
            self._intervals = []
        driven_m, turned_rad = self._interpolate_totals(time_s)
        self._times_s.append(time_s)
        self._driven_m.append(driven_m)
        self._turned_rad.append(turned_rad)
        if len(self._times_s) > _HISTORY_LENGTH + 1:
            del self._times_s[0], self._driven_m[0], self._turned_rad[0]
        self._speed_m_s, self._turn_rad_s = speed_m_s, turn_rad_s

    def on_odometry(self, odometry: Odometry) -> None:
        """Store `odometry`, and update `delay_s` from its change in yaw."""
        last, self.latest_odometry = self.latest_odometry, odometry
        if last is None or not self._times_s or not 0 < odometry.time_s - last.time_s < 0.3:
            return
        self._intervals.append(
            (last.time_s, odometry.time_s, wrap_angle(odometry.pose.yaw - last.pose.yaw))
        )
        if abs(odometry.time_s - self._intervals[0][0]) >= _BATCH_S:
            self._estimate_delay()

    def predict_pose(self, time_s: float, odometry: Odometry) -> Pose:
        """Return the `odom`-frame pose at `time_s`, extrapolating `odometry` by the commands."""
        until_s = min(max(time_s, odometry.time_s), odometry.time_s + _MAX_PREDICTION_S)
        return odometry.pose.advance_along_arc(*self.integrate_commands(odometry.time_s, until_s))

    def integrate_commands(self, from_s: float, to_s: float) -> tuple[float, float]:
        """Return the commanded distance (m) and turn (rad) in effect from `from_s` to `to_s`."""
        from_m, from_rad = self._interpolate_totals(from_s - self.delay_s)
        to_m, to_rad = self._interpolate_totals(to_s - self.delay_s)
        return to_m - from_m, to_rad - from_rad

    def _estimate_delay(self) -> None:
        """Score each candidate delay on the pending odometry intervals, and select the best."""
        intervals, self._intervals = np.array(self._intervals), []
        times_s = [*self._times_s, self._times_s[-1] + 1]
        turns = [*self._turned_rad, self._turned_rad[-1] + self._turn_rad_s]
        commanded = np.interp(intervals[:, :2, None] - _DELAYS_S, times_s, turns)
        residuals = commanded[:, 1] - commanded[:, 0] - intervals[:, 2:]
        self._errors *= math.exp(-(intervals[:, 1] - intervals[:, 0]).sum() / _ERROR_DECAY_S)
        self._errors += (residuals**2).sum(axis=0)
        switch_cost = _SWITCH_COST_RAD2_S * np.abs(_DELAYS_S - self.delay_s)
        self.delay_s = float(_DELAYS_S[(self._errors + switch_cost).argmin()])

    def _interpolate_totals(self, time_s: float) -> tuple[float, float]:
        """Return the cumulative distance and rotation commanded up to `time_s`."""
        times_s, driven_m, turned_rad = self._times_s, self._driven_m, self._turned_rad
        index = bisect_right(times_s, time_s) - 1
        if index < 0:
            return (driven_m[0], turned_rad[0]) if times_s else (0.0, 0.0)
        elapsed_s = time_s - times_s[index]
        if index == len(times_s) - 1:
            driven, turned = self._speed_m_s * elapsed_s, self._turn_rad_s * elapsed_s
            return driven_m[index] + driven, turned_rad[index] + turned
        fraction = elapsed_s / (times_s[index + 1] - times_s[index])
        return (
            driven_m[index] + fraction * (driven_m[index + 1] - driven_m[index]),
            turned_rad[index] + fraction * (turned_rad[index + 1] - turned_rad[index]),
        )
