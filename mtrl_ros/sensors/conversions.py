"""Converts standard ROS messages to plain types."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import MAX_NUMBER
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import OccupancyMap


def stamp_to_seconds(stamp: Any) -> float:
    """Convert the Time message `stamp` to seconds."""
    return float(stamp.sec + stamp.nanosec / 1e9)


def quaternion_to_yaw(q: Any) -> float:
    """Return the yaw of the quaternion `q`, which need not be normalised; NaN if not finite."""
    length = math.hypot(q.x, q.y, q.z, q.w) or 1.0
    x, y, z, w = q.x / length, q.y / length, q.z / length, q.w / length
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def is_plausible(*values: float) -> bool:
    """Return whether all `values` are finite and at most MAX_NUMBER in magnitude."""
    return all(abs(value) <= MAX_NUMBER for value in values)


def from_pose_message(message: Any) -> Pose:
    """Project the 3D Pose `message` onto the floor plane."""
    return Pose(message.position.x, message.position.y, quaternion_to_yaw(message.orientation))


def to_matrix(transform: Any) -> Floats:
    """Return the Transform message `transform` as a homogeneous matrix (4, 4)."""
    translation, q = transform.translation, transform.rotation
    length = math.hypot(q.x, q.y, q.z, q.w) or 1.0
    x, y, z, w = q.x / length, q.y / length, q.z / length, q.w / length
    cross, matrix = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]), np.eye(4)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross)
    matrix[:3, 3] = translation.x, translation.y, translation.z
    return matrix


def from_grid_message(message: Any, *, raw: bool = False) -> OccupancyMap:
    """Convert an OccupancyGrid `message`. `raw` skips thresholding, as a speed mask requires."""
    info = message.info
    if len(message.data) != info.width * info.height or not len(message.data):
        raise MtrlError(f"it has {len(message.data)} cells, not {info.width} by {info.height}")
    values = np.frombuffer(message.data, np.int8).reshape(info.height, info.width)
    resolution_m = float(f"{info.resolution:.7g}")  # undoes the message's single precision
    grid = OccupancyMap.from_occupancy(values, resolution_m, from_pose_message(info.origin))
    return replace(grid, cells=values.copy()) if raw else grid
