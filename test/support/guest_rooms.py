"""Guest rooms of one layout along a corridor. Every second one is mirrored."""

from dataclasses import dataclass, replace

import numpy as np
from rooms import make_box, make_room

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Area
from mtrl_ros.sim.objects import Box

HALL_M, WALL_M, DOOR_M = 0.9, 0.1, 0.8


@dataclass(frozen=True)
class GuestRooms:
    """Builds `count` rooms. In room coordinates, a floor spans (0, 0) to (width_m, depth_m)."""

    count: int
    width_m: float = 2.4
    depth_m: float = 3.0
    door_m: float = 0.6  # The x of the door's centre, in room coordinates.
    frame: Pose = Pose()

    def transform_objects(self, room_index, objects):
        """Transform `objects` from the frame of room `room_index` to the corridor's frame."""
        moved = []
        for obj in objects:
            x, y = self._transform_to_corridor(room_index, np.array(obj.shape[:2]))
            is_mirrored = room_index % 2 and isinstance(obj.shape, Box)
            yaw_override = {"yaw": -obj.shape.yaw} if is_mirrored else {}
            moved.append(replace(obj, shape=obj.shape._replace(x=x, y=y, **yaw_override)))
        return moved

    def transform_to_map(self, room_index, points):
        """Transform `points` from the frame of room `room_index` to the map frame."""
        return self.frame.transform_points(
            self._transform_to_corridor(room_index, np.array(points, float))
        )

    def make_areas(self, noise_m=0.0):
        """Return one area per room, with each corner off by up to `noise_m` along each axis."""
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (self.width_m, self.depth_m)
        errors = np.random.default_rng(0).uniform(-noise_m, noise_m, (self.count, 4, 2))
        return tuple(
            Area(str(index), self.transform_to_map(index, corners + error))
            for index, error in enumerate(errors)
        )

    def make_world(self, mapped=(), extra_mapped=(), days=((),)):
        """Return a world with the `mapped` objects, in room coordinates, repeated in each room.

        `extra_mapped` and `days` hold objects in the corridor's frame; see `transform_objects`.
        """
        left_m, right_m = self.door_m - DOOR_M / 2, self.door_m + DOOR_M / 2
        walls = [
            make_box("tall", (start + end) / 2, -WALL_M / 2, end - start, WALL_M)
            for start, end in ((-WALL_M, left_m), (right_m, self.width_m + WALL_M))
        ]
        walls += [
            make_box("tall", x, self.depth_m / 2, WALL_M, self.depth_m)
            for x in (-WALL_M / 2, self.width_m + WALL_M / 2)
        ]
        repeated = [
            obj
            for index in range(self.count)
            for obj in self.transform_objects(index, [*walls, *mapped])
        ]
        size = self.count * (self.width_m + WALL_M) - WALL_M, HALL_M + WALL_M + self.depth_m
        return make_room(*size, mapped=[*repeated, *extra_mapped], days=days, frame=self.frame)

    def _transform_to_corridor(self, room_index, points):
        if room_index % 2:
            points = points * (-1, 1) + (self.width_m, 0)
        return points + np.array((room_index * (self.width_m + WALL_M), HALL_M + WALL_M))
