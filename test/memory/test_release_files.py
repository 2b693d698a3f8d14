"""Tests that everything a robot stored with format 3 loads completely. Never edit the fixtures.

The release that introduced format 3 wrote test/data/release, in the world of `boot_robot`: a clean
of both areas, an errand while the store refused commits, and then a second clean, with a third in
the queue, until an emergency stop in the second area. The expected values are what it reported.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest
from lockstep_helpers import make_lockstep, run_for
from small_worlds import SHOE, write_world

from mtrl_ros.console.schedule import Schedule
from mtrl_ros.jobs.battery import BatteryGauge
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.learning.learner import Learner
from mtrl_ros.localisation.calibration_file import load_calibration
from mtrl_ros.memory.checkpoint import load_checkpoint
from mtrl_ros.memory.outbox import Outbox
from mtrl_ros.memory.places import pose_to_list
from mtrl_ros.memory.repair import find_damage
from mtrl_ros.memory.robot_state import get_state_root
from mtrl_ros.memory.store import Store
from mtrl_ros.sim.options import Options
from mtrl_ros.sim.world import load_world

RELEASE_DIRECTORY = Path(__file__).parents[1] / "data/release"
STAIRS = {"kind": "cliff", "box": [2.8, 0.2, 0.4, 0.4, 0]}
LAYER_MEAN_SUMS = {
    "cliff": 124.0,
    "grip": 397.0,
    "list:objects": 4.8,
    "list:outlines": 434.9,
    "list:seen_open": 385.0,
    "list:sightings": -1.0,
    "low": 10.0,
    "map": 104.0,
    "shut": 0.0,
    "tall": 792.0,
    "touched": 3.0,
    "unmapped": 0.0,
    "values:dock": 16897.1,
}


@pytest.fixture
def store(tmp_path):
    directory = shutil.copytree(RELEASE_DIRECTORY, tmp_path / "release")
    with Store(directory / "memory.sqlite", create=False) as store:
        yield store


@pytest.fixture
def state_directory(store):
    return get_state_root(store.path)


def boot_robot(store, world_directory):
    world = load_world(write_world(world_directory, days=[{"objects": [SHOE]}], fixed=[STAIRS]))
    return make_lockstep(world, 1, StoreClient(store, get_state_root(store.path)), Options())


def test_memory_file_loads_completely(store):
    memory = store.recall("cell")
    sums = {name: np.nansum(layer.mean, dtype=float) for name, layer in memory.layers.items()}
    assert sums == pytest.approx(LAYER_MEAN_SUMS, abs=0.06)
    assert (len(memory.objects), len(memory.outlines), np.nansum(memory.cliff.values)) == (
        1,
        1,
        124,
    )
    areas = [(area.name, area.rules.speed_m_s, area.soiling) for area in store.load_areas("cell")]
    assert areas == [("hall", 0, 0), ("café", 0.2, 0.5)]
    places = {place.name: pose_to_list(place.pose) for place in store.load_places("cell")}
    assert places == {"desk": [2.0, 1.5], "bed": [1.0, 1.5, 1.0]}  # the robot has not sent "bed"
    summary = store.load_traces("cell")[1].summary
    assert [(area.name, area.time_s) for area in summary.areas] == [("hall", 33.0), ("café", 70.8)]
    assert find_damage(store.path) == []


def test_checkpoint_and_outbox_load_completely(state_directory):
    job, record = load_checkpoint(state_directory / "checkpoint")
    assert [(task.name, task.passes_done) for task in job.tasks] == [("hall", 1), ("café", 0)]
    assert (job.cleaned.shape, job.rules.speed_m_s, len(job.areas)) == ((347, 2), 0.24, 2)
    assert (record.summary.time_s, len(record.observations.objects)) == (74.9, 1)
    (errand,) = Outbox(state_directory / "outbox").load_pending()
    assert (errand.summary.place, list(errand.observations.values)) == ("window", ["window"])


def test_robot_boots_with_stop_latched_and_resumes_clean_before_queued_one(store, tmp_path):
    run = boot_robot(store, tmp_path)
    assert run_for(run, 1) is None
    state = run.queue.get_state()
    assert (state.state, state.was_stopped, state.can_resume) == ("idle", True, True)
    assert state.queued == ("clean hall, within 60 s",)

    run.queue.resume()
    summary = run_for(run, 200)
    assert (summary.id, summary.outcome) == ("66dd0a64775d48718d278fc985156ba0", "done")
    hall, cafe = summary.areas
    assert hall.time_s == pytest.approx(34.5)  # it was done, and is not cleaned again
    assert cafe.coverage > 0.96
    assert not run.sim.has_fallen
    assert [summary.place for summary in store.load_summaries("cell")] == ["", "window", ""]

    run_for(run, 1)
    state = run.queue.get_state()
    assert (state.cleaning, state.was_stopped, state.queued) == (True, False, ())


def test_lidar_timing_loads(state_directory):
    calibration = load_calibration(state_directory / "lidar.yaml")
    timing = calibration.timing
    assert (timing.offset_s, timing.sweep_s, calibration.lead_s) == (-0.05, 0.1, 0.02)


def test_battery_scale_marker_makes_ambiguous_reading_a_percentage(state_directory):
    gauge = BatteryGauge("auto", state_directory / "battery_in_per_cent")
    gauge.add_reading(0.0, 0.9)
    assert gauge.charge == pytest.approx(0.009)


def test_schedule_loads_completely(state_directory):
    document = Schedule(state_directory / "schedule.json").to_json(1.8e9)
    (entry,), (missed,) = document["entries"], document["missed"]
    assert (entry["id"], entry["days"], entry["time"]) == ("mornings", ("mon", "fri"), "07:30")
    assert (entry["clean"], entry["enabled"]) == ({"areas": ["café"]}, True)
    assert (missed["reason"], document["fault"]) == ("the robot was off", "")


def test_learner_loads_and_continues_with_same_actions():
    learner = Learner.load(RELEASE_DIRECTORY / "learner.npz")
    sums = [table.sum() for table in (learner.values, learner.mean, learner.deviation)]
    assert (learner.total_reward, sums) == (26, pytest.approx([16.40925, 8.204625, 3.867697]))
    state, actions = 0, []
    for _ in range(20):  # a chain of 4 states, with a reward at its end
        actions.append(action := learner.act(state))
        next_state = state + 1 if action else max(state - 1, 0)
        learner.observe(state, action, 3.0 * (next_state == 3), next_state, next_state == 3)
        state = next_state % 3
    assert actions == [1, 1, 0, 1, 1, 0, 1, 1, 1, 1, 1, 0, 1, 0, 1, 1, 1, 1, 1, 1]
