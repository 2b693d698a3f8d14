"""Adds an iRobot dock to a world, at the robot's start position."""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import Pose, wrap_angle
from mtrl_ros.common.irobot_dock import (
    DOCK_BACK_M,
    DOCK_WIDTH_M,
    RAMP_FRONT_M,
    TOWER_FRONT_M,
    UNDOCK_DISTANCE_M,
)
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.robot import Robot
from mtrl_ros.sim.objects import Box, WorldObject
from mtrl_ros.sim.scene import Scene
from mtrl_ros.sim.world import World

_HEADING_COUNT = 24
_CELL_M = 0.025
_SEARCH_RADIUS_M = 1.5  # holds the undocking path, and any passage that the dock could block
_MIN_TOWER_GAP_M = 0.012  # to the docked body; over the tolerances of docking and of a contact
_MIN_REGION_M2 = 0.1  # of robot positions; a smaller region is only a corner beside the dock


def install_dock(world: World, robot: Robot) -> World:
    """Return `world` with a dock, and with the docked pose of `robot` as its `dock`.

    The robot starts at the position of `world.dock` and faces the dock. Undocking leaves it at the
    heading nearest to `world.dock.yaw` that has a free path on every day. A heading at which the
    dock blocks no passage is preferred. Raises MtrlError if no heading has a free path.
    """
    start = world.dock
    objects = {*world.fixed, *(obj for day in world.days for obj in day.objects)}
    scene = Scene(objects, world.build_scene(1).walls)
    window = GridWindow.from_points(np.array([start[:2]]), _CELL_M, _SEARCH_RADIUS_M)
    body_m = robot.body.circumscribed_radius_m + _CELL_M
    required_m = body_m + robot.edge_gap_m
    clearance_m = scene.compute_clearance_grid(window, required_m + _CELL_M)

    def count_regions(*added: WorldObject) -> int:
        is_free = (
            scene.with_objects(*added).compute_clearance_grid(window, required_m + _CELL_M)
            >= required_m
        )
        sizes = np.bincount(ndimage.label(is_free)[0].ravel())[1:]
        return int(np.count_nonzero(sizes * _CELL_M**2 >= _MIN_REGION_M2))

    def has_free_path(docked_pose: Pose, min_m: float) -> bool:
        path = docked_pose.transform_points(np.linspace((0.0, 0.0), (-UNDOCK_DISTANCE_M, 0.0), 17))
        path_clearance_m = clearance_m[window.compute_indices(path)]
        is_clear = path_clearance_m.min() >= min(path_clearance_m[0], min_m)
        return bool(is_clear and path_clearance_m[-1] >= min_m)

    turns_rad = (wrap_angle(math.tau * index / _HEADING_COUNT) for index in range(_HEADING_COUNT))
    poses = [start.compose(Pose(yaw=math.pi + turn_rad)) for turn_rad in sorted(turns_rad, key=abs)]
    candidates = [pose for pose in poses if has_free_path(pose, required_m)]
    # In a narrow passage it is enough that the body fits.
    candidates = candidates or [pose for pose in poses if has_free_path(pose, body_m)]
    if not candidates:
        raise MtrlError(
            f"the dock at ({start.x:g}, {start.y:g}) has no heading with {UNDOCK_DISTANCE_M:g} m "
            "of free floor for undocking; move the start, or set `docking` to none"
        )
    region_count = count_regions()
    unblocking = (
        pose
        for pose in candidates
        if count_regions(_create_box(pose, RAMP_FRONT_M, DOCK_BACK_M)) <= region_count
    )
    docked_pose = next(unblocking, candidates[0])
    # As in iRobot's collision model, the ramp is not solid.
    front_m = max(TOWER_FRONT_M, robot.body.circumscribed_radius_m + _MIN_TOWER_GAP_M)
    tower = _create_box(docked_pose, front_m, front_m + DOCK_BACK_M - TOWER_FRONT_M)
    return replace(world, dock=docked_pose, fixed=(*world.fixed, tower))


def _create_box(docked_pose: Pose, front_m: float, back_m: float) -> WorldObject:
    x, y, yaw = docked_pose.compose(Pose((front_m + back_m) / 2))
    return WorldObject("low", Box(x, y, back_m - front_m, DOCK_WIDTH_M, yaw))
