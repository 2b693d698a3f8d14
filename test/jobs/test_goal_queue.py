"""Tests queued cleans in the lockstep simulation."""

from dataclasses import replace

import pytest
from lockstep_helpers import intercept_readings, make_lockstep, run_for
from rooms import make_room
from wing import make_rectangle

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area, LanePattern, Rules
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState
from mtrl_ros.control.supervisor import EMERGENCY_STOP
from mtrl_ros.jobs.goal_queue import MAX_QUEUED_GOALS, GoalQueue
from mtrl_ros.jobs.queue import PendingGoal, QueueSettings
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.simulator import BatterySettings

WORLD = make_room(1.6, 1.0)
AREAS = tuple(
    Area(name, make_rectangle(0.4 * index + 0.3, 0.3, 0.4 * index + 0.6, 0.7))
    for index, name in enumerate("abc")
)
OPTIONS = Options(
    queue=QueueSettings(give_up_after_s=1.0), battery=BatterySettings(battery_charge_s=3.0)
)


@pytest.fixture
def boot_robot(store, tmp_path):
    store.set_areas("room", AREAS)
    return lambda: make_lockstep(WORLD, 1, StoreClient(store, tmp_path / "robot"), OPTIONS)


def submit_cleans(run, names, cancelled=()):
    """Submit one clean per area in `names`; return the list that will receive the results."""
    results = []
    for name in names:
        request = Request("room", areas=(name,))
        run.queue.submit_goal(PendingGoal(request, results.append, lambda x=name: x in cancelled))
        run.tick()
    return results


def run_until_idle(run):
    """Run until no job can start, and return each job's area and outcome as text."""
    outcomes = []
    while run.session.state is not JobState.IDLE or (not run_for(run, 0.5) and run.session.stage):
        summary = run_for(run, 120)
        outcomes.append(f"{summary.areas[0].name} {summary.outcome.value}")
    return outcomes


def assert_queue_held(run, queue_length):
    stop_pose = run.sim.pose
    assert run_for(run, 2) is None
    state = run.queue.get_state()
    assert (state.state, state.can_resume, len(state.queued)) == (JobState.IDLE, True, queue_length)
    assert "resume" in state.reason
    assert run.sim.pose.distance_to(stop_pose) < 0.06  # it may have been braking


def test_queued_cleans_run_in_order_across_recharge(boot_robot):
    run = boot_robot()
    results = submit_cleans(run, "cab")
    assert run.queue.get_state().queued == ("clean a", "clean b")
    run_for(run, 1)
    run.sim.battery = 0.1
    assert run_until_idle(run) == ["c done", "a done", "b done"]
    assert [result.number for result in results] == [1, 2, 3]
    assert run.sim.battery > 0.5


def test_unknown_area_and_queue_overflow_are_rejected_immediately(boot_robot):
    run = boot_robot()
    submit_cleans(run, "a")
    with pytest.raises(MtrlError, match="kitchen"):
        submit_cleans(run, ["kitchen"])
    for _ in range(MAX_QUEUED_GOALS):
        run.queue.submit_goal(PendingGoal(Request("room")))
    with pytest.raises(MtrlError, match="limit"):
        submit_cleans(run, "b")
    assert len(run.queue.get_state().queued) == MAX_QUEUED_GOALS


def test_cancelling_goal_removes_only_that_goal(boot_robot):
    run, cancelled = boot_robot(), set()
    results = submit_cleans(run, "abc", cancelled)
    cancelled.update("ab")
    assert run_until_idle(run) == ["a cancelled", "c done"]
    assert results[0].cause is Cause.CANCELLED


@pytest.mark.parametrize("service", ["cancel", "return_to_dock"])
def test_cancel_and_return_to_dock_clear_queue(boot_robot, service):
    run = boot_robot()
    results = submit_cleans(run, "cb")
    run.queue.cancel() if service == "cancel" else run.queue.return_to_dock("room")
    assert len(run_until_idle(run)) == 1
    assert (len(results), boot_robot().queue.get_state().queued) == (2, ())


def test_failure_holds_queue_and_resume_finishes_failed_job_first(boot_robot):
    run = boot_robot()
    submit_cleans(run, "cb")
    with intercept_readings(run, lambda readings: replace(readings, scan=None)):
        assert run_for(run, 5).outcome == "failed"
    assert_queue_held(run, 1)
    # An errand does not release the queue.
    run.queue.submit_goal(PendingGoal(Request("room", goal=Pose(0.6, 0.4))))
    assert run_for(run, 20).outcome == "done"
    assert_queue_held(run, 1)
    run.queue.resume()
    assert run_until_idle(run) == ["c done", "b done"]


