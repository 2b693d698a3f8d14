"""Tests the missing inputs and the timeouts of `ReadinessMonitor`."""

import pytest
from job_fakes import FakeBackend

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.reasons import TAKEN_OVER, Cause, Reason
from mtrl_ros.common.records.sensing import CorrectedPose, TrackingState
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.readiness import ReadinessMonitor


class Rig:
    """A monitor with a timeout of 5 s, whose clock and job state a test sets."""

    def __init__(self, state=JobState.IDLE):
        self.time_s, self.state, self.backend = 0.0, state, FakeBackend()
        self.monitor = ReadinessMonitor(self.backend, 5.0, lambda: self.time_s, lambda: self.state)

    def step_to(self, time_s, stage="", **status_fields):
        """Send a status at `time_s`, and return the job's timeout reason."""
        self.time_s = time_s
        self.monitor.on_status(DriveStatus(**status_fields))
        return self.monitor.check_job_timeout(stage)


def test_driver_is_missing_until_first_status_and_after_silence():
    rig = Rig()
    assert rig.monitor.get_missing_inputs() == "the driver node"
    rig.step_to(0.0)
    assert rig.monitor.get_missing_inputs() == ""
    rig.time_s = 3.0
    with pytest.raises(MtrlError, match="waiting for the driver node"):
        rig.monitor.require_pose()


@pytest.mark.parametrize(("state", "expected"), [(JobState.IDLE, "a map"), (JobState.WORKING, "")])
def test_backend_is_not_required_while_working(state, expected):
    rig = Rig(state)
    rig.backend.missing_inputs = "a map"
    rig.step_to(0.0)
    assert rig.monitor.get_missing_inputs() == expected


def test_external_control_blocks_work_but_not_pose():
    rig = Rig()
    rig.step_to(0.0, alarm=TAKEN_OVER)
    rig.monitor.require_pose()
    with pytest.raises(MtrlError, match="another controller"):
        rig.monitor.require_readiness()


@pytest.mark.parametrize("state", JobState)
def test_only_moving_job_times_out(state):
    rig = Rig(state)
    assert not rig.step_to(4.0, waiting_for="scan")
    is_stationary = state in (JobState.IDLE, JobState.PAUSED, JobState.CHARGING)
    expected = Reason() if is_stationary else Reason(Cause.MISSING_INPUT, "it waited 5 s for scan")
    assert rig.step_to(6.0, waiting_for="scan") == expected


def test_new_stage_restarts_job_timeout():
    rig = Rig(JobState.WORKING)
    assert not rig.step_to(60.0, "new", waiting_for="scan")
    assert rig.step_to(66.0, "new", waiting_for="scan")


def test_goal_that_waits_for_boot_times_out_only_when_lost():
    rig = Rig()
    rig.step_to(60.0, waiting_for="scan")
    assert rig.monitor.get_goal_timeout(0.0).cause is Cause.MISSING_INPUT
    assert not rig.monitor.get_goal_timeout(0.0, waits_for_boot=True)
    rig.monitor.on_pose(CorrectedPose(60.0, Pose(), Pose(), tracking=TrackingState.LOST))
    rig.step_to(66.0, waiting_for="a pose")
    assert rig.monitor.get_goal_timeout(0.0, waits_for_boot=True)


def test_goal_starts_without_store_after_discovery_timeout():
    rig = Rig()
    rig.backend.has_store = False
    rig.step_to(9.0)
    assert not rig.monitor.can_start_goal(0.0)
    rig.step_to(11.0)
    assert rig.monitor.can_start_goal(0.0)
