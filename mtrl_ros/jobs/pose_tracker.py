"""The robot's latest time and pose, as a session knows them."""

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.sensing import CorrectedPose, TrackingState


class PoseTracker:
    """Keeps the time and the pose of the driver's latest status, and whether to rely on them."""

    def __init__(self) -> None:
        self.time_s, self.pose = 0.0, Pose()
        self._is_reliable = False
        self._is_localised = True

    def get_reliable_pose(self) -> Pose | None:
        """Return `pose`, or None if an input is missing or the robot is not localised."""
        return self.pose if self._is_reliable else None

    def on_pose(self, corrected: CorrectedPose) -> None:
        """Record whether `corrected` is well localised. It applies from the next status."""
        self._is_localised = corrected.tracking is TrackingState.GOOD

    def on_status(self, status: DriveStatus, *, is_current: bool) -> float:
        """Record `status`, and return the seconds since the previous one.

        `is_current` is whether `status` is of the current stage. If not, the result is 0, since
        the robot was stationary while the stage was being built.
        """
        period_s = status.time_s - self.time_s if is_current else 0.0
        self.time_s, self.pose = status.time_s, status.pose
        self._is_reliable = not status.waiting_for and self._is_localised
        return period_s
