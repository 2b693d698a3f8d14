"""Tests how `JobLoader` resolves requests and checkpoints."""

from dataclasses import replace

import pytest
from area_factories import make_square_area
from job_fakes import DOCK_POSE, FAR_POSE, ROOM, FakeBackend, FakeBase, make_metrics

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.reasons import NO_REASON
from mtrl_ros.jobs.checkpoint_writer import CheckpointWriter
from mtrl_ros.jobs.docking.controller import DockingController
from mtrl_ros.jobs.job_loader import JobLoader
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.request import Request
from mtrl_ros.jobs.result_committer import ResultCommitter
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.records import Outcome


def make_loader(client=None, backend=None, base=None, **poses):
    """Return a loader whose configured places are `poses`."""
    client, backend = client or StoreClient(None), backend or FakeBackend()
    places = PlaceRegistry(poses, client)
    docking = DockingController(base, places, backend.get_floor_map)
    return JobLoader(backend, client, places, docking, "robot", ROOM)


def test_place_names_are_resolved():
    loader = make_loader(dock=DOCK_POSE, window=FAR_POSE)
    job, record, _ = loader.load_request(Request(ROOM, "window"), Pose(1.0, 1.0))
    assert (job.goal, job.dock) == (FAR_POSE, DOCK_POSE)
    assert (record.summary.place, record.summary.scope) == ("window", "errand")


def test_unknown_dock_is_taken_from_checkpoint_or_else_from_start_pose():
    loader = make_loader(client := StoreClient(None))
    assert loader.load_request(Request(ROOM), FAR_POSE).job.dock == FAR_POSE
    CheckpointWriter(client).save_checkpoint(make_metrics())
    assert loader.load_request(Request(ROOM), FAR_POSE).job.dock == DOCK_POSE


@pytest.mark.parametrize(
    ("fields", "base", "message"),
    [
        ({"place": "dock"}, None, "dock is not known"),
        ({"place": "dock"}, FakeBase(), "on its dock already"),
        ({"place": "window"}, None, "no place named"),
        ({"goal": Pose(50.0, 0.0)}, None, "beyond the map's floor"),
        ({"areas": ("a",)}, None, "no area"),
    ],
)
def test_invalid_request_is_rejected(fields, base, message):
    with pytest.raises(MtrlError, match=message):
        make_loader(base=base).load_request(Request(ROOM, **fields), DOCK_POSE)


def test_area_name_is_rejected_as_room(store):
    store.set_areas(ROOM, (make_square_area("203", 1.0),))
    with pytest.raises(MtrlError, match="is an area of the room"):
        make_loader(StoreClient(store)).load_request(Request("203"), DOCK_POSE)


def test_areas_of_uncached_room_are_validated_only_when_idle():
    loader, request = make_loader(), Request("annex", areas=("a",))
    loader.validate_request(request, is_idle=False)
    with pytest.raises(MtrlError, match="no area"):
        loader.validate_request(request, is_idle=True)


def test_unfinished_clean_uses_current_dock_and_needs_its_checkpoint():
    loader = make_loader(client := StoreClient(None), dock=FAR_POSE)
    CheckpointWriter(client).save_checkpoint(make_metrics())
    job, record = client.unfinished
    assert loader.load_unfinished(job, record, DOCK_POSE).job.dock == FAR_POSE
    client.clear_checkpoint()
    with pytest.raises(MtrlError, match="forgotten"):
        loader.load_unfinished(job, record, DOCK_POSE)


def test_map_belongs_to_room_only_if_it_matches_a_stored_session(store):
    client, backend = StoreClient(store), FakeBackend()
    loader = make_loader(client, backend)
    assert not loader.is_map_of_room(ROOM)
    ResultCommitter(backend, client).commit_job(make_metrics(), Outcome.DONE, NO_REASON)
    assert loader.is_map_of_room(ROOM)
    backend.floor_map = replace(backend.floor_map, origin=Pose(20.0, 20.0, 1.0))
    assert not loader.is_map_of_room(ROOM)
