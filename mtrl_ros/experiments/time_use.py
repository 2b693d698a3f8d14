"""Breaks down the duration of a clean by activity, from the ground-truth trajectory."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.sim.dirt import CELL_M
from mtrl_ros.sim.results import PlayedDay
from mtrl_ros.sim.scoring import BUMP_GAP_M

_SMOOTHING_S = 0.7
# The robot is in transit if a smaller fraction of the tool's width is on new floor.
_TRANSIT_FRACTION = 0.1
_MOVING_SPEED_FRACTION = 0.3  # Fraction of the top speed at which recovery from a bump ends.


class TimeUse(NamedTuple):
    """Seconds per activity, which sum to the day's time. The field names are JSON keys."""

    sweeping: float  # Time for the new floor at top speed and full tool width.
    overlap: float  # The remaining distance driven while sweeping, at top speed.
    turning: float  # Time lost relative to top speed: turning, braking and accelerating.
    transit: float  # The distance driven over clean floor, at top speed.
    bumps: float  # From each contact until the robot is moving forward again.
    waiting: float


def compute_time_use(result: PlayedDay) -> TimeUse:
    """Return the time that the simulated day `result` spent on each activity."""
    robot, scene = result.robot, result.world.build_scene(result.day)
    points, steps = result.trajectory[:, 1:3], np.diff(result.trajectory, axis=0)
    step_s, step_m, yaw = steps[:, 0], np.hypot(steps[:, 1], steps[:, 2]), result.trajectory[1:, 3]
    max_speed_m_s = robot.max_speed_m_s * np.array(
        [scene.get_traction(x, y) for x, y in points[:-1].tolist()]
    )

    floor, sweeper = result.truth.floor, result.truth.sweeper
    new_m = np.bincount(sweeper.first_sweep[floor], minlength=len(points))[1:] * CELL_M**2
    new_m /= robot.tool.width_m
    window = round(_SMOOTHING_S / np.median(step_s)) if len(step_s) else 1
    in_transit = np.less(
        *(
            ndimage.uniform_filter1d(series, window)
            for series in (new_m, _TRANSIT_FRACTION * step_m)
        )
    )

    in_contact = (
        scene.compute_clearance_m(points[1:]) < robot.body.circumscribed_radius_m + BUMP_GAP_M
    )
    forward_m = steps[:, 1] * np.cos(yaw) + steps[:, 2] * np.sin(yaw)
    is_advancing = forward_m > _MOVING_SPEED_FRACTION * max_speed_m_s * step_s
    latest = np.maximum.accumulate(
        np.arange(len(steps)) * np.array([in_contact, is_advancing]), axis=1
    )
    bumped = latest[0] > latest[1]
    waiting = ~bumped & (step_m < 1e-6) & (np.abs(steps[:, 3]) < 1e-6)
    moving = ~bumped & ~waiting

    driven_s, sweeping_s = step_m / max_speed_m_s, new_m / max_speed_m_s
    excess_s = driven_s - sweeping_s
    durations = (
        sweeping_s[moving],
        excess_s[moving & ~in_transit],
        (step_s - driven_s)[moving],
        excess_s[moving & in_transit],
        step_s[bumped],
        step_s[waiting],
    )
    return TimeUse(*(float(duration_s.sum()) for duration_s in durations))
