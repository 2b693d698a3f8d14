"""The simulated robot's ground-truth trajectory."""

import math
from array import array
from bisect import bisect_right

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.kernels import kernel


class TrajectoryBuffer:
    """Timestamped true poses, with interpolation."""

    def __init__(self, time_s: float, pose: Pose) -> None:
        self._rows = array("d", (time_s, *pose))

    def add_pose(self, time_s: float, pose: Pose) -> None:
        self._rows.extend((time_s, *pose))

    def to_array(self) -> Floats:
        """Return rows of t, x, y and yaw."""
        return np.array(self._rows).reshape(-1, 4)

    def interpolate_poses(self, times_s: Floats) -> Floats:
        """Return x, y and unwrapped yaw (3, n) at `times_s`, clamped to the recorded interval."""
        rows = self._rows
        after = bisect_right(range(0, len(rows), 4), float(times_s.min()), key=rows.__getitem__)
        samples = np.array(rows[4 * max(after - 1, 0) :]).reshape(-1, 4)
        return _interpolate_poses(samples, np.ascontiguousarray(times_s))


@kernel
def _interpolate_poses(samples: Floats, times_s: Floats) -> Floats:
    """Interpolate `samples`, rows of t, x, y and yaw, at `times_s`. Unwraps the yaw in place."""
    for i in range(1, len(samples)):
        samples[i, 3] -= math.tau * round((samples[i, 3] - samples[i - 1, 3]) / math.tau)
    poses, start = np.empty((3, len(times_s))), 0
    for i, time_s in enumerate(times_s):
        while start > 0 and samples[start, 0] > time_s:
            start -= 1
        while start < len(samples) - 1 and samples[start + 1, 0] <= time_s:
            start += 1
        end, fraction = min(start + 1, len(samples) - 1), 0.0
        if end > start and time_s > samples[start, 0]:
            fraction = (time_s - samples[start, 0]) / (samples[end, 0] - samples[start, 0])
        for axis in range(1, 4):
            step = samples[end, axis] - samples[start, axis]
            poses[axis - 1, i] = samples[start, axis] + fraction * step
    return poses
