"""2D poses and angles."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats


def wrap_angle(angle: float) -> float:
    """Return `angle`, in radians, normalised to [-π, π]."""
    return math.remainder(angle, math.tau)


class Pose(NamedTuple):
    """A position in metres and a yaw in radians; also the coordinate frame at that pose."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    def compose(self, local: "Pose") -> "Pose":
        """Transform the pose `local` from this frame into the parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Pose(
            self.x + cos * local.x - sin * local.y,
            self.y + sin * local.x + cos * local.y,
            wrap_angle(self.yaw + local.yaw),
        )

    def inverse(self) -> "Pose":
        """Return the pose of the parent frame in this frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        return Pose(-cos * self.x - sin * self.y, sin * self.x - cos * self.y, -self.yaw)

    def transform_points(self, points: Floats) -> Floats:
        """Transform `points` (…, 2) from this frame into the parent frame."""
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        # As complex numbers, which NumPy processes several times faster than rows of two.
        local = np.ascontiguousarray(points, float).view(complex)
        return (local * complex(cos, sin) + complex(self.x, self.y)).view(float)

    def distance_to(self, other: "Pose") -> float:
        """Return the Euclidean distance to `other`, in metres."""
        return math.hypot(other.x - self.x, other.y - self.y)

    def is_near(self, other: "Pose", tolerance_m: float, tolerance_rad: float) -> bool:
        """Return whether `other` is within `tolerance_m` in position and `tolerance_rad` in yaw."""
        return (
            self.distance_to(other) <= tolerance_m
            and abs(wrap_angle(other.yaw - self.yaw)) <= tolerance_rad
        )

    def advance_along_arc(self, distance_m: float, turn_rad: float) -> "Pose":
        """Return the pose after an arc of length `distance_m` that turns by `turn_rad`."""
        half_turn_rad = turn_rad / 2
        chord_m = distance_m * (math.sin(half_turn_rad) / half_turn_rad if half_turn_rad else 1.0)
        return self.compose(
            Pose(chord_m * math.cos(half_turn_rad), chord_m * math.sin(half_turn_rad), turn_rad)
        )
