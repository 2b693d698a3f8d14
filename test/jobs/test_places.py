"""Tests named places with a store that is shared, temporarily down, or told to forget a room."""

import math

import pytest
from factories import make_record

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.backend import NoResponseError
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.places import PlaceSource


class UnavailableStore:
    def __getattr__(self, _):
        raise NoResponseError("the store node does not answer")


@pytest.fixture
def boot_robot(tmp_path):
    """A function that starts a robot on a store and returns its place registry and store client."""

    def boot_robot(store, name="anna", room="212", **configured):
        client = StoreClient(store, tmp_path / name, name)
        client.load_memory(room, [])
        return PlaceRegistry(configured, client), client

    return boot_robot


@pytest.mark.parametrize("name", ["010", "Zoë's: desk", "'); --"])
def test_place_saved_while_store_is_down_survives_reboot_and_is_synchronised(
    store, boot_robot, name
):
    boot_robot(UnavailableStore())[0].save_place(name, name, Pose(1, 2, math.nan))
    places, _ = boot_robot(UnavailableStore(), bed=Pose(3, 4, 0))
    assert places.find_pose(name, name)[:2] == (1, 2)
    assert list(places.get_poses("another")) == ["bed"]
    boot_robot(store)
    assert boot_robot(store, "bert", name)[0].find_pose(name, name)[:2] == (1, 2)
    assert boot_robot(UnavailableStore(), "bert")[0].find_pose(name, name)[:2] == (1, 2)


def test_fleet_shares_newest_places_but_not_docks(store, boot_robot):
    for name, x in (("anna", 1), ("bert", 2)):
        places, _ = boot_robot(UnavailableStore(), name)
        places.save_place("212", "bed", Pose(x, 0))
        places.save_place("212", "dock", Pose(x, 5))
    boot_robot(store, "bert")
    assert boot_robot(store, "anna")[0].get_poses("212") == {"bed": Pose(2, 0), "dock": Pose(1, 5)}
    assert boot_robot(store, "cleo")[0].get_poses("212") == {"bed": Pose(2, 0)}


def test_removed_place_is_not_restored_from_cache_but_can_be_saved_again(store, boot_robot):
    boot_robot(UnavailableStore())[0].save_place("212", "bed", Pose(1, 0))
    boot_robot(store, "bert")[0].save_place("212", "bed", Pose(1, 0), PlaceSource.REMOVED)
    boot_robot(store, "bert")
    places, _ = boot_robot(store)
    assert not places.get_poses("212")
    places.save_place("212", "bed", Pose(2, 0))
    assert places.get_poses("212") == {"bed": Pose(2, 0)}


def test_assumed_dock_has_lowest_priority(store, boot_robot, tmp_path):
    boot_robot(UnavailableStore())[0].update_dock("212", Pose(1, 1), PlaceSource.ASSUMED)
    assert boot_robot(store, dock=Pose(2, 2))[0].find_pose("212", "dock") == Pose(2, 2)
    boot_robot(store)[0].update_dock("212", Pose(3, 3), PlaceSource.SENSED)
    boot_robot(store)
    (tmp_path / "anna/places.json").write_text("{cut")
    boot_robot(UnavailableStore())[0].update_dock("212", Pose(4, 4), PlaceSource.ASSUMED)
    assert boot_robot(store)[0].find_pose("212", "dock") == Pose(3, 3)
    assert (tmp_path / "anna/places.json.damaged").read_text() == "{cut"


@pytest.mark.parametrize("was_down", [False, True])
def test_local_state_does_not_restore_forgotten_room(store, boot_robot, tmp_path, was_down):
    places, client = boot_robot(store)
    places.save_place("212", "bed", Pose(1, 2))
    client.commit(make_record("stored"))
    places, client = boot_robot(UnavailableStore() if was_down else store)
    places.save_place("212", "door", Pose(3, 4))
    client.save_checkpoint(Job(Pose()), make_record("unfinished"))
    client.abandon_job(make_record("waiting"))
    client.abandon_job(make_record("elsewhere", "214"))
    store.forget_room("212", tmp_path / "backup")
    if was_down:
        places, client = boot_robot(store)
    assert client.commit(make_record("running")) == 0
    client.save_remaining_job(Job(Pose()), make_record("running"))
    assert (places.get_poses("212"), client.unfinished) == ({}, None)
    places, client = boot_robot(store)
    assert (places.get_poses("212"), client.unfinished, store.list_rooms()) == (
        {},
        None,
        {"214": 1},
    )
    places.save_place("212", "bed", Pose(5, 6))
    assert client.commit(make_record("later", started_at=4e9)) == 1
    assert [place.pose for place in store.load_places("212")] == [Pose(5, 6)]