def test_brief_stop_between_jobs_holds_queue(boot_robot):
    run = boot_robot()
    submit_cleans(run, "ab")
    assert run_for(run, 60).outcome == "done"
    run.supervisor.on_session(run.queue.get_state())
    run.supervisor.on_stop(EMERGENCY_STOP, True)
    run.supervisor.on_stop(EMERGENCY_STOP, False)
    stop_pose = run.sim.pose
    run_for(run, 3)
    assert (run.sim.pose, run.queue.get_state().cause) == (stop_pose, Cause.EMERGENCY_STOP)
    run.queue.resume()
    assert run_until_idle(run) == ["b done"]


def test_brief_stop_while_idle_is_latched_until_cleared(boot_robot):
    run = boot_robot()
    run.supervisor.on_stop(EMERGENCY_STOP, True)
    run.supervisor.on_stop(EMERGENCY_STOP, False)
    run_for(run, 0.5)
    run = boot_robot()
    assert run.queue.get_state().was_stopped
    run.supervisor.on_stop(EMERGENCY_STOP, True)
    run.tick()
    with pytest.raises(MtrlError, match="release it first"):
        run.queue.clear_stop()
    run.supervisor.on_stop(EMERGENCY_STOP, False)
    run.tick()
    run.queue.clear_stop()
    run_for(run, 0.5)
    assert not (run.queue.get_state().was_stopped or boot_robot().queue.get_state().was_stopped)


def test_stop_pauses_pending_goal_and_resume_clears_it(boot_robot):
    run = boot_robot()
    with intercept_readings(run, lambda readings: replace(readings, scan=None)):
        run_for(run, 1)
        submit_cleans(run, "a")
        run.supervisor.on_stop(EMERGENCY_STOP, True)
        run.supervisor.on_stop(EMERGENCY_STOP, False)
        run_for(run, 0.3)
    stop_pose = run.sim.pose
    run_for(run, 2)
    assert (run.sim.pose, run.queue.get_state().cause) == (stop_pose, Cause.EMERGENCY_STOP)
    run.queue.resume()
    assert not run.queue.get_state().was_stopped
    assert run_until_idle(run) == ["a done"]


def test_pause_holds_queue_after_paused_job_is_cancelled(boot_robot):
    run, cancelled = boot_robot(), set()
    submit_cleans(run, "a", cancelled)
    run.queue.pause()
    submit_cleans(run, "b")
    cancelled.add("a")
    assert run_for(run, 2).outcome == "cancelled"
    assert_queue_held(run, 1)


def test_reboot_holds_queue_and_resume_continues_in_order(boot_robot):
    submit_cleans(boot_robot(), "cab")
    run = boot_robot()
    assert_queue_held(run, 2)
    run.queue.resume()
    assert run_until_idle(run) == ["c done", "a done", "b done"]
    assert not boot_robot().queue.get_state().can_resume


def test_queued_clean_does_not_discard_clean_interrupted_by_crash(boot_robot):
    run = boot_robot()
    submit_cleans(run, "c")
    run_for(run, 1)
    run.session.save_checkpoint()
    run = boot_robot()
    run.queue.submit_goal(PendingGoal(Request("room", goal=Pose(0.6, 0.4))))
    submit_cleans(run, "a")
    assert run_for(run, 20).outcome == "done"
    assert_queue_held(run, 1)
    run.queue.resume()
    assert run_until_idle(run) == ["c done", "a done"]


def test_queued_jobs_of_forgotten_room_are_dropped(boot_robot, store, tmp_path):
    run = boot_robot()
    submit_cleans(run, "ab")
    assert run_for(run, 60).outcome == "done"
    store.forget_room("room", tmp_path / "backup.sqlite")
    store.set_areas("room", AREAS)
    run = boot_robot()
    assert run_for(run, 0.5) is None
    assert run.queue.get_state().queued == ()


def test_queue_file_round_trips_requests_and_tolerates_corruption(tmp_path):
    request = Request(
        "hôtel", areas=('2, "0"',), due=True, rules=Rules(2, lanes=LanePattern.STRAIGHT)
    )
    zone_request = Request("room", zone=AREAS[0].polygon, dirt_first=True, time_budget_s=60.0)
    goal_queue = GoalQueue(client := StoreClient(None, tmp_path))
    for queued_request in (request, zone_request):
        goal_queue.add_goal(PendingGoal(queued_request), queued_request.room)
    goal_queue = GoalQueue(client)
    goal_queue.release_hold(resume_unfinished=False)
    for queued_request in (request, zone_request):
        assert repr(goal_queue.head.request) == repr(queued_request)
        goal_queue.remove_goal(goal_queue.head)
    (tmp_path / "queue.json").write_text('[{"request": 3')
    assert not GoalQueue(client)
    assert (tmp_path / "queue.json.damaged").exists()
