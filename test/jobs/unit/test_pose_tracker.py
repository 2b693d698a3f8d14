"""Tests the status period and the pose's reliability in `PoseTracker`."""

import pytest
from job_fakes import FAR_POSE

from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.sensing import CorrectedPose, TrackingState
from mtrl_ros.jobs.pose_tracker import PoseTracker


def test_time_spent_building_a_stage_is_not_a_period():
    tracker = PoseTracker()
    assert tracker.on_status(DriveStatus(30.0), is_current=False) == 0.0
    assert tracker.on_status(DriveStatus(30.5), is_current=True) == 0.5


@pytest.mark.parametrize(
    ("tracking", "waiting_for", "expected"),
    [
        (TrackingState.GOOD, "", FAR_POSE),
        (TrackingState.GOOD, "scan", None),
        (TrackingState.SEARCHING, "", None),
    ],
)
def test_pose_is_reliable_only_with_localisation_and_inputs(tracking, waiting_for, expected):
    tracker = PoseTracker()
    assert tracker.get_reliable_pose() is None
    tracker.on_pose(CorrectedPose(0.0, FAR_POSE, FAR_POSE, tracking=tracking))
    tracker.on_status(DriveStatus(pose=FAR_POSE, waiting_for=waiting_for), is_current=True)
    assert (tracker.pose, tracker.get_reliable_pose()) == (FAR_POSE, expected)
