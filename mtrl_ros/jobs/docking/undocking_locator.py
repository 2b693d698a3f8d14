"""Locates the dock of a base with dock actions. The lidar cannot detect it, as it is too low."""

import logging
import math
from collections.abc import Callable

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.irobot_dock import (
    DOCK_BACK_M,
    DOCK_WIDTH_M,
    RAMP_FRONT_M,
    UNDOCK_DISTANCE_M,
    compute_docked_pose,
    compute_undocked_pose,
)
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.records.job import DOCK, create_empty_points
from mtrl_ros.jobs.places import PlaceRegistry
from mtrl_ros.memory.places import PlaceSource

_log = logging.getLogger(__name__)

_POSE_TOLERANCE_M, _POSE_TOLERANCE_RAD = 0.02, 0.05  # the error of the robot's own pose
_WALL_RANGE_M = UNDOCK_DISTANCE_M + DOCK_BACK_M + _POSE_TOLERANCE_M  # from an undocked pose
_HEADING_COUNT = 24  # searched for the wall, if a given dock has no yaw


class UndockingLocator:
    """Provides the undocked pose, where a job ends, and the outline of the dock behind it.

    A sensed `dock` in `places` is the undocked pose. A saved or configured one is the docked pose,
    or a pose in front of the dock; it applies until the base has undocked. `get_map` returns the
    current map.
    """

    def __init__(self, places: PlaceRegistry, get_map: Callable[[], OccupancyMap]) -> None:
        self._places, self._get_map = places, get_map
        self._docked_pose: Pose | None = None  # at the start of the latest `undock`

    def on_undock_started(self, room: str, pose: Pose) -> None:
        """Store the dock of `room` from the docked `pose`, as undocking may be cancelled."""
        self._docked_pose = pose
        self._save_undocked_pose(room, compute_undocked_pose(pose))

    def on_undock_finished(self, room: str, pose: Pose) -> Pose:
        """Return the undocked pose, given the robot's `pose` after undocking in `room`.

        The docked pose locates the dock wherever undocking has stopped. If the robot has not
        reversed from it, that pose was wrong, and `pose` replaces the stored one.
        """
        docked_pose, self._docked_pose = self._docked_pose, None
        if docked_pose and docked_pose.inverse().compose(pose).x < -_POSE_TOLERANCE_M:
            return compute_undocked_pose(docked_pose)
        self._save_undocked_pose(room, pose)
        return pose

    def find_dock(self, room: str) -> Pose | None:
        """Return the pose in `room` from which the base can dock; None if no dock is known."""
        if given_pose := self._find_given_pose(room):
            return compute_undocked_pose(given_pose)
        place = self._places.get_stored_dock(room)
        return place.pose if place else None

    def compute_outline(self, room: str) -> Floats:
        """Return the corners (4, 2) of the dock in `room`, in metres; no rows if it is unknown."""
        place, back_m = self._places.get_stored_dock(room), DOCK_BACK_M
        if docked_pose := self._find_given_pose(room):  # the dock is anywhere up to the wall
            wall_m = self._measure_wall_distance(docked_pose)
            back_m = max(back_m, wall_m if math.isfinite(wall_m) else 0.0)
        elif place and place.source is PlaceSource.SENSED:
            docked_pose = compute_docked_pose(place.pose)
        else:
            return create_empty_points()
        front_m, side_m = RAMP_FRONT_M, DOCK_WIDTH_M / 2
        corners = (front_m, -side_m), (back_m, -side_m), (back_m, side_m), (front_m, side_m)
        return docked_pose.transform_points(np.array(corners))

    def _find_given_pose(self, room: str) -> Pose | None:
        """Return the saved or configured dock, turned to face the wall that it stands at."""
        place, pose = self._places.get_stored_dock(room), self._places.get_dock(room)
        is_sensed = place is not None and place.source is PlaceSource.SENSED
        is_assumed = (
            place is not None and place.source is PlaceSource.ASSUMED and place.pose == pose
        )
        if pose is None or is_sensed or is_assumed:
            return None
        yaws = [pose.yaw, pose.yaw + math.pi]
        if math.isnan(pose.yaw):
            yaws = [math.tau * index / _HEADING_COUNT for index in range(_HEADING_COUNT)]
        return min((Pose(pose.x, pose.y, yaw) for yaw in yaws), key=self._measure_wall_distance)

    def _measure_wall_distance(self, pose: Pose) -> float:
        """Return the metres of mapped floor ahead of `pose`; inf if over `_WALL_RANGE_M`."""
        distances_m = np.arange(0.0, _WALL_RANGE_M, _POSE_TOLERANCE_M / 4)
        points = pose.transform_points(np.outer(distances_m, (1.0, 0.0)))
        return float(
            distances_m[self._get_map().sample_points(points) != FREE].min(initial=math.inf)
        )

    def _save_undocked_pose(self, room: str, pose: Pose) -> None:
        place = self._places.get_stored_dock(room)
        is_sensed = place is not None and place.source is PlaceSource.SENSED
        if place and is_sensed and place.pose.is_near(pose, _POSE_TOLERANCE_M, _POSE_TOLERANCE_RAD):
            return
        try:
            self._places.save_place(room, DOCK, pose, PlaceSource.SENSED)
        except MtrlError as error:  # the place is still used, and a full disk must not stop a job
            _log.warning("%s", error)
