"""Resolves a robot's named places, including its dock."""

import logging

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.files import quote_value, validate_name
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.names import normalise_name
from mtrl_ros.common.records.job import DOCK
from mtrl_ros.jobs.store_client import StoreClient
from mtrl_ros.memory.places import (
    Place,
    PlaceSource,
    parse_place_pose,
    pose_to_list,
    resolve_places,
    stamp_as_newest,
)

_log = logging.getLogger(__name__)

DOCK_TOLERANCE_M = 0.15  # The planner's goal tolerance plus the localisation error.
SAVE_DOCK_HINT = "put the robot on its dock and call `save_place` with the name dock"
# A user may save a staging pose in front of the contacts, from which the base docks.
_DOCK_APPROACH_M = 0.5
# Floor may be discovered behind mapped furniture, or accepted beyond the map's walls.
_MAX_OFF_MAP_M = 3.0


def is_near_dock(pose: Pose, dock: Pose) -> bool:
    """Return whether `pose` is within DOCK_TOLERANCE_M of `dock`."""
    return pose.distance_to(dock) < DOCK_TOLERANCE_M


def check_goal_near_floor(goal: Pose, floor_bounds: Floats) -> None:
    """Raise MtrlError if `goal` is far outside `floor_bounds` (2, 2).

    The robot would otherwise wait for a route that can never open.
    """
    if (distance_m := np.abs(goal[:2] - np.clip(goal[:2], *floor_bounds)).max()) > _MAX_OFF_MAP_M:
        detail = f"({goal.x:.2f}, {goal.y:.2f}) is {distance_m:.0f} m beyond the map's floor"
        raise MtrlError(f"the goal is unreachable: {detail}")


class PlaceRegistry:
    """Merges the `configured` poses, by name, with the places in `store_client`.

    A saved place overrides a configured one of the same name, as does a dock sensed elsewhere.
    """

    def __init__(self, configured: dict[str, Pose], store_client: StoreClient) -> None:
        self._client = store_client
        places = (Place(name, "", pose) for name, pose in configured.items())
        self._configured = {place.name: place for place in places}

    def get_poses(self, room: str) -> dict[str, Pose]:
        """Return the poses of the places of `room`, by name."""
        return {name: place.pose for name, place in self._merge_places(room).items()}

    def get_dock(self, room: str) -> Pose | None:
        """Return the pose of the place `dock` in `room`; None if it is unknown."""
        return self.get_poses(room).get(DOCK)

    def get_stored_dock(self, room: str) -> Place | None:
        """Return this robot's stored dock in `room`, even if a configured one overrides it."""
        return self._get_stored_places(room).get(DOCK)

    def find_pose(self, room: str, name: str) -> Pose:
        """Return the pose of the place `name` in `room`. Raises MtrlError if it is unknown."""
        places, name = self.get_poses(room), normalise_name(name)
        if name not in places:
            hint = f"the places are {', '.join(sorted(places))}" if places else "none is saved"
            raise MtrlError(f"there is no place named {quote_value(name)}; {hint}")
        return places[name]

    def save_place(
        self, room: str, name: str, pose: Pose, source: PlaceSource = PlaceSource.SAVED
    ) -> None:
        """Save `pose` as the place `name` of `room`. `source` is how the pose was obtained."""
        room = validate_name(room, "the room's name")
        place = Place(name, self._client.robot, parse_place_pose(name, pose_to_list(pose)), source)
        self._client.put_place(room, stamp_as_newest(place, self._client.get_places(room)))

    def is_new_dock(self, room: str, pose: Pose) -> bool:
        """Return whether `pose` differs from the known dock of `room`, or no dock is known."""
        known = self._merge_places(room).get(DOCK)
        tolerances_m = {
            PlaceSource.SAVED: _DOCK_APPROACH_M,
            PlaceSource.SENSED: DOCK_TOLERANCE_M,
            PlaceSource.ASSUMED: 0.0,
        }
        return not known or pose.distance_to(known.pose) >= tolerances_m[known.source]

    def update_dock(self, room: str, pose: Pose, source: PlaceSource) -> None:
        """Save `pose` as the dock of `room`, depending on its `source`.

        An assumed dock is saved only if none is known, and a sensed dock only if it has moved.
        """
        is_assumed = source is PlaceSource.ASSUMED
        if (is_assumed and DOCK in self.get_poses(room)) or not self.is_new_dock(room, pose):
            return
        _log.info("the dock is %s to be at (%.2f, %.2f)", source.value, pose.x, pose.y)
        try:
            self.save_place(room, DOCK, pose, source)
        except MtrlError as error:  # A full disk must not prevent cleaning.
            _log.warning("%s", error)

    def _get_stored_places(self, room: str) -> dict[str, Place]:
        return resolve_places(self._client.robot, self._client.get_places(room))

    def _merge_places(self, room: str) -> dict[str, Place]:
        places = self._get_stored_places(room)
        for name, configured in self._configured.items():
            stored = places.setdefault(name, configured)
            has_moved = stored.pose.distance_to(configured.pose) >= _DOCK_APPROACH_M
            if not (
                stored.source is PlaceSource.SAVED
                or (stored.source is PlaceSource.SENSED and has_moved)
            ):
                places[name] = configured
        return places
