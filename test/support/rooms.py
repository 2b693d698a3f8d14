"""Builds rectangular in-memory worlds at any rotation and offset relative to the grid."""

from dataclasses import replace

import numpy as np

from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from mtrl_ros.sim.objects import Box, Day, Disc, WorldObject
from mtrl_ros.sim.world import World


def make_box(kind, x, y, width, height, yaw=0.0, speed=1.0):
    return WorldObject(kind, Box(x, y, width, height, yaw), speed)


def make_disc(kind, x, y, radius):
    return WorldObject(kind, Disc(x, y, radius))


def make_room(width, height, *, mapped=(), fixed=None, drawn=(), days=((),), dirt=(), frame=Pose()):
    """The floor is from (0, 0) to (width, height) in `frame`, with the dock near that corner.

    The map shows the walls and the `mapped` boxes, which are there unless `fixed` is given.
    One that is not there is an outline with an unknown interior, as a lidar maps it. The `drawn`
    boxes are filled on the map, and are not there.
    """
    walls = [make_box("tall", x, height / 2, 0.1, height + 0.2) for x in (-0.05, width + 0.05)]
    walls += [make_box("tall", width / 2, y, width + 0.2, 0.1) for y in (-0.05, height + 0.05)]
    corners = frame.transform_points(np.array([(0, 0), (width, 0), (0, height), (width, height)]))
    low, high = corners.min(axis=0) - 0.3, corners.max(axis=0) + 0.3
    xs, ys = (np.arange(a + 0.025, b, 0.05) for a, b in zip(low, high, strict=True))
    points = frame.inverse().transform_points(np.stack(np.meshgrid(xs, ys), axis=-1))
    free = ((points > 0.025) & (points < (width - 0.025, height - 0.025))).all(axis=-1)
    is_interior = np.zeros_like(free)
    for obj in (*mapped, *drawn):
        x, y, box_width, box_height, yaw = obj.shape
        local = np.abs(Pose(x, y, yaw).inverse().transform_points(points))
        free &= (local > (box_width / 2 + 0.025, box_height / 2 + 0.025)).any(axis=-1)
        if fixed is not None and obj not in (*fixed, *drawn):
            is_interior |= (local < (box_width / 2 - 0.05, box_height / 2 - 0.05)).all(axis=-1)
    cells = np.select([free, is_interior], [FREE, UNKNOWN], OCCUPIED).astype(np.int8)

    def transform_objects(objects):
        moved = []
        for obj in objects:
            x, y, yaw = frame.compose(Pose(*obj.shape[:2], getattr(obj.shape, "yaw", 0.0)))
            yaw_override = {"yaw": yaw} if isinstance(obj.shape, Box) else {}
            moved.append(replace(obj, shape=obj.shape._replace(x=x, y=y, **yaw_override)))
        return tuple(moved)

    return World(
        "room",
        OccupancyMap(cells, 0.05, Pose(*low)),
        frame.compose(Pose(0.4, 0.4)),
        {},
        None,
        transform_objects([*walls, *(mapped if fixed is None else fixed)]),
        tuple(Day(transform_objects(objects), tuple(dirt)) for objects in days),
    )


def make_keepout_mask(boxes, frame=Pose(), resolution_m=0.02):
    """Return a mask of `boxes`, axis-aligned in `frame` and within 6 m of its origin."""
    centres = (np.arange(round(7 / resolution_m)) + 0.5) * resolution_m - 1
    inside = np.zeros((len(centres), len(centres)), bool)
    for obj in boxes:
        x, y, width, height, _ = obj.shape
        inside |= (np.abs(centres - x) <= width / 2) & (np.abs(centres - y) <= height / 2)[:, None]
    cells = np.where(inside, OCCUPIED, FREE).astype(np.int8)
    return OccupancyMap(cells, resolution_m, frame.compose(Pose(-1.0, -1.0)))
