"""Decides when a simulator that runs in lockstep with the nodes may take its next step."""

_MAX_LATE_RESPONSES = 3  # the robot never lags by more scans than this


class LockstepPacer:
    """Waits for the driver after every step, and for the planner after a step with a scan.

    The robot may need later odometry to localise a scan, and then responds only some steps later.
    Each such late response lets the simulator skip the wait for one scan, which avoids a deadlock.
    """

    def __init__(self) -> None:
        self.has_driver_responded = False
        self._is_planner_active = False
        self._pending_scan_s: float | None = None
        self._late_count = 0

    @property
    def is_ready(self) -> bool:
        return (
            self.has_driver_responded and self._is_planner_active and self._pending_scan_s is None
        )

    def on_step(self, scan_s: float | None) -> None:
        """Record a step. The response to its scan is stamped after `scan_s`; None for no scan."""
        self.has_driver_responded, self._pending_scan_s = False, scan_s

    def on_planner_response(self, time_s: float) -> None:
        """Record a response stamped `time_s`, which is late unless it is for the pending scan."""
        self._is_planner_active = True
        if self._pending_scan_s is not None and time_s > self._pending_scan_s:
            self._pending_scan_s, self._late_count = None, 0
        else:
            self._late_count = min(self._late_count + 1, _MAX_LATE_RESPONSES)

    def accept_late_response(self) -> None:
        """Use one late response, if there is any, in place of that for the pending scan."""
        if self.has_driver_responded and self._pending_scan_s is not None and self._late_count:
            self._pending_scan_s, self._late_count = None, self._late_count - 1

    def leave_lockstep(self) -> None:
        """Record that the clock ran without a response. Lockstep resumes on the planner's next."""
        self._is_planner_active = False
