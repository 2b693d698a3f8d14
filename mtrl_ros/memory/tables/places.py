"""The table of named places."""

import math
from collections.abc import Iterable

from mtrl_ros.common.geometry import Pose
from mtrl_ros.memory.database import Database
from mtrl_ros.memory.places import Place, PlaceSource, merge_places, pose_to_list
from mtrl_ros.memory.schema import Row


class PlaceTable:
    """One room's places: one row for each name and robot."""

    def __init__(self, database: Database, room: str) -> None:
        self._database, self._room = database, room

    def read_places(self) -> list[Place]:
        """Return the stored places, including tombstones."""
        rows = self._database.select_rows("places", "room = ?", self._room)
        return list(map(_place_from_row, rows))

    def put_places(self, places: Iterable[Place]) -> None:
        """Store those of `places` that supersede the stored ones; see `merge_places`."""
        stored = self.read_places()
        for place in merge_places([*stored, *places]):
            if place not in stored:
                self._database.put_row("places", self._room, *_place_to_row(place))


def _place_from_row(row: Row) -> Place:
    _, name, robot, x, y, yaw, source, saved_at = row
    pose = Pose(x, y, math.nan if yaw is None else yaw)
    return Place(name, robot, pose, PlaceSource(source), saved_at)


def _place_to_row(place: Place) -> Row:
    x, y, yaw = (*pose_to_list(place.pose), None)[:3]
    return [place.name, place.robot, x, y, yaw, place.source.value, float(place.saved_at) + 0.0]
