"""A buffer of the stamped poses of the last few seconds."""

import math

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.geometry import Pose, wrap_angle

_HISTORY_LENGTH = 512  # five seconds at 100 Hz
# A stamp this much older than the latest means a clock reset, not a late message.
CLOCK_RESET_S = 5.0


class PoseBuffer:
    """Interpolates between stamped poses, and clamps to the nearest one outside their range."""

    def __init__(self) -> None:
        self._columns = np.empty((4, 2 * _HISTORY_LENGTH))  # time, x, y and unwrapped yaw
        self._count, self._yaw = 0, 0.0
        self.latest_s = -math.inf

    def __len__(self) -> int:
        return self._count

    @property
    def period_s(self) -> float:
        """The mean time between the latest samples."""
        times_s = self._columns[0, max(self._count - 10, 0) : self._count]
        return float(times_s[-1] - times_s[0]) / max(len(times_s) - 1, 1)

    def add_pose(self, time_s: float, pose: Pose) -> None:
        """Append `pose` at `time_s`. A late stamp is ignored; a clock reset clears the buffer."""
        if time_s < self.latest_s - CLOCK_RESET_S:
            self._count = 0
        elif time_s < self.latest_s:
            return
        elif time_s == self.latest_s:
            self._count -= 1
        elif self._count == 2 * _HISTORY_LENGTH:
            self._columns[:, :_HISTORY_LENGTH], self._count = (
                self._columns[:, _HISTORY_LENGTH:],
                _HISTORY_LENGTH,
            )
        self._yaw += wrap_angle(pose.yaw - self._yaw)
        self._columns[:, self._count] = time_s, pose.x, pose.y, self._yaw
        self._count += 1
        self.latest_s = time_s

    def get_pose(self, time_s: float) -> Pose:
        """Return the pose interpolated at `time_s`."""
        if time_s >= self.latest_s:
            _, x, y, yaw = self._columns[:, self._count - 1].tolist()
        else:
            start = max(int(self._columns[0, : self._count].searchsorted(time_s, "right")) - 1, 0)
            start_s, x, y, yaw = self._columns[:, start].tolist()
            if time_s > start_s:
                end_s, end_x, end_y, end_yaw = self._columns[:, start + 1].tolist()
                fraction = (time_s - start_s) / (end_s - start_s)
                x, y = x + fraction * (end_x - x), y + fraction * (end_y - y)
                yaw += fraction * (end_yaw - yaw)
        return Pose(x, y, wrap_angle(yaw))

    def interpolate_poses(self, times_s: Floats | float) -> tuple[Floats, Floats, Floats]:
        """Return the x, y and unwrapped yaw interpolated at `times_s`."""
        stamps_s, x, y, yaw = self._columns[:, : self._count]
        return (
            np.interp(times_s, stamps_s, x),
            np.interp(times_s, stamps_s, y),
            np.interp(times_s, stamps_s, yaw),
        )
