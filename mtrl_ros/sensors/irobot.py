"""Decodes the hazard and wheel messages of iRobot's Create 3, without importing their package."""

import math
from typing import Any, NamedTuple

from mtrl_ros.common.records.sensing import Bump
from mtrl_ros.sensors.conversions import stamp_to_seconds

# Sensor bearings by frame name. TF is not used, since the manufacturer's robot description swaps
# the bumper's left and right frames.
BEARINGS_DEG = {
    "bump_right": -72,
    "bump_front_right": -36,
    "bump_front_center": 0,
    "bump_front_left": 36,
    "bump_left": 72,
    "cliff_side_right": -68,
    "cliff_front_right": -16,
    "cliff_front_left": 16,
    "cliff_side_left": 68,
}


class Hazards(NamedTuple):
    """The content of one HazardDetectionVector message."""

    contacts: list[Bump]  # Bumps and cliffs, in the base frame.
    has_wheel_drop: bool
    has_object_nearby: bool


def decode_hazards(message: Any, hazard_types: Any, radius_m: float) -> Hazards:
    """Decode the HazardDetectionVector `message`.

    The backup limit and stall hazards are ignored, since they say nothing about the room.

    Args:
        hazard_types: The class HazardDetection, whose constants identify the types of hazard.
        radius_m: The body's radius, at which contacts are placed.
    """
    time_s, contacts = stamp_to_seconds(message.header.stamp), []
    for detection in message.detections:
        if detection.type in (hazard_types.BUMP, hazard_types.CLIFF):
            sensor_name = detection.header.frame_id.split("/")[-1]
            bearing_rad = math.radians(BEARINGS_DEG.get(sensor_name, 0))
            x, y = radius_m * math.cos(bearing_rad), radius_m * math.sin(bearing_rad)
            contacts.append(Bump(time_s, x, y, cliff=detection.type == hazard_types.CLIFF))
    types = {detection.type for detection in message.detections}
    return Hazards(
        contacts, hazard_types.WHEEL_DROP in types, hazard_types.OBJECT_PROXIMITY in types
    )


def is_base_stop_pressed(wheel_status: Any) -> bool:
    """Return whether the WheelStatus `wheel_status` shows the base's own emergency stop.

    The base reports that stop only as disabled wheels.
    """
    return not wheel_status.wheels_enabled
