"""Tests `JobQueue` and `Session` on sequences of events, with a fake backend and base."""

import random
from contextlib import suppress

import pytest
from job_fakes import DOCK_POSE, FAR_POSE, ROOM, FakeBackend, FakeBase

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.drive import DriveStatus
from mtrl_ros.common.records.job import Phase, Progress
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.goal_queue import PendingGoal
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.queue import JobQueue, QueueSettings
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.session import Session
from mtrl_ros.jobs.store_client import StoreClient

EMERGENCY_STOP = Reason(Cause.EMERGENCY_STOP, "stopped")
STUCK = Reason(Cause.STUCK, "stuck")


class Rig:
    """A queue and its session, with an idle robot at DOCK_POSE."""

    def __init__(self, base=None):
        self.backend, self.time_s, self.results = FakeBackend(), 0.0, []
        client = StoreClient(None)
        places = PlaceRegistry({"dock": DOCK_POSE}, client)
        self.session = Session(self.backend, client, places, "robot", docking_client=base)
        self.queue = JobQueue(
            self.session, self.backend, client, QueueSettings(), lambda: self.time_s
        )
        self.step()

    def step(self, pose=DOCK_POSE, **status_fields):
        """Advance by 1 s with the robot at rest at `pose`, and return the published state."""
        self.time_s += 1.0
        stage = self.session.stage
        self.queue.on_status(DriveStatus(self.time_s, stage=stage, pose=pose, **status_fields))
        self.queue.update()
        return self.queue.get_state()

    def submit_goal(self, **request_fields):
        self.queue.submit_goal(PendingGoal(Request(ROOM, **request_fields), self.results.append))

    def end_stage(self, phase=Phase.DONE, reason=None):
        progress = Progress(phase, reason=reason or self.session.home_reason)
        self.queue.on_progress(self.session.stage, progress)


def test_failure_holds_queued_clean_until_resume():
    rig = Rig()
    rig.submit_goal()
    rig.step()
    rig.submit_goal()
    rig.end_stage(Phase.FAILED, STUCK)
    rig.step()
    state = rig.step()
    assert (state.state, state.cause, len(state.queued)) == (JobState.IDLE, Cause.STUCK, 1)
    assert ("holds until `resume`" in state.reason, rig.backend.recording_count) == (True, 1)
    rig.queue.resume()
    assert rig.step().state is JobState.WORKING


def test_goal_accepted_before_brief_emergency_stop_starts_paused():
    rig = Rig(base := FakeBase())
    rig.submit_goal()
    rig.queue.on_status(DriveStatus(alarm=EMERGENCY_STOP))
    state = rig.step()
    assert (state.state, state.cause) == (JobState.PAUSED, Cause.EMERGENCY_STOP)
    assert (state.was_stopped, base.actions, rig.backend.begun) == (True, [], [])


def test_progress_of_another_stage_is_ignored():
    rig = Rig()
    rig.submit_goal()
    rig.step()
    rig.queue.on_progress("earlier", Progress(Phase.DONE))
    assert rig.step().state is JobState.WORKING


def test_changed_areas_pause_job_and_resume_it_in_new_stage():
    rig = Rig()
    rig.submit_goal()
    first_stage = rig.step().stage
    rig.session.on_areas_changed(ROOM)
    assert rig.queue.get_state().cause is Cause.AREAS_CHANGED
    state = rig.step()
    assert (state.state, state.stage != first_stage) == (JobState.WORKING, True)


@pytest.mark.parametrize("has_dock_actions", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_random_events_make_only_legal_transitions_and_end_each_goal_once(seed, has_dock_actions):
    rng, base = random.Random(seed), FakeBase()
    rig, goal_count = Rig(base if has_dock_actions else None), 0

    def submit_goal():
        nonlocal goal_count
        rig.submit_goal(goal=rng.choice([None, None, FAR_POSE]))
        goal_count += 1

    def set_charge():
        for charge in [rng.choice([0.05, 0.9])] * 20:
            rig.session.on_battery(charge)

    events = [
        *(submit_goal, set_charge, rig.end_stage, rig.queue.resume, base.fail_action) * 3,
        *(lambda: base.actions and base.succeed_action(),) * 3,
        *(rig.queue.pause, rig.queue.cancel, lambda: rig.queue.return_to_dock(ROOM)),
        *(lambda: rig.session.on_areas_changed(ROOM), lambda: rig.step(alarm=EMERGENCY_STOP)),
    ]
    for _ in range(300):
        with suppress(MtrlError):  # An illegal transition raises another type.
            rng.choice(events)()
        state = rig.step(rng.choice([DOCK_POSE, FAR_POSE]))
        assert state.stage or state.state is not JobState.WORKING
        assert not (state.was_stopped and state.state in (JobState.WORKING, JobState.UNDOCKING))
    with suppress(MtrlError):
        rig.queue.cancel()
    assert rig.step().state is JobState.IDLE
    assert len(rig.results) == goal_count > 0
