"""Named poses in a room, and conflict resolution between versions of one name."""

import math
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from mtrl_ros.common.files import parse_number, parse_numbers, quote_value, validate_name
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.names import normalise_fields
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.records.job import DOCK

_TIMESTAMP_STEP_S = 1e-3


class PlaceSource(StrEnum):
    """The origin of a place. Only the dock can be sensed or assumed."""

    SAVED = "saved"  # by a user
    SENSED = "sensed"  # the battery charged there, or the base undocked to there
    ASSUMED = "assumed"  # the room's first job began there
    REMOVED = "removed"  # A tombstone, so that no robot's older copy restores the place.


@dataclass(frozen=True)
class Place:
    """A named pose. Place.msg documents the fields."""

    name: str
    robot: str
    pose: Pose
    source: PlaceSource = PlaceSource.SAVED
    saved_at: float = 0.0

    def __post_init__(self) -> None:
        parse_place_pose(self.name, pose_to_list(self.pose))
        parse_number(self.saved_at, "the time of saving", 0, 1e12)
        normalise_fields(self, "name")


@dataclass(frozen=True)
class RoomPlaces:
    """A room's places from all robots, and its areas."""

    places: tuple[Place, ...] = ()
    forgotten_at: float = 0.0  # Unix time. Data that a robot cached before then is invalid.
    areas: tuple[Area, ...] = ()


def parse_place_pose(name: object, value: object) -> Pose:
    """Parse `value`, [x, y] or [x, y, yaw], for the place `name`. A missing yaw becomes NaN."""
    label = f"the place {quote_value(validate_name(name, 'the name of a place'))}"
    if isinstance(value, list) and len(value) == 2:
        x, y = parse_numbers(value, label, "x, y")
        return Pose(x, y, math.nan)
    return Pose(*parse_numbers(value, label, "x, y, yaw"))


def pose_to_list(pose: Pose) -> list[float]:
    """Return `pose` as a rounded list; the inverse of `parse_place_pose`."""
    return [round(float(value), 4) + 0.0 for value in (pose[:2] if math.isnan(pose.yaw) else pose)]


def stamp_as_newest(place: Place, known: Iterable[Place]) -> Place:
    """Return `place` stamped now, or later if needed to supersede `known` despite clock skew."""
    times = [other.saved_at + _TIMESTAMP_STEP_S for other in known if other.name == place.name]
    return replace(place, saved_at=max([time.time(), *times]))


def merge_places(places: Iterable[Place]) -> tuple[Place, ...]:
    """Keep the newest of `places` per name and robot. An assumed place never replaces another."""
    merged: dict[tuple[str, str], Place] = {}
    for place in places:
        current = merged.setdefault((place.name, place.robot), place)
        if place.source is not PlaceSource.ASSUMED and (
            current.source is PlaceSource.ASSUMED or place.saved_at > current.saved_at
        ):
            merged[place.name, place.robot] = place
    return tuple(merged[key] for key in sorted(merged))


def filter_removed(places: Collection[Place]) -> list[Place]:
    """Return `places` without tombstones and any robot's earlier places of those names."""
    removals = [place for place in places if place.source is PlaceSource.REMOVED]
    return [
        place
        for place in places
        if not any(
            removal.name == place.name and removal.saved_at >= place.saved_at
            for removal in removals
        )
    ]


def resolve_places(robot: str, places: Iterable[Place]) -> dict[str, Place]:
    """Return by name the `places` that apply to `robot`.

    A robot has its own dock. For other names the newest wins, and its own wins a tie.
    """
    ranked = sorted(
        filter_removed(merge_places(places)),
        key=lambda place: (place.saved_at, place.robot == robot),
    )
    return {place.name: place for place in ranked if place.name != DOCK or place.robot == robot}
