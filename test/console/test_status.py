"""The robot's status text and offline detection."""

import math

import pytest

from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState, SessionState
from mtrl_ros.console.status import RobotStatus


@pytest.mark.parametrize(
    ("session", "expected"),
    [
        (SessionState(waiting_for="`scan`"), ("Waiting", "The robot needs scan.")),
        (SessionState(JobState.WORKING, cleaning=True, area="203"), ("Cleaning 203", "")),
        (SessionState(JobState.WORKING, cleaning=True, area="*"), ("Cleaning", "")),
        (
            SessionState(
                JobState.WORKING, Cause.LOW_BATTERY, "the battery is low", going_home=True
            ),
            ("Going back to the dock", "The battery is low."),
        ),
        (
            SessionState(JobState.PAUSED, Cause.WHEEL_DROP, "the wheels dropped; call `resume`"),
            ("Paused", "The robot was lifted."),
        ),
    ],
)
def test_description_gives_activity_and_reason(session, expected):
    status = RobotStatus()
    status.on_session(session)
    assert status.format_description() == expected


def test_heartbeat_distinguishes_busy_session_from_offline():
    now_s = 0.0
    status = RobotStatus(clock=lambda: now_s)
    assert status.to_json()["state"] == "offline"
    status.on_session(SessionState(remaining_s=math.inf))
    now_s = 30.0
    status.on_heartbeat()
    assert (
        status.to_json().items() >= {"state": "idle", "words": "Thinking", "remaining_s": 0}.items()
    )
    now_s = 35.0
    assert status.to_json()["state"] == "offline"
