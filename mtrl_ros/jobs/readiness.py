"""Decides whether the robot has the inputs to work, and when waiting for them times out."""

import math
from collections.abc import Callable

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.reasons import NO_REASON, Cause, Reason
from mtrl_ros.common.records.sensing import CorrectedPose, TrackingState
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.backend import JobBackend

_DRIVER_TIMEOUT_S = 2.0  # The driver publishes several times a second, even without sensors.
_STORE_DISCOVERY_TIMEOUT_S = 10.0
_STATIONARY_STATES = JobState.IDLE, JobState.PAUSED, JobState.CHARGING


class ReadinessMonitor:
    """Tracks which inputs and nodes are missing, and for how long."""

    def __init__(
        self,
        backend: JobBackend,
        timeout_s: float,
        clock: Callable[[], float],
        get_job_state: Callable[[], JobState],
    ) -> None:
        """Create a monitor that has not received the driver's status yet.

        Args:
            backend: Reports which nodes are available.
            timeout_s: How long a job or a goal waits for a missing input.
            clock: Returns a monotonic time in seconds.
            get_job_state: Returns the session's current state.
        """
        self._backend, self._timeout_s = backend, timeout_s
        self._clock, self._get_job_state = clock, get_job_state
        self._status, self._status_s = DriveStatus(), -math.inf
        self._is_localised = True
        self._state_and_stage = get_job_state(), ""
        # The last times at which the robot was ready, not ready, and localised.
        self._ready_s = self._unready_s = self._localised_s = clock()

    def on_status(self, status: DriveStatus) -> None:
        """Record the driver's `status`, which names the sensor inputs that are missing."""
        self._status, self._status_s = status, self._clock()

    def on_pose(self, corrected: CorrectedPose) -> None:
        """Record whether `corrected` is well localised."""
        self._is_localised = corrected.tracking is TrackingState.GOOD

    def get_missing_inputs(self) -> str:
        """Return what the robot is waiting for, as text; empty if it is ready to work."""
        if missing := self._get_missing_pose_inputs():
            return missing
        is_taken_over = self._status.alarm.cause is Cause.TAKEN_OVER
        return "another controller to let go" if is_taken_over else ""

    def require_readiness(self) -> None:
        """Raise MtrlError if the robot is not ready to work."""
        if missing := self.get_missing_inputs():
            raise MtrlError(_format_waiting(missing))

    def require_pose(self) -> None:
        """Raise MtrlError if an input is missing. Control by another controller is allowed."""
        if missing := self._get_missing_pose_inputs():
            raise MtrlError(_format_waiting(missing))

    def check_job_timeout(self, stage: str) -> Reason:
        """Update the timers, and return why the job in `stage` has timed out, or NO_REASON.

        Call it several times a second, also between jobs.
        """
        now_s, missing, state = self._clock(), self.get_missing_inputs(), self._get_job_state()
        # A state or stage transition may block for long, with no messages received meanwhile.
        has_changed = (state, stage) != self._state_and_stage
        self._state_and_stage = state, stage
        if missing:
            self._unready_s = now_s
        if self._is_localised:
            self._localised_s = now_s
        if not missing or has_changed or state in _STATIONARY_STATES:
            self._ready_s = now_s
        elif now_s > self._ready_s + self._timeout_s:
            return Reason(Cause.MISSING_INPUT, f"it waited {self._timeout_s:g} s for {missing}")
        return NO_REASON

    def get_goal_timeout(self, since_s: float, *, waits_for_boot: bool = False) -> Reason:
        """Return why a goal that has waited since `since_s` has timed out, or NO_REASON.

        With `waits_for_boot`, only the time since the robot was last localised counts.
        """
        deadline_s = (self._localised_s if waits_for_boot else since_s) + self._timeout_s
        if (missing := self.get_missing_inputs()) and self._clock() > deadline_s:
            return Reason(Cause.MISSING_INPUT, _format_waiting(missing))
        return NO_REASON

    def can_start_goal(self, since_s: float) -> bool:
        """Return whether a goal that has waited since `since_s` can start.

        The store is the only optional node, so a goal waits for its discovery only briefly.
        """
        is_discovering = self._clock() < max(since_s, self._unready_s) + _STORE_DISCOVERY_TIMEOUT_S
        return not self.get_missing_inputs() and (
            self._backend.is_store_available() or not is_discovering
        )

    def _get_missing_pose_inputs(self) -> str:
        if self._clock() - self._status_s > _DRIVER_TIMEOUT_S:
            return "the driver node"
        if self._status.waiting_for or self._get_job_state() is JobState.WORKING:
            return self._status.waiting_for
        return self._backend.get_missing_inputs()


def _format_waiting(missing: str) -> str:
    return f"the robot is waiting for {missing}"
