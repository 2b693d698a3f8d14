"""A robot's current status, as JSON and as display text."""

import math
import time
from collections.abc import Callable
from typing import Any

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import UNASSIGNED_AREA
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.jobs.battery import BatteryGauge
from mtrl_ros.memory.places import pose_to_list

OFFLINE = "offline"
_STALE_TIMEOUT_S = 1.5  # The session reports at 2 Hz, except while it plans or stores a job.
_OFFLINE_TIMEOUT_S = 4.0  # Long enough to subscribe to the heartbeat once the reports stop.
_HEADLINE_BY_STATE = {
    JobState.UNDOCKING: "Leaving the dock",
    JobState.PAUSED: "Paused",
    JobState.STOPPING: "Stopping",
    JobState.DOCKING: "Docking",
    JobState.CHARGING: "Charging, to go on cleaning",
}
_PAUSE_TEXT_BY_CAUSE = {  # Replaces reasons that mention ROS services or are redundant.
    Cause.PAUSED: "",
    Cause.EMERGENCY_STOP: "the emergency stop was pressed",
    Cause.WHEEL_DROP: "the robot was lifted",
    Cause.NODE_RESTARTED: "a part of its software was restarted",
    Cause.TAKEN_OVER: "another controller took over",
}


class RobotStatus:
    """The latest session and battery reports of one robot."""

    def __init__(
        self, battery_scale: str = "auto", clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.session = SessionState()
        self.pose: Pose | None = None
        self._clock = clock
        self._last_report_s = self._last_heartbeat_s = -math.inf
        self._gauge, self._has_battery = BatteryGauge(battery_scale), False

    def on_session(self, session: SessionState) -> None:
        """Record `session` and the time of its arrival."""
        self.session, self._last_report_s = session, self._clock()

    def on_heartbeat(self) -> None:
        self._last_heartbeat_s = self._clock()

    def on_battery(
        self, reading: float, charging: bool | None, capacity_fraction: float, is_full: bool = False
    ) -> None:
        """Record a battery `reading` and whether it is `charging` (None if unknown).

        `capacity_fraction` is charge divided by capacity, if the battery reports both.
        """
        self._gauge.add_reading(self._clock(), reading, charging, capacity_fraction, is_full)
        self._has_battery = True

    @property
    def control_state(self) -> tuple[JobState, Cause, bool]:
        """The part of the session's state that its services can change."""
        return self.session.state, self.session.cause, self.session.was_stopped

    @property
    def is_stale(self) -> bool:
        return self._clock() - self._last_report_s > _STALE_TIMEOUT_S

    @property
    def is_online(self) -> bool:
        has_reported = self._last_report_s > -math.inf
        return (
            has_reported
            and self._clock() - max(self._last_report_s, self._last_heartbeat_s)
            < _OFFLINE_TIMEOUT_S
        )

    @property
    def is_held(self) -> bool:
        """Whether a job or the queue is waiting for `resume`."""
        state = self.session.state
        return state is JobState.PAUSED or (state is JobState.IDLE and bool(self.session.queued))

    @property
    def battery_fraction(self) -> float | None:
        return round(self._gauge.charge, 2) if self._has_battery else None

    @property
    def is_charging(self) -> bool:
        return bool(self._gauge.charging)

    def format_description(self) -> tuple[str, str]:
        """Return a headline and a sentence that explains it."""
        session = self.session
        if self._last_report_s == -math.inf:
            return "Waiting for the robot", "Its software has not reported yet."
        if not self.is_online:
            return "The robot does not answer", "It is off, or its software has stopped."
        if self.is_stale:
            return "Thinking", "It is planning a job, or storing one."
        if session.waiting_for and session.state is not JobState.PAUSED:
            return "Waiting", format_sentence(f"the robot needs {session.waiting_for}")
        if session.state is JobState.IDLE and not session.queued:  # the console reports a failure
            return self._format_headline(), ""
        return self._format_headline(), format_sentence(
            _PAUSE_TEXT_BY_CAUSE.get(session.cause, session.reason)
        )

    def _format_headline(self) -> str:
        session = self.session
        if session.state is JobState.IDLE:
            return "Stopped, with work left" if session.can_resume else "Ready"
        if session.state is not JobState.WORKING:
            return _HEADLINE_BY_STATE[session.state]
        if session.going_home:
            return "Going back to the dock"
        if not session.cleaning:
            return "On its way"
        return "Cleaning" if session.area in ("", UNASSIGNED_AREA) else f"Cleaning {session.area}"

    def to_json(self) -> dict[str, Any]:
        session, (headline, detail) = self.session, self.format_description()
        metric_names = "elapsed_s", "remaining_s", "cleaned_m2", "left_m2"
        return {
            "state": session.state.value if self.is_online else OFFLINE,
            "words": headline,
            "detail": detail,
            "cause": session.cause.value,
            "waiting_for": session.waiting_for,
            "can_resume": session.can_resume,
            "cleaning": session.cleaning,
            "battery": self.battery_fraction,
            "charging": self.is_charging,
            "pose": self.pose and pose_to_list(self.pose),
            **{name: _round_finite(getattr(session, name)) for name in metric_names},
            "area": session.area,
            "queued": session.queued,
        }


def format_sentence(text: str) -> str:
    """Return `text`, a reason or error, capitalised, with a full stop and without backticks."""
    text = text.replace("`", "")
    return text and f"{text[0].upper()}{text[1:]}."


def _round_finite(value: float) -> float:
    return round(value, 1) if math.isfinite(value) else 0.0
