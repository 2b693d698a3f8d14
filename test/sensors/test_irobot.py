"""Tests the decoding of an iRobot base's bumps, cliffs, wheel drops and emergency stop."""

import math
from enum import IntEnum, auto
from types import SimpleNamespace

import pytest

from mtrl_ros.sensors.irobot import Hazards, decode_hazards, is_base_stop_pressed

RADIUS_M = 0.17


class HazardType(IntEnum):
    """The constants of irobot_create_msgs/HazardDetection."""

    BACKUP_LIMIT = 0
    BUMP = auto()
    CLIFF = auto()
    STALL = auto()
    WHEEL_DROP = auto()
    OBJECT_PROXIMITY = auto()


def decode_detections(*types_and_frames):
    detections = [
        SimpleNamespace(type=hazard_type, header=SimpleNamespace(frame_id=frame))
        for hazard_type, frame in types_and_frames
    ]
    header = SimpleNamespace(stamp=SimpleNamespace(sec=3, nanosec=500_000_000))
    message = SimpleNamespace(header=header, detections=detections)
    return decode_hazards(message, HazardType, RADIUS_M)


@pytest.mark.parametrize(
    ("hazard_type", "frame", "expected_bearing_deg"),
    [
        (HazardType.BUMP, "bump_left", 72),
        (HazardType.BUMP, "anna/bump_front_right", -36),
        (HazardType.CLIFF, "cliff_front_left", 16),
        (HazardType.CLIFF, "/anna/cliff_side_right", -68),
        (HazardType.CLIFF, "unknown_sensor", 0),
    ],
)
def test_contact_is_placed_on_body_at_sensor_bearing(hazard_type, frame, expected_bearing_deg):
    (contact,) = decode_detections((hazard_type, frame)).contacts
    assert (contact.time_s, contact.cliff) == (3.5, hazard_type is HazardType.CLIFF)
    assert math.hypot(contact.x, contact.y) == pytest.approx(RADIUS_M)
    assert math.degrees(math.atan2(contact.y, contact.x)) == pytest.approx(expected_bearing_deg)


def test_wheel_drop_and_cliff_are_reported_among_other_hazards():
    hazards = decode_detections(
        (HazardType.BACKUP_LIMIT, "base_link"),
        (HazardType.WHEEL_DROP, "wheel_drop_left"),
        (HazardType.CLIFF, "cliff_front_left"),
    )
    assert (hazards.has_wheel_drop, hazards.has_object_nearby) == (True, False)
    assert [contact.cliff for contact in hazards.contacts] == [True]


def test_proximity_is_neither_contact_nor_wheel_drop():
    hazards = decode_detections((HazardType.OBJECT_PROXIMITY, "ir_intensity_left"))
    assert hazards == Hazards([], has_wheel_drop=False, has_object_nearby=True)


def test_backup_limit_and_stall_are_ignored():
    hazards = decode_detections((HazardType.BACKUP_LIMIT, "base_link"), (HazardType.STALL, ""))
    assert hazards == decode_detections() == Hazards([], False, False)


def test_disabled_wheels_are_emergency_stop():
    assert is_base_stop_pressed(SimpleNamespace(wheels_enabled=False))
    assert not is_base_stop_pressed(SimpleNamespace(wheels_enabled=True))
