"""Tests sessions with the real components in one process."""

import gc
import math
import weakref
from dataclasses import replace

import numpy as np
import pytest
from small_worlds import DOCK, write_world

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.sim.lockstep import Lockstep
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.run import play, play_day
from mtrl_ros.sim.scoring import score_trajectory
from mtrl_ros.sim.world import load_world


@pytest.fixture
def world(tmp_path):
    return load_world(write_world(tmp_path))


def run_clean_for(world, store_client, time_s):
    run = Lockstep(world, 1, store_client, Options())
    run.session.start_job(Request("cell"))
    assert not any(run.tick() for _ in range(time_s * 10))
    return run


def run_to_completion(run):
    return next(filter(None, (run.tick() for _ in range(10_000)))).record.summary


def compute_coverage(world, *runs):
    """Return the joint coverage of `runs`, each replayed out and back so that no jump adds any."""
    trajectories = [
        trajectory
        for run in runs
        for trajectory in (run.sim.get_trajectory(), run.sim.get_trajectory()[::-1])
    ]
    rows = np.concatenate(trajectories)
    rows[:, 0] = np.arange(len(rows))
    return score_trajectory(world, 1, rows).coverage


def test_day_is_deterministic_and_missing_store_equals_empty_store(world, store):
    first = play_day(world, 1, store, Options(seed=3))
    np.testing.assert_array_equal(
        first.trajectory, play_day(world, 1, None, Options(seed=3)).trajectory
    )
    assert first.summary.time_s == pytest.approx(first.score.time_s, abs=0.3)
    assert first.summary.distance_m == pytest.approx(first.score.length_m, rel=0.03)
    assert first.summary.coverage == pytest.approx(first.score.coverage, abs=0.03)
    assert [played.day for played in play(world, 1, store)] == [2]


def test_pause_stops_robot_and_is_excluded_from_job_time(world, store):
    run = run_clean_for(world, StoreClient(store), 10)
    run.session.pause()
    poses = [run.tick() or run.sim.pose for _ in range(300)]
    assert len(set(poses[10:])) == 1
    run.session.resume()
    summary = run_to_completion(run)
    assert summary.outcome == "done"
    assert summary.time_s == pytest.approx(run.sim.time_s - 30, abs=0.3)


def test_return_to_dock_reports_remaining_floor_and_resume_cleans_it(world, store):
    run = run_clean_for(world, StoreClient(store), 40)
    run.session.return_to_dock()
    summary = run_to_completion(run)
    assert summary.outcome == "partial"
    assert f"{summary.left_m2:.1f} m² is left" in summary.reason
    assert math.dist(run.sim.pose[:2], DOCK[:2]) < 0.1
    run.session.resume()
    rest = run_to_completion(run)
    assert rest.outcome == "done"
    assert rest.time_s < play_day(world, 1).summary.time_s - 10
    assert compute_coverage(world, run) > 0.96
    assert not run.session.can_resume


def test_rebooted_robot_waits_for_resume_and_stores_single_session(world, store, tmp_path):
    before = run_clean_for(world, StoreClient(store, tmp_path / "robot"), 42)
    after = Lockstep(world, 1, StoreClient(store, tmp_path / "robot"), Options())
    assert after.session.can_resume
    assert {after.tick() or after.sim.pose for _ in range(50)} == {Pose(*DOCK)}
    after.session.resume()
    summary = run_to_completion(after)
    assert summary.outcome == "done"
    assert summary.time_s == pytest.approx(40 + after.sim.time_s - 5, abs=3)
    assert compute_coverage(world, after) < 0.9 < 0.96 < compute_coverage(world, before, after)
    assert store.list_rooms() == {"cell": 1}
    assert not Lockstep(
        world, 1, StoreClient(store, tmp_path / "robot"), Options()
    ).session.can_resume


def test_abandoned_clean_after_crash_is_still_stored(world, store, tmp_path):
    run_clean_for(world, StoreClient(store, tmp_path / "robot"), 6)
    run = run_clean_for(world, store_client := StoreClient(store, tmp_path / "robot"), 1)
    run.session.cancel()
    run_to_completion(run)
    store_client.flush()
    assert sorted(summary.outcome for summary in store.load_summaries("cell")) == [
        "cancelled",
        "failed",
    ]


def test_corrupt_checkpoint_does_not_prevent_new_clean(world, store, tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"cut off")
    assert run_clean_for(world, StoreClient(store, tmp_path), 3).sim.pose != Pose(*DOCK)


def test_mismatched_map_is_rejected_before_motion(world, store):
    play_day(world, 1, store, Options(time_budget_s=15))
    other_map = OccupancyMap(world.floor_map.cells, 0.05, Pose(20, 20, 1))
    run = Lockstep(replace(world, floor_map=other_map), 1, StoreClient(store), Options())
    with pytest.raises(MtrlError, match="does not match"):
        run.session.start_job(Request("cell"))
    assert store.list_rooms() == {"cell": 1}


@pytest.mark.parametrize("budget_s", [0, 20])
def test_day_arrays_are_freed_without_garbage_collector(world, store, budget_s):
    """Full collections are rare in a process that holds Numba's many objects."""
    references = []

    def on_tick(_, run):
        references[:] = map(
            weakref.ref, (run.sim.scene, run.backend.perception.belief, run.backend.planner)
        )
        if run.sim.time_s > 1:
            references.append(weakref.ref(run.backend.planner._costmap))

    gc.disable()
    try:
        play_day(world, 1, store, Options(time_budget_s=budget_s), on_tick)
        assert [reference() for reference in references] == [None] * 4
    finally:
        gc.enable()


def test_requests_invalid_in_current_state_are_rejected(world):
    run = Lockstep(world, 1, StoreClient(None), Options())
    for request in (run.session.pause, run.session.resume):
        with pytest.raises(MtrlError, match="no job"):
            request()
    run.session.start_job(Request("cell"))
    with pytest.raises(MtrlError, match="another job"):
        run.session.start_job(Request("cell"))


def test_goal_far_off_map_is_rejected_immediately(world):
    run = Lockstep(world, 1, StoreClient(None), Options())
    with pytest.raises(MtrlError, match="4 m beyond the map's floor"):
        run.session.start_job(Request("cell", goal=Pose(1.0, -4.0)))


def test_rejected_clean_preserves_checkpoint_of_unfinished_clean(world, store, tmp_path):
    run_clean_for(world, StoreClient(store, tmp_path), 6)
    run = Lockstep(world, 1, StoreClient(store, tmp_path), Options())
    before = (tmp_path / "checkpoint").read_bytes()

    def reject_job(*_):
        raise MtrlError("the zone is off the map")

    run.backend.begin_stage = reject_job
    with pytest.raises(MtrlError, match="off the map"):
        run.session.start_job(Request("cell"))
    assert run.session.can_resume
    assert (tmp_path / "checkpoint").read_bytes() == before
