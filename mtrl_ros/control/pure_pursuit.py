"""A pure pursuit controller that keeps moving through corners and pivots only at hairpins."""

import math
from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.records.drive import Plan

_HAIRPIN_RAD = math.radians(115)  # past this, stopping to pivot is quicker than a curve
_PIVOT_RAD = 0.9  # Above this heading error, the robot turns in place.
# Half a step at top speed and 10 Hz; more than a pose's noise.
_GOAL_TOLERANCE_M, _GOAL_TOLERANCE_RAD = 0.015, 0.05
_MAX_CROSS_TRACK_M = 0.15  # Half a lane; beyond it the path must be replanned.
_GAIN_PER_S = 6.0  # Proportional heading gain; a higher one overshoots at 10 Hz.
_SPEED_BIAS_M_S = 0.01  # Added to the measured speed, so that the robot can accelerate in a curve.
_MAX_RADIUS_RATIO = 1.3  # The turn radius may exceed the planned one by this factor before slowing.
# Lookahead distance at rest, and its increase with speed. Less oscillates; more cuts corners.
_LOOKAHEAD_M, _LOOKAHEAD_S = 0.04, 0.14
_CORNER_M = 0.11  # the length of path over which a corner's turn is spread


class VelocityCommand(NamedTuple):
    """A linear and angular velocity for the base."""

    speed_m_s: float = 0.0
    turn_rad_s: float = 0.0


