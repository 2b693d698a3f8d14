"""The random floors of the soak test: two rooms joined by a door."""

import math
from dataclasses import replace

import numpy as np
from rooms import make_box, make_disc, make_room
from wing import make_rectangle

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.records.area import Access, Area, LanePattern, Rules
from mtrl_ros.sim.scene import Scene

SLOW = Rules(speed_m_s=0.15)
VARIANTS = ("plain", "cupboard", "dark", "gone", "block", "drawn", "open", "shut", "shoe", "drop")


class SoakFloor:
    """A world with one of `VARIANTS`. Positions are in the floor's frame unless stated otherwise.

    `boundaries` is a scene of what the robot must not cross. `areas` has (bounds, rules) by name.
    """

    def __init__(self, rng, *, has_areas):
        self._rng = rng
        self.frame = Pose(*rng.uniform(-5, 5, 2), rng.uniform(0, math.tau))
        self.size = width, height = rng.uniform(2.6, 3.4), rng.uniform(1.5, 2.0)
        gap_m = rng.uniform(0.6, 0.85)
        self.door = x, y = rng.uniform(1.2, width - 1.2), rng.uniform(0.45, height - 0.45)
        below, above = y - gap_m / 2, y + gap_m / 2
        walls = [
            make_box("tall", x, below / 2, 0.1, below),
            make_box("tall", x, (above + height) / 2, 0.1, height - above),
        ]
        self.door_panel = make_box("tall", x, y, 0.05, gap_m)
        self.variant = str(rng.choice(VARIANTS))
        self.world, boundaries = self._build_world(walls)
        self._walls = self.world.build_scene(1).walls
        self.boundaries = self.make_scene(boundaries)
        self.areas = self._sample_areas() if has_areas else {}

    def make_areas(self):
        """Return `areas` in the map's frame, and one more area that is off the map."""
        areas = [
            Area(name, self.frame.transform_points(make_rectangle(*bounds)), rules)
            for name, (bounds, rules) in self.areas.items()
        ]
        return areas + [Area("annex", make_rectangle(40, 40, 42, 42))] * bool(areas)

    def format_description(self):
        rules = [
            f"{name}.{field}={value}"
            for name, (_, rules) in self.areas.items()
            for field, value in vars(rules).items()
            if value
        ]
        return " ".join([self.variant, *rules])

    def make_scene(self, objects):
        return Scene(map(self.transform_to_map, objects), self._walls)

    def transform_to_map(self, obj):
        x, y, yaw = self.frame.compose(Pose(*obj.shape[:2]))
        yaw_override = {"yaw": yaw} if hasattr(obj.shape, "yaw") else {}
        return replace(obj, shape=obj.shape._replace(x=x, y=y, **yaw_override))

    def sample_position(self, min_x=0.3):
        width, height = self.size
        return self._rng.uniform(min_x, width - 0.3), self._rng.uniform(0.3, height - 0.3)

    def compute_area_distance_m(self, points, predicate):
        """Return `compute_box_distance_m` for the areas whose rules satisfy `predicate`."""
        boxes = [bounds for bounds, rules in self.areas.values() if predicate(rules)]
        return self.compute_box_distance_m(points, boxes)

    def compute_box_distance_m(self, points, boxes):
        """Return the Chebyshev distance from map-frame `points` to the nearest of `boxes`.

        A box is (left, bottom, right, top).
        """
        local, bounds = (
            self.frame.inverse().transform_points(points)[..., None, :],
            np.reshape(boxes, (-1, 4)),
        )
        distance_m = np.maximum(bounds[:, :2] - local, local - bounds[:, 2:]).max(axis=-1)
        return distance_m.min(axis=-1, initial=math.inf)

    def _build_world(self, walls):
        """Return the world of `variant`, and the objects that bound its floor."""
        (width, height), (x, y), variant = self.size, self.door, self.variant
        cupboard = make_box("tall", width - 0.25, height - 0.3, 0.5, 0.6)
        cupboard = replace(cupboard, dark=variant == "dark")
        mapped = (
            walls
            + [cupboard] * (variant in ("cupboard", "dark", "gone"))
            + [self.door_panel] * (variant == "drawn")
        )
        present = (
            walls
            + [cupboard] * (variant in ("cupboard", "dark"))
            + [self.door_panel] * (variant == "shut")
        )
        present += [make_disc("low", *self.sample_position(x + 0.5), 0.08)] * (variant == "shoe")
        present += [make_box("cliff", width - 0.2, height / 2, 0.4, height)] * (variant == "drop")
        blocks = [cupboard] * (variant == "block")
        world = make_room(
            width, height, mapped=mapped, fixed=present, drawn=blocks, frame=self.frame
        )
        boundaries = blocks + [make_box("tall", x, y, 0.05, 9.0)] * (variant == "drawn")
        if variant == "open":  # the far wall has an open door to a long passage
            wall = [make_box("tall", width + 0.05, 0.3, 0.1, 0.6)]
            outside = make_room(width + 3, height, mapped=walls + wall, frame=self.frame)
            world = replace(outside, floor_map=world.floor_map)
            boundaries = [make_box("tall", width + 0.6, height / 2, 1.0, 9.0)]
        return world, boundaries

    def _sample_areas(self):
        """Return (bounds, rules) by name for each room and for a patch of the far room."""
        (width, height), rng, wall_x = self.size, self._rng, self.door[0]
        cleaned_rules = [Rules(), Rules(), Rules(passes=2), Rules(lanes=LanePattern.STRAIGHT), SLOW]
        restricted_rules = [Rules(access=Access.CROSS), Rules(access=Access.KEEP_OUT)]
        x, y = self.sample_position(wall_x + 0.5)
        choices = {
            "near": ((-0.1, -0.1, wall_x, height + 0.1), cleaned_rules),
            "far": (
                (wall_x, -0.1, width + 0.1, height + 0.1),
                cleaned_rules * 2 + restricted_rules,
            ),
            "patch": ((x - 0.25, y - 0.25, x + 0.25, y + 0.25), [*restricted_rules, SLOW]),
        }
        return {name: (bounds, rng.choice(rules)) for name, (bounds, rules) in choices.items()}
