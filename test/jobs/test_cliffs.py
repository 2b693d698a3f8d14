"""A cliff outlasts any end of its job, and only an operator removes it."""

from dataclasses import replace

import numpy as np
import pytest
from lockstep_helpers import make_lockstep, run_for
from rooms import make_box, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.reasons import Cause, Reason
from mtrl_ros.jobs.backend import NoResponseError
from mtrl_ros.jobs.metrics import create_empty_record
from mtrl_ros.jobs.queue import PendingGoal
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.mapping.observations import Observations
from mtrl_ros.memory.cliff_cache import CliffCache
from mtrl_ros.memory.floor_overrides import accept_floor
from mtrl_ros.memory.records import Outcome
from mtrl_ros.memory.robot_state import get_state_root
from mtrl_ros.sim.options import Options

WORLD = make_room(2.2, 0.8, fixed=[make_box("cliff", 1.7, 0.4, 1.0, 0.8)])
ERRAND = Request("room", goal=Pose(1.9, 0.4))
CLIFF_POINT = np.array([1.4, 0.4])


class OfflineStore:
    def load_packed_memory(self, *_):
        raise NoResponseError("the store node does not answer")

    commit = sync_places = load_packed_memory


def boot_robot(store, directory):
    return make_lockstep(WORLD, 1, StoreClient(store, directory), Options())


def drive_to_cliff(run, request=ERRAND):
    run.queue.submit_goal(PendingGoal(request))
    while not any(bump.cliff for bump in run.sim._read_bumps()):
        assert run.tick() is None
    run_for(run, 0.3)


def check_cliff_avoided(run):
    """Start a job, and return whether its first grid has the cliff. Then cancel the job."""
    run.queue.submit_goal(PendingGoal(ERRAND))
    run_for(run, 0.3)
    is_avoided = run.backend.perception.belief.get_occupancy().sample_point(CLIFF_POINT) > 0
    run.queue.cancel()
    assert run_for(run, 2).outcome == "cancelled"
    return is_avoided


@pytest.mark.parametrize("ending", ["cancel", "failure", "pre-emption", "grid crash"])
def test_aborted_job_stores_cliff_and_no_other_observation(store, ending):
    run = boot_robot(store, None)
    drive_to_cliff(run)
    if ending == "cancel":
        run.queue.cancel()
    elif ending == "pre-emption":
        run.queue.submit_goal(PendingGoal(Request("room", goal=Pose(0.5, 0.4))))
    else:
        if ending == "grid crash":  # as `RosBackend.collect_stage` returns without a response
            run.backend.collect_stage = lambda _stage: (Observations(), None)
        run.session.abort_job(Reason(Cause.MISSING_INPUT, "an input is missing"))
    assert run_for(run, 2).outcome in ("cancelled", "failed")
    assert set(store.recall("room").layers) == {"cliff", "map"}
    assert store.load_packed_memory("room").lessons == 0
    assert check_cliff_avoided(boot_robot(store, None))


@pytest.mark.parametrize("request_", [ERRAND, Request("room")], ids=["errand", "clean"])
def test_cliff_survives_power_cut_and_reaches_store(store, tmp_path, request_):
    run = boot_robot(store, tmp_path)
    drive_to_cliff(run, request_)
    beyond_sensor = np.array([1.35, run.sim.pose.y])
    run = boot_robot(store, tmp_path)
    run.queue.submit_goal(PendingGoal(ERRAND))
    run_for(run, 0.3)
    assert run.backend.perception.belief.get_occupancy().sample_point(beyond_sensor) > 0
    run.queue.cancel()
    run_for(run, 2)
    assert store.recall("room").cliff.sample_point(beyond_sensor) == 1


@pytest.mark.parametrize("was_stored", [False, True])
def test_cliff_is_avoided_while_store_is_down(store, tmp_path, was_stored):
    run = boot_robot(store if was_stored else OfflineStore(), tmp_path)
    drive_to_cliff(run)
    run.queue.cancel()
    run_for(run, 2)
    assert check_cliff_avoided(boot_robot(OfflineStore(), tmp_path))


@pytest.mark.parametrize("command", ["accept", "forget"])
def test_operator_removes_cliff_from_robot_directory_too(store, tmp_path, command):
    directory = get_state_root(store.path)
    run = boot_robot(store, directory)
    drive_to_cliff(run)
    run.queue.cancel()
    run_for(run, 2)
    if command == "accept":
        accept_floor(store, "room", *CLIFF_POINT)
        assert not check_cliff_avoided(boot_robot(store, directory))
    else:
        store.forget_room("room", tmp_path / "backup.sqlite")
    assert not check_cliff_avoided(boot_robot(OfflineStore(), directory))


def test_later_sessions_do_not_erase_cliff(store):
    window = GridWindow(0.05, 0, 0, 1, 2)
    for values in ([1, 0], *[[0, 1]] * 20):
        record = create_empty_record("room", "robot")
        summary = replace(record.summary, outcome=Outcome.DONE)
        observations = Observations(cliff=Raster(window, np.array([values], np.float32)))
        store.commit(replace(record, summary=summary, observations=observations))
    assert store.recall("room").cliff.values.tolist() == [[1, 1]]


def test_damaged_cache_is_kept_under_another_name(tmp_path):
    (path := tmp_path / "cliffs.json").write_text('{"room": {"stored": [[1]]}}')
    assert CliffCache(path).merge_known("room", None) is None
    assert (tmp_path / "cliffs.json.damaged").exists()
