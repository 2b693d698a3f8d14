"""Tests that a job split into stages updates the memory as a single stage would."""

import numpy as np
import pytest
from lockstep_helpers import make_lockstep, run_for, simulate_day
from rooms import make_disc, make_room

from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.common.records.session import JobState
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.learning.persistence import DECAY
from mtrl_ros.sim.objects import DirtPile
from mtrl_ros.sim.options import Options

SHOES = [(1.0, 1.1), (2.4, 0.9)]
WORLD = make_room(3.2, 2.0, days=[[make_disc("low", x, y, 0.08) for x, y in SHOES]])


def tick_until(run, condition):
    assert any(run.tick() or condition() for _ in range(10_000))
    assert condition()


def trigger_emergency_stop(run, resume=True):
    run.session.interrupt(Reason(Cause.EMERGENCY_STOP, "it was stopped"))
    for _ in range(20):
        run.tick()
    if resume:
        run.session.resume()


def assert_job_completes(run):
    summary = next(filter(None, (run.tick() for _ in range(10_000)))).record.summary
    assert summary.outcome == "done"
    assert summary.coverage > 0.95


def run_until_first_bump(store, directory, day=1):
    run = make_lockstep(WORLD, day, StoreClient(store, directory), Options())
    run.session.start_job(Request("room"))
    tick_until(run, lambda: run.session.metrics.stage_bumps)
    for _ in range(10):
        run.tick()
    return run


def get_hit_counts(store):
    """Return the hit counts of the objects stored at each shoe; assert that there are no others."""
    objects = store.recall("room").objects
    counts = [
        [track.found for track in objects if np.hypot(*(track.usual.mean[:2] - shoe)) < 0.25]
        for shoe in SHOES
    ]
    assert sum(map(len, counts)) == len(objects)
    return counts


@pytest.mark.parametrize("cause", ["stop", "recharge", "reboot", "pause and reboot"])
def test_objects_before_and_after_interruption_are_each_stored_once(store, tmp_path, cause):
    run = run_until_first_bump(store, tmp_path)
    if cause == "recharge":
        run.sim.battery = 0.1
        tick_until(run, lambda: run.session.state is JobState.CHARGING)
        run.sim.battery = 0.9
    elif cause == "pause and reboot":
        run.session.pause()
        run_for(run, 1)
    else:
        trigger_emergency_stop(run, resume=cause == "stop")
    assert len(run.session.store_client.unfinished[1].observations.objects) == 1
    if cause.endswith("reboot"):
        run = make_lockstep(WORLD, 1, StoreClient(store, tmp_path), Options())
        run.session.resume()
    assert_job_completes(run)
    assert store.list_rooms() == {"room": 1}
    assert get_hit_counts(store) == [[1], [1]]


@pytest.mark.long
def test_many_stages_increment_object_hit_count_once(store, tmp_path):
    simulate_day(WORLD, 1, store)
    run = run_until_first_bump(store, tmp_path, day=2)
    run.session.pause()
    run_for(run, 1)
    run.session.resume()
    for _ in range(3):
        trigger_emergency_stop(run)
        for _ in range(100):
            run.tick()
    assert_job_completes(run)
    assert get_hit_counts(store) == [[pytest.approx(DECAY + 1)]] * 2


def test_later_stage_avoids_obstacle_bumped_in_earlier_stage(store, tmp_path):
    run = run_until_first_bump(store, tmp_path)
    trigger_emergency_stop(run)
    (shoe,) = run.session.metrics.observations.objects
    assert run.backend.perception.belief.get_occupancy().sample_point(shoe.usual.mean[:2]) > 0


def test_floor_cleaned_before_power_cut_is_not_stored_as_dirt_free(store, tmp_path):
    world = make_room(3.2, 2.0, dirt=[DirtPile(1.6, 1.0, 3.0, 5.0)])
    run = make_lockstep(world, 1, StoreClient(store, tmp_path), Options())
    run.session.start_job(Request("room"))
    tick_until(run, lambda: run.session.metrics.elapsed_s > 21)
    before = run.sim.get_trajectory()[:150, 1:3]
    run = make_lockstep(world, 1, StoreClient(store, tmp_path), Options())
    run.session.resume()
    assert_job_completes(run)
    dirt = store.recall("room").dirt
    assert np.count_nonzero(dirt.weight) > 100
    known = dirt.window.compute_centres(*np.nonzero(dirt.weight))
    assert np.linalg.norm(known[:, None] - before, axis=2).min() > 0.1
