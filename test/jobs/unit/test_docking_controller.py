"""Tests `DockingController`, its operations and its two locators."""

import math

import pytest
from job_fakes import DOCK_POSE, FAR_POSE, ROOM, FakeBase, make_floor_map

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.irobot_dock import compute_undocked_pose
from mtrl_ros.jobs.docking.charging_locator import ChargingLocator, ChargingReading
from mtrl_ros.jobs.docking.controller import DockingController
from mtrl_ros.jobs.docking.operation import MAX_ATTEMPTS, DockingStatus
from mtrl_ros.jobs.docking.undocking_locator import UndockingLocator
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.jobs.store_client import StoreClient

DOCKED_POSE = Pose(0.25, 1.0, math.pi)  # It faces the wall at x = 0.


@pytest.fixture
def places():
    return PlaceRegistry({}, StoreClient(None))


def add_readings(add_reading, times_s, pose, can_save=True, is_full=False):
    """Pass a charging reading at each of `times_s` to `add_reading`, and return its results."""
    readings = (ChargingReading(time_s, pose, 0.9, not is_full, is_full) for time_s in times_s)
    return [add_reading(ROOM, reading, lambda: can_save) for reading in readings]


def test_docking_is_retried_after_a_delay_until_last_attempt(places):
    controller = DockingController(base := FakeBase(is_docked=False), places, make_floor_map)
    for time_s in range(0, 10 * (MAX_ATTEMPTS - 1), 10):
        controller.start_docking()
        base.fail_action()
        assert controller.poll_operation(time_s) is DockingStatus.BUSY
        assert controller.poll_operation(time_s + 2) is DockingStatus.RETRY
    controller.start_docking()
    base.fail_action()
    with pytest.raises(MtrlError, match=f"last of {MAX_ATTEMPTS} attempts"):
        controller.poll_operation(100.0)


def test_dock_status_overrides_failed_action(places):
    controller = DockingController(base := FakeBase(is_docked=False), places, make_floor_map)
    controller.start_docking()
    base.fail_action()
    base.is_docked = True
    assert controller.poll_operation(0.0) is DockingStatus.DONE


def test_cancelled_undocking_stays_open_and_has_stored_the_dock(places):
    controller = DockingController(base := FakeBase(), places, make_floor_map)
    assert controller.find_dock(ROOM, DOCKED_POSE) is None
    controller.start_undocking(ROOM, DOCKED_POSE)
    controller.cancel_attempt()
    assert base.actions == ["undock", "cancel"]
    assert (controller.has_operation, controller.is_docking) == (True, False)
    assert controller.find_dock(ROOM, FAR_POSE)[:2] == pytest.approx((0.65, 1.0))


def test_dock_is_an_obstacle_only_after_undocking(places):
    controller = DockingController(base := FakeBase(), places, make_floor_map)
    controller.start_undocking(ROOM, DOCKED_POSE)
    assert len(controller.compute_outline(ROOM)) == 0
    base.succeed_action()
    assert controller.finish_undocking(ROOM, Pose(0.5, 1.0)) == compute_undocked_pose(DOCKED_POSE)
    assert not controller.has_operation
    corners = controller.compute_outline(ROOM)
    assert corners.shape == (4, 2)
    assert corners[:, 0].max() < DOCKED_POSE.x


@pytest.mark.parametrize("base", [None, FakeBase(is_docked=False)])
def test_charging_moves_dock_only_of_base_without_dock_actions(places, base):
    controller = DockingController(base, places, make_floor_map)
    has_changed = any(add_readings(controller.on_battery, range(7), FAR_POSE))
    assert has_changed == controller.is_docked(FAR_POSE, DOCK_POSE) == (base is None)
    assert controller.get_current_dock(ROOM, DOCK_POSE) == (DOCK_POSE if base else FAR_POSE)


def test_charging_pose_is_saved_once_when_confirmed(places):
    changes = add_readings(ChargingLocator(places).add_reading, range(7), FAR_POSE)
    assert changes == [False] * 5 + [True, False]
    assert places.get_dock(ROOM) == FAR_POSE


@pytest.mark.parametrize(("pose", "can_save"), [(None, True), (FAR_POSE, False)])
def test_charging_pose_is_not_saved_without_reliable_pose_and_room(places, pose, can_save):
    assert not any(add_readings(ChargingLocator(places).add_reading, range(7), pose, can_save))
    assert places.get_dock(ROOM) is None


def test_dock_learned_from_status_full_is_reverted_if_status_outlasts_departure(places):
    places.save_place(ROOM, "dock", DOCK_POSE)
    locator = ChargingLocator(places)
    add_readings(locator.add_reading, range(7), FAR_POSE, is_full=True)
    assert places.get_dock(ROOM) == FAR_POSE
    add_readings(locator.add_reading, range(7, 20), Pose(1.5, 1.0), is_full=True)
    assert places.get_dock(ROOM) == DOCK_POSE


@pytest.mark.parametrize("yaw", [0.0, math.pi])
def test_saved_dock_is_turned_to_face_its_wall(places, yaw):
    places.save_place(ROOM, "dock", DOCKED_POSE._replace(yaw=yaw))
    dock = UndockingLocator(places, make_floor_map).find_dock(ROOM)
    assert dock[:2] == pytest.approx((0.65, 1.0), abs=1e-3)


def test_docked_pose_is_replaced_if_robot_did_not_reverse_from_it(places):
    locator, actual_pose = UndockingLocator(places, make_floor_map), Pose(0.25, 1.6)
    locator.on_undock_started(ROOM, DOCKED_POSE)
    assert locator.on_undock_finished(ROOM, actual_pose) == locator.find_dock(ROOM) == actual_pose