class PurePursuit:
    """Tracks one plan by steering towards a lookahead point on it."""

    def __init__(self, limits: LiveLimits, plan: Plan, progress_m: float) -> None:
        """Track `plan` within `limits`, starting `progress_m` along its leg."""
        self._limits, self.plan = limits, plan
        segments = plan.points[1:] - plan.points[:-1]
        lengths = np.hypot(*segments.T)
        is_nonzero = lengths > 1e-6
        headings = np.arctan2(segments[is_nonzero, 1], segments[is_nonzero, 0])
        self._points: list[list[float]] = plan.points[np.concatenate(([True], is_nonzero))].tolist()
        self._along_m: list[float] = [
            plan.start_m,
            *(plan.start_m + lengths[is_nonzero].cumsum()).tolist(),
        ]
        self._headings: list[float] = headings.tolist()
        # The turn at each point. The last counts as a hairpin, since the robot stops there.
        turns = np.abs((headings[1:] - headings[:-1] + math.pi) % math.tau - math.pi)
        self._turns: list[float] = [0.0, *turns.tolist(), math.pi]
        self.progress_m = min(max(progress_m, plan.start_m), self._along_m[-1])
        self.has_arrived = self.is_off_path = False

    def compute_command(self, pose: Pose, speed_m_s: float, period_s: float) -> VelocityCommand:
        """Return the command for the next `period_s`, before collision and acceleration limits.

        `pose` is in the map frame, and `speed_m_s` is the measured forward speed.
        """
        robot = self._limits.robot
        if self.progress_m < self._along_m[-1]:
            self._update_progress(pose)
        if self.progress_m >= self._along_m[-1]:
            heading_error = (
                0.0
                if math.isnan(self.plan.final_yaw)
                else wrap_angle(self.plan.final_yaw - pose.yaw)
            )
            self.has_arrived = self.has_arrived or (
                abs(heading_error) < _GOAL_TOLERANCE_RAD and speed_m_s < 0.02
            )
            return VelocityCommand(
                0.0, 0.0 if self.has_arrived else self._compute_turn_rate(heading_error)
            )
        lookahead_m = _LOOKAHEAD_M + _LOOKAHEAD_S * speed_m_s
        x, y = self._find_lookahead_point(lookahead_m)
        heading_error = wrap_angle(math.atan2(y - pose.y, x - pose.x) - pose.yaw)
        curvature = 2 * abs(math.sin(heading_error)) / math.hypot(x - pose.x, y - pose.y)
        max_m_s = self.compute_speed_limit(period_s)
        speed = min(robot.max_speed_m_s / (1 + robot.half_track_m * curvature), max_m_s)
        turn = self._compute_turn_rate(heading_error)
        if abs(heading_error) < _PIVOT_RAD / 2:
            # Use the measured speed, or slip on carpet would tighten every curve.
            arc_rad_s = curvature * min(speed, max(speed_m_s + _SPEED_BIAS_M_S, max_m_s / 2))
            turn = math.copysign(min(arc_rad_s, abs(turn)), heading_error)
        speed = min(
            robot.max_speed_m_s - robot.half_track_m * abs(turn),
            abs(turn) / curvature * _MAX_RADIUS_RATIO if abs(heading_error) > 0.1 else math.inf,
            max_m_s * min(2 * (1 - abs(heading_error) / _PIVOT_RAD), 1.0),
            self._compute_braking_speed(period_s),
        )
        return VelocityCommand(max(speed, 0.0), turn)

    def compute_speed_limit(self, period_s: float) -> float:
        """Return the maximum speed in m/s for the next `period_s` under the plan's speed limits.

        It leaves enough distance to slow down for the limits ahead.
        """
        robot, intervals = self._limits.robot, self.plan.limits
        if not len(intervals):
            return robot.cruise_m_s
        from_m, _, speeds = intervals[intervals[:, 1] >= self.progress_m].T
        ahead_m = np.maximum(from_m - self.progress_m - robot.cruise_m_s * period_s, 0.0)
        # Decelerate at half the base's limit, to allow for command latency.
        return float(
            np.sqrt(speeds**2 + robot.max_accel_m_s2 * ahead_m).min(initial=robot.cruise_m_s)
        )

    def _compute_turn_rate(self, heading_error: float) -> float:
        robot = self._limits.robot
        stoppable_rad_s = math.sqrt(robot.max_turn_accel_rad_s2 * abs(heading_error))
        max_rad_s = min(robot.max_turn_rad_s, robot.max_speed_m_s / robot.half_track_m)
        return math.copysign(
            min(_GAIN_PER_S * abs(heading_error), stoppable_rad_s, max_rad_s), heading_error
        )

    def _find_segment_index(self) -> int:
        return min(bisect_right(self._along_m, self.progress_m), len(self._headings)) - 1

    def _update_progress(self, pose: Pose) -> None:
        """Advance to the nearest path point just ahead, but never past an unreached hairpin."""
        horizon_m = self.progress_m + 2 * _MAX_CROSS_TRACK_M
        nearest_m, progress_m = math.inf, self.progress_m
        for segment in range(self._find_segment_index(), len(self._headings)):
            start_m, end_m = self._along_m[segment : segment + 2]
            if start_m > horizon_m or (nearest_m < math.inf and start_m > progress_m + _CORNER_M):
                break
            (x, y), heading = self._points[segment], self._headings[segment]
            cos, sin = math.cos(heading), math.sin(heading)
            along_m = start_m + (pose.x - x) * cos + (pose.y - y) * sin
            along_m = min(max(along_m, start_m, self.progress_m), end_m, horizon_m)
            offset_m = along_m - start_m
            distance_m = math.hypot(x + cos * offset_m - pose.x, y + sin * offset_m - pose.y)
            if distance_m <= nearest_m:
                nearest_m, progress_m = distance_m, along_m
            if self._turns[segment + 1] > _HAIRPIN_RAD:
                if end_m - progress_m < _GOAL_TOLERANCE_M:
                    progress_m = end_m
                break
        self.progress_m, self.is_off_path = progress_m, nearest_m > _MAX_CROSS_TRACK_M

    def _find_lookahead_point(self, lookahead_m: float) -> tuple[float, float]:
        """Return the point `lookahead_m` ahead. Before a hairpin, extrapolate the segment."""
        segment, along_m = self._find_segment_index(), self.progress_m + lookahead_m
        while self._along_m[segment + 1] < along_m and self._turns[segment + 1] <= _HAIRPIN_RAD:
            segment += 1
        (x, y), heading = self._points[segment], self._headings[segment]
        offset_m = along_m - self._along_m[segment]
        return x + math.cos(heading) * offset_m, y + math.sin(heading) * offset_m

    def _compute_braking_speed(self, period_s: float) -> float:
        """Return the maximum speed in m/s from which every corner ahead can still be taken."""
        robot = self._limits.robot
        limit, accel = robot.cruise_m_s, robot.max_accel_m_s2
        horizon_m = limit**2 / (2 * accel) + limit * period_s + _CORNER_M
        lag = accel * period_s / 2
        for point in range(self._find_segment_index() + 1, len(self._along_m)):
            ahead_m, turn = self._along_m[point] - self.progress_m, self._turns[point]
            if ahead_m > horizon_m:
                break
            corner_m_s = 0.0
            if turn <= _HAIRPIN_RAD:
                min_turn_s = max(
                    turn / robot.max_turn_rad_s, 2 * math.sqrt(turn / robot.max_turn_accel_rad_s2)
                )
                corner_m_s = _CORNER_M / max(min_turn_s, 1e-6)
            limit = min(limit, math.sqrt(lag**2 + corner_m_s**2 + 2 * accel * ahead_m) - lag)
        return limit
