"""Tests reading and clearing the robots' state directories next to a memory file."""

import pytest
from area_factories import make_square_area
from factories import make_record

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import Job
from mtrl_ros.memory.checkpoint import save_checkpoint
from mtrl_ros.memory.local_robots import LocalRobots
from mtrl_ros.memory.places import Place, RoomPlaces
from mtrl_ros.memory.robot_state import PlacesCache, RobotStateDirectory

DESK = Place("desk", "anna", Pose(1, 2), saved_at=100.0)


@pytest.fixture
def robots(tmp_path):
    """Two robots, with a different kind of data for each of four rooms."""
    root = tmp_path / "memory.robot"
    unnamed, anna = RobotStateDirectory(root), RobotStateDirectory(root / "anna", "anna")
    unnamed.outbox.put(make_record(1, "outbox"), [make_square_area("203", 0)])
    save_checkpoint(anna.checkpoint_path, Job(Pose()), make_record(2, "checkpoint"))
    anna.write_places(
        {"unsent": PlacesCache(unsent=(DESK,)), "synced": PlacesCache(RoomPlaces((DESK,)))}
    )
    return LocalRobots(tmp_path / "memory")


def test_memory_file_without_state_directory_has_no_robot_data(tmp_path):
    robots = LocalRobots(tmp_path / "memory")
    robots.forget_room("212")
    assert robots.find_unsynced_rooms() == robots.find_cached_rooms() == set()
    assert not list(tmp_path.iterdir())


def test_unsynced_rooms_are_those_with_pending_session_checkpoint_or_unsent_place(robots):
    assert robots.find_unsynced_rooms() == {"outbox", "checkpoint", "unsent"}
    assert robots.find_cached_rooms() == {"unsent", "synced"}


def test_unsent_places_exclude_stored_and_older_ones(robots):
    assert robots.find_unsent_places("unsent", since=100.0) == [DESK]
    assert robots.find_unsent_places("unsent", since=101.0) == []
    assert robots.find_unsent_places("synced", since=0.0) == []


def test_pending_session_comes_with_areas_of_its_job(robots):
    ((record, areas),) = robots.iter_pending_sessions()
    assert (record.summary.room, [area.name for area in areas]) == ("outbox", ["203"])


@pytest.mark.parametrize("room", ["outbox", "checkpoint", "unsent", "synced"])
def test_forgetting_a_room_leaves_other_rooms(robots, room):
    robots.forget_room(room)
    remaining = robots.find_unsynced_rooms() | robots.find_cached_rooms()
    assert remaining == {"outbox", "checkpoint", "unsent", "synced"} - {room}
