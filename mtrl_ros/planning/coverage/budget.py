"""Tracks the remaining time budget of a clean."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.robot import Robot

# Both are tuned: larger values leave budget unspent, and smaller ones risk a late return.
_RETURN_TIME_FACTOR = 1.1  # Applied to the planned time back to the dock.
_DOCKING_S = 3.0  # Reserved for stopping, replanning and the final approach.


class TimeBudget:
    """A time budget: `left_s` for all driving, and `spare_s` until the robot must return."""

    def __init__(self, robot: Robot, limits: LiveLimits, total_s: float, started_s: float) -> None:
        """Start a budget of `total_s` at `started_s`, for `robot` under the current `limits`."""
        about_turns_s = math.tau / robot.max_turn_rad_s  # One to turn back, and one at the dock.
        self._deadline_s = started_s + total_s - about_turns_s - _DOCKING_S
        self._limits, self._initial_turn_s = limits, _compute_full_turn_s(robot)
        self.left_s = self.spare_s = math.inf
        self.position: Floats = np.zeros(2)

    def update_remaining(self, now_s: float, position: Floats, return_s: float) -> None:
        """Update the times at `now_s`. `return_s` is the time from `position` to the dock."""
        extra_turn_s = _compute_full_turn_s(self._limits.robot) - self._initial_turn_s
        self.position, self.left_s = position, self._deadline_s - extra_turn_s - now_s
        self.spare_s = self.left_s - _RETURN_TIME_FACTOR * return_s


def _compute_full_turn_s(robot: Robot) -> float:
    return math.tau / min(robot.max_turn_rad_s, robot.max_speed_m_s / robot.half_track_m)
