"""Scores the consistency of two scans for each candidate lidar timing.

Odometry gives the pose of every beam of both scans. With the correct timing, the second scan's
endpoints lie on the surfaces observed by the first. No map or global pose is needed.
"""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.common.records.sensing import RANGE_NOISE_M, RANGE_NOISE_PER_M, Scan
from mtrl_ros.localisation.pose_buffer import PoseBuffer

_MAX_BEAMS = 64  # Number of beams sampled from the second scan.
_TICK_S = 0.01  # Time step of the pose lookup table.
# Cost of an endpoint that the first scan did not observe; a clear mismatch costs 1.
_UNOBSERVED_COST = 0.6


def compute_pair_costs(
    first: Scan, second: Scan, odometry: PoseBuffer, offsets_s: Floats, sweeps_s: Floats
) -> Floats:
    """Return the approximate number of inconsistent beams between the scans `first` and `second`.

    The result has one row for each of `sweeps_s` and one column for each of `offsets_s`, which
    must be ascending.
    """
    half_s = np.abs(sweeps_s).max() / 2 + _TICK_S
    start_s = offsets_s[0] - half_s
    times_s = np.arange(start_s, second.time_s - first.time_s + offsets_s[-1] + half_s, _TICK_S)
    x, y, yaw = odometry.interpolate_poses(first.time_s + times_s)
    lidar = x + 1j * y + complex(*first.origin) * np.exp(1j * yaw)
    returned = np.flatnonzero(second.filtered_ranges_m > 0)
    beams = returned[:: len(returned) // _MAX_BEAMS + 1]
    fractions = (beams + 0.5) / len(second.ranges_m) - 0.5
    return _score_timings(
        np.column_stack((lidar.real, lidar.imag, yaw)),
        first.filtered_ranges_m,
        float(first.bearings_rad[0]),
        first.step_rad,
        np.column_stack((fractions, second.bearings_rad[beams], second.filtered_ranges_m[beams])),
        (second.time_s - first.time_s) / _TICK_S,
        (offsets_s - start_s) / _TICK_S,
        sweeps_s / _TICK_S,
    )


@lean_kernel
def _interpolate_pose(poses: Floats, tick: float) -> tuple[float, float, float]:
    row = min(max(int(tick), 0), len(poses) - 2)
    fraction = tick - row
    return (
        poses[row, 0] + fraction * (poses[row + 1, 0] - poses[row, 0]),
        poses[row, 1] + fraction * (poses[row + 1, 1] - poses[row, 1]),
        poses[row, 2] + fraction * (poses[row + 1, 2] - poses[row, 2]),
    )


@kernel
def _score_timings(
    poses: Floats,
    ranges_m: Floats,
    first_rad: float,
    step_rad: float,
    beams: Floats,
    gap: float,
    offsets: Floats,
    sweeps: Floats,
) -> Floats:
    """Score each timing. Times are in ticks; `beams` rows are (sweep fraction, bearing, range)."""
    costs, count = np.zeros((len(sweeps), len(offsets))), len(ranges_m)
    beams_per_turn = math.tau / abs(step_rad)
    for row in range(len(sweeps)):
        for column in range(len(offsets)):
            for beam in range(len(beams)):
                x, y, yaw = _interpolate_pose(
                    poses, gap + offsets[column] + sweeps[row] * beams[beam, 0]
                )
                x += beams[beam, 2] * math.cos(yaw + beams[beam, 1])
                y += beams[beam, 2] * math.sin(yaw + beams[beam, 1])
                # Which beam of the first scan points there depends on when it was taken.
                index, dx, dy = count / 2, 0.0, 0.0
                for _ in range(2):
                    fraction = min(index / count, 1.0) - 0.5
                    dx, dy, yaw = _interpolate_pose(poses, offsets[column] + sweeps[row] * fraction)
                    dx, dy = x - dx, y - dy
                    index = (math.atan2(dy, dx) - yaw - first_rad) / step_rad
                    index -= beams_per_turn * math.floor(index / beams_per_turn)
                cost = _UNOBSERVED_COST
                if 0 <= index < count - 1:
                    before_m, after_m = ranges_m[int(index)], ranges_m[int(index) + 1]
                    expected_m = before_m + (index - int(index)) * (after_m - before_m)
                    if expected_m > 0:
                        squared_error = (math.sqrt(dx * dx + dy * dy) - expected_m) ** 2
                        cost = squared_error / (
                            squared_error
                            + (2 * (RANGE_NOISE_M + RANGE_NOISE_PER_M * expected_m)) ** 2
                        )
                costs[row, column] += cost
    return costs
