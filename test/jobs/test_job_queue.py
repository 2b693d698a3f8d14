"""Tests goal preemption, cancellation and job timeouts in the lockstep simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import intercept_readings, make_idle_robot, run_for, start_cleaning
from rooms import make_disc
from small_worlds import DOCK, write_world

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.reasons import Cause
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.queue import PendingGoal, QueueSettings
from mtrl_ros.jobs.request import Request
from mtrl_ros.memory.store import Store
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.simulator import BatterySettings
from mtrl_ros.sim.world import load_world

SHORT_TIMEOUT = Options(queue=QueueSettings(give_up_after_s=4.0))


@pytest.fixture
def world(tmp_path):
    return load_world(write_world(tmp_path))


def submit_goal(run, place="", **options):
    """Submit an errand to `place`, or a clean; return the list that will receive its result."""
    results = []
    run.queue.submit_goal(PendingGoal(Request("cell", place), results.append, **options))
    return results


def run_until_settled(run):
    for _ in range(4):
        run_for(run, 20)


def is_at(run, x, y):
    return math.dist(run.sim.pose[:2], (x, y)) < 0.06


def drop_scan(readings):
    return replace(readings, scan=None)


def test_latest_errand_preempts_earlier_ones(world):
    run = make_idle_robot(world)
    first = submit_goal(run, "window")
    run_for(run, 3)
    second, third = submit_goal(run, "middle"), submit_goal(run, "door")
    run_until_settled(run)
    assert first[0].record.summary.outcome == "cancelled"
    assert second[0].cause is Cause.REPLACED
    assert third[0].record.summary.outcome == "done"
    assert is_at(run, 2.5, 0.5)


def test_pause_persists_when_errand_is_preempted(world):
    run = make_idle_robot(world)
    submit_goal(run, "window")
    run_for(run, 3)
    submit_goal(run, "door")
    run.queue.pause()
    run_for(run, 2)
    stop_pose = run.sim.pose
    run_until_settled(run)
    assert run.session.state is JobState.PAUSED
    assert run.sim.pose.distance_to(stop_pose) < 0.01
    run.queue.resume()
    run_until_settled(run)
    assert is_at(run, 2.5, 0.5)


def test_errand_does_not_preempt_clean(world):
    run = make_idle_robot(world)
    submit_goal(run)
    for _ in range(2):  # while it waits to start, and while it runs
        with pytest.raises(MtrlError, match="another job"):
            submit_goal(run, "door")
        run.tick()


@pytest.mark.parametrize(("place", "outcome"), [("", "partial"), ("window", "cancelled")])
def test_return_to_dock_ends_clean_or_errand(world, place, outcome):
    run = make_idle_robot(world)
    results = submit_goal(run, place)
    run_for(run, 5)
    run.queue.return_to_dock("cell")
    run_until_settled(run)
    assert results[0].record.summary.outcome == outcome
    assert is_at(run, *DOCK[:2])


def test_goal_can_be_cancelled_before_or_after_start(world):
    run, cancelled = make_idle_robot(world), []
    unstarted_results = submit_goal(run, "door")
    run.queue.cancel()
    assert unstarted_results[0].cause is Cause.CANCELLED
    with pytest.raises(MtrlError, match="no job"):
        run.queue.cancel()
    results = submit_goal(run, "door", is_cancelled=lambda: bool(cancelled))
    run_for(run, 2)
    cancelled.append(True)
    assert run_for(run, 2).outcome == results[0].record.summary.outcome == "cancelled"


def test_job_fails_resumably_after_scan_timeout(world):
    run = start_cleaning(world, SHORT_TIMEOUT)
    run_for(run, 3)
    with intercept_readings(run, drop_scan):
        summary = run_for(run, 6)
    assert (summary.outcome, "scan" in summary.reason) == ("failed", True)
    run.queue.resume()
    assert run_for(run, 200).outcome == "done"


@pytest.mark.parametrize("waits_for_boot", [False, True])
def test_only_autostart_waits_indefinitely_for_readiness(world, waits_for_boot):
    run = make_idle_robot(world, SHORT_TIMEOUT)
    with intercept_readings(run, drop_scan):
        run_for(run, 1)
        results = submit_goal(run, "door", waits_for_boot=waits_for_boot)
        run_for(run, 6)
    run_until_settled(run)
    assert is_at(run, 2.5, 0.5) == waits_for_boot
    assert waits_for_boot or results[0].cause is Cause.MISSING_INPUT


def test_jammed_wheels_fail_job_as_stuck(world):
    run = make_idle_robot(world)
    step = run.sim.step
    run.sim.step = lambda _speed, _turn, time_s: step(0.0, 0.0, time_s)
    submit_goal(run, "window")
    summary = run_for(run, 120)
    assert (summary.outcome, "stuck" in summary.reason) == ("failed", True)


def test_clean_finishes_after_recharge(world):
    run = start_cleaning(world, Options(battery=BatterySettings(battery_charge_s=10.0)))
    run_for(run, 10)
    run.sim.battery = 0.1
    while run.session.state is not JobState.CHARGING:
        assert run.tick() is None
    assert is_at(run, *DOCK[:2])
    assert run.queue.get_state().left_m2 > 0.5
    summary = run_for(run, 200)
    assert (summary.outcome, summary.coverage > 0.97) == ("done", True)


def test_person_is_avoided_and_not_stored_and_their_position_is_cleaned_later(world, tmp_path):
    person, position = make_disc("tall", 1.7, 1.1, 0.2), np.array([1.7, 1.1])
    with Store(tmp_path / "memory.sqlite") as store:
        run = start_cleaning(world, store=store)
        run_for(run, 2)
        run.sim.add_object(person)
        run_for(run, 30)
        run.sim.remove_object(person)
        departure_index = len(run.sim.get_trajectory())
        assert run_for(run, 200).outcome == "done"
        tall = store.recall("cell").tall
    distance_m = np.linalg.norm(run.sim.get_trajectory()[:, 1:3] - position, axis=1)
    assert distance_m[:departure_index].min() > 0.2 + 0.17 + 0.012
    assert distance_m[departure_index:].min() < 0.17
    assert not (
        tall.last[np.linalg.norm(tall.window.compute_all_centres() - position, axis=-1) < 0.3] > 0
    ).any()
