"""Converts a world to SDF that both Gazebo Harmonic and Jetty load."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from scipy import ndimage

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.occupancy import FREE, OccupancyMap
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY
from mtrl_ros.common.robot import Robot
from mtrl_ros.sim.hardware.lidar import ANGLE_MIN_RAD, Lidar
from mtrl_ros.sim.objects import Box, WorldObject
from mtrl_ros.sim.scene import ZONE_BEARINGS_RAD
from mtrl_ros.sim.world import World

SCAN_HZ = 10
POSE_HZ = 50
MAX_OBJECTS = 20_000
# Height in metres and colour. The lidar is 0.155 m high. A cliff is modelled as a kerb.
_APPEARANCES = {
    "tall": (0.6, "0.35 0.33 0.32"),
    "low": (0.07, "0.9 0.45 0.1"),
    "slow": (0.004, "0.35 0.6 0.45"),
    "cliff": (0.07, "0 0 0"),
}


def build_world_sdf(world: World, robot: Robot, lidar: Lidar, speed: float) -> str:
    """Return the SDF of the static objects of `world`, and `robot` with `lidar` at its dock.

    `speed` caps the real-time factor.
    """
    walls = [] if world.walls is None else build_wall_boxes(world.walls)
    objects = [*_filter_untimed(world.fixed), *(WorldObject("tall", box) for box in walls)]
    if len(objects) > MAX_OBJECTS:
        raise MtrlError(
            f"{world.name} needs {len(objects):,} shapes, and the limit in Gazebo is "
            f"{MAX_OBJECTS:,}"
        )
    window = world.build_window(0.1)
    width, height = window.columns * window.cell_m, window.rows * window.cell_m
    floor = Box(window.corner[0] + width / 2, window.corner[1] + height / 2, width, height)
    zones = [(math.cos(bearing), math.sin(bearing)) for bearing in ZONE_BEARINGS_RAD]
    robot_model = _load_macros().robot_model(robot, lidar, world.dock, zones)
    return _wrap_document(_load_macros().room(objects, floor, speed, robot_model))


def build_model_sdf(name: str, objects: Iterable[WorldObject]) -> str:
    """Return one day's `objects` as an SDF model called `name`, to add to a running world."""
    return _wrap_document(_load_macros().model(name, _filter_untimed(objects)))


def _filter_untimed(objects: Iterable[WorldObject]) -> list[WorldObject]:
    return [obj for obj in objects if not obj.during]


def build_wall_boxes(walls: OccupancyMap) -> list[Box]:
    """Return boxes over the solid cells of `walls` that border free floor, merging runs."""
    free = np.pad(walls.cells == FREE, 1)
    boundary = ndimage.binary_dilation(free, EIGHT_CONNECTIVITY) & ~free
    cell_m = walls.resolution_m
    boxes = []
    # The row in which each run of columns first appeared.
    start_rows: dict[tuple[int, int], int] = {}
    for row, cells in enumerate(np.pad(boundary, ((0, 1), (1, 1)))):
        edges = np.flatnonzero(np.diff(cells)).tolist()
        runs = set(zip(edges[::2], edges[1::2], strict=True))
        for left, right in sorted(start_rows.keys() - runs):
            bottom = start_rows.pop((left, right))
            local = Pose(((left + right) / 2 - 1) * cell_m, ((bottom + row) / 2 - 1) * cell_m)
            x, y, yaw = walls.origin.compose(local)
            boxes.append(Box(x, y, (right - left) * cell_m, (row - bottom) * cell_m, yaw))
        start_rows.update(dict.fromkeys(runs - start_rows.keys(), row))
    return boxes


@cache
def _load_macros() -> Any:
    environment = Environment(loader=PackageLoader("mtrl_ros", "sim/gazebo"), autoescape=True)
    constants = {
        "ANGLE_MIN_RAD": ANGLE_MIN_RAD,
        "APPEARANCES": _APPEARANCES,
        "POSE_HZ": POSE_HZ,
        "SCAN_HZ": SCAN_HZ,
        "TAU": math.tau,
    }
    return environment.get_template("world.sdf.j2", globals=constants).module


def _wrap_document(content: str) -> str:
    lines = filter(None, map(str.strip, str(content).splitlines()))
    return "\n".join(('<?xml version="1.0"?>', '<sdf version="1.9">', *lines, "</sdf>\n"))
