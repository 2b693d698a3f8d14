"""Tests the order of a job's steps in `JobSequencer`, with a fake backend and base."""

import pytest
from job_fakes import DOCK_POSE, FAR_POSE, ROOM, FakeBackend, FakeBase, make_metrics

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import Job, Phase, Progress
from mtrl_ros.common.records.reasons import CANCELLED, LOW_BATTERY, NO_REASON, Cause, Reason
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.battery import BatteryGauge, ChargingSettings
from mtrl_ros.jobs.charge_monitor import ChargeMonitor
from mtrl_ros.jobs.checkpoint_writer import CheckpointWriter
from mtrl_ros.jobs.docking.controller import DockingController
from mtrl_ros.jobs.hardware_faults import HardwareFaultDetector
from mtrl_ros.jobs.job_loader import LoadedJob
from mtrl_ros.jobs.metrics import create_empty_record
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.pose_tracker import PoseTracker
from mtrl_ros.jobs.range_estimator import RangeEstimator
from mtrl_ros.jobs.result_committer import ResultCommitter
from mtrl_ros.jobs.sequencer import JobSequencer
from mtrl_ros.jobs.stage_runner import StageRunner
from mtrl_ros.jobs.state_machine import JobStateMachine
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.layers import PackedMemory
from mtrl_ros.memory.records import Outcome

PAUSED = Reason(Cause.PAUSED, "paused")


class Rig:
    """A sequencer and its components, with the robot at DOCK_POSE."""

    def __init__(self, base=None):
        self.backend, self.gauge, client = FakeBackend(), BatteryGauge(), StoreClient(None)
        self.machine, self.tracker = JobStateMachine(), PoseTracker()
        self.committer, get_map = ResultCommitter(self.backend, client), self.backend.get_floor_map
        estimator = RangeEstimator(get_map, None)
        self.sequencer = JobSequencer(
            make_metrics(),
            machine=self.machine,
            tracker=self.tracker,
            stages=StageRunner(self.backend, client),
            docking=DockingController(base, PlaceRegistry({}, client), get_map),
            charge_monitor=ChargeMonitor(self.gauge, ChargingSettings(), estimator),
            faults=HardwareFaultDetector(self.gauge),
            checkpoints=CheckpointWriter(client),
            committer=self.committer,
        )
        self.step_to(DOCK_POSE)

    def open_job(self, goal=None, pause_reason=NO_REASON):
        record = create_empty_record(ROOM, "robot")
        loaded = LoadedJob(Job(DOCK_POSE, goal), record, PackedMemory())
        self.sequencer.open_job(loaded, pause_reason)
        return self.machine.state

    def step_to(self, pose, at_rest=True):
        """Advance by 3 s to `pose`, and return the state."""
        self.tracker.on_status(DriveStatus(self.tracker.time_s + 3.0, pose=pose), is_current=True)
        self.sequencer.poll_step(at_rest=at_rest)
        return self.machine.state

    def end_stage(self, reason=NO_REASON):
        self.sequencer.on_progress(Progress(Phase.DONE, reason=reason))
        return self.machine.state

    def set_charge(self, charge):
        for _ in range(5):
            self.gauge.add_reading(self.tracker.time_s, charge)
        self.sequencer.check_charge()
        return self.machine.state

    def take_outcome(self):
        return self.committer.take_result().record.summary.outcome


def test_clean_undocks_works_and_docks():
    rig = Rig(base := FakeBase())
    assert rig.open_job() is JobState.UNDOCKING
    base.succeed_action()
    assert rig.step_to(DOCK_POSE) is JobState.WORKING
    assert rig.end_stage() is JobState.DOCKING
    base.succeed_action()
    assert rig.step_to(DOCK_POSE) is JobState.IDLE
    assert (base.actions, rig.take_outcome()) == (["undock", "dock"], Outcome.DONE)


def test_failed_docking_drives_back_to_dock_before_retry():
    rig = Rig(base := FakeBase(is_docked=False))
    rig.open_job()
    rig.end_stage()
    base.fail_action()
    assert [rig.step_to(FAR_POSE) for _ in range(2)] == [JobState.DOCKING, JobState.WORKING]
    assert rig.backend.begun[-1][1].goal == DOCK_POSE
    assert (rig.end_stage(), base.actions) == (JobState.DOCKING, ["dock", "dock"])


def test_low_battery_returns_charges_and_begins_new_stage():
    rig = Rig()
    rig.open_job()
    assert (rig.set_charge(0.1), rig.machine.home_reason) == (JobState.WORKING, LOW_BATTERY)
    assert rig.end_stage(LOW_BATTERY) is JobState.CHARGING
    assert rig.set_charge(0.9) is JobState.WORKING
    assert (len(rig.backend.begun), rig.machine.home_reason) == (2, NO_REASON)


def test_errand_that_returns_for_low_battery_fails_as_out_of_range():
    rig = Rig()
    rig.open_job(FAR_POSE)
    rig.set_charge(0.1)
    assert rig.end_stage(LOW_BATTERY) is JobState.IDLE
    assert rig.machine.failure.cause is Cause.OUT_OF_RANGE


def test_job_opened_paused_undocks_only_on_resume_and_pause_cancels_that():
    rig = Rig(base := FakeBase())
    assert (rig.open_job(pause_reason=PAUSED), base.actions) == (JobState.PAUSED, [])
    rig.sequencer.resume_job()
    rig.sequencer.pause_job(PAUSED)
    assert base.actions == ["undock", "cancel"]


def test_stopped_job_finishes_only_at_rest():
    rig = Rig()
    rig.open_job()
    rig.sequencer.stop_job(Outcome.CANCELLED, CANCELLED)
    assert rig.step_to(FAR_POSE, at_rest=False) is JobState.STOPPING
    assert (rig.step_to(FAR_POSE), rig.take_outcome()) == (JobState.IDLE, Outcome.CANCELLED)


def test_rejected_stage_rejects_new_job_but_fails_running_one():
    rig = Rig()
    rig.backend.begin_error = "the planner is down"
    with pytest.raises(MtrlError, match="planner is down"):
        rig.open_job()
    assert (rig.machine.state, rig.committer.take_result()) == (JobState.IDLE, None)
    rig.open_job(pause_reason=PAUSED)
    rig.sequencer.resume_job()
    assert (rig.take_outcome(), rig.machine.failure.cause) == (Outcome.FAILED, Cause.REFUSED)
