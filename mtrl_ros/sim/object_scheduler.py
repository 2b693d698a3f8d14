"""Schedules the objects that appear and disappear during a job, such as doors."""

import math

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.sim.objects import WorldObject
from mtrl_ros.sim.scene import Scene, WallField
from mtrl_ros.sim.world import World

_CELL_M = 0.05
# Distance kept from the robot. It is less than the robot's radius, so it never crosses a wall.
_ROBOT_MARGIN_M = 0.15


class ObjectScheduler:
    """Adds a day's timed objects to a scene, and removes them.

    An object that would touch the robot or cut it off from its dock is deferred until it has left.
    """

    def __init__(self, world: World, day: int, radius_m: float) -> None:
        self._objects = tuple(obj for obj in world.get_objects(day) if obj.during)
        self._window, self._dock, self._radius_m = world.build_window(_CELL_M), world.dock, radius_m
        self._deferral_masks: dict[WorldObject, Mask] = {}  # Valid for `_cached_scene`.
        self._cached_scene: Scene | None = None

    def update_scene(self, scene: Scene, job_s: float, robot_pose: Pose) -> Scene:
        """Return `scene` as of `job_s`, given `robot_pose`; the same object if unchanged."""
        for obj in self._objects:
            is_due = obj.is_present(job_s)
            if is_due == (obj in scene.timed_objects):
                continue
            if not is_due:
                scene = scene.without_object(obj)
            elif not self._must_defer(obj, scene, robot_pose):
                scene = scene.with_objects(obj)
        return scene

    def _must_defer(self, obj: WorldObject, scene: Scene, robot_pose: Pose) -> bool:
        if scene is not self._cached_scene:
            self._cached_scene, self._deferral_masks = scene, {}
        if obj not in self._deferral_masks:
            disconnected = self._find_dock_component(scene) & ~self._find_dock_component(
                scene.with_objects(obj)
            )
            near_m = self._radius_m + _ROBOT_MARGIN_M
            near = (
                Scene((obj,), WallField.from_map(None)).compute_clearance_grid(
                    self._window, 2 * near_m
                )
                < near_m
            )
            steps = math.ceil(_ROBOT_MARGIN_M / _CELL_M)
            self._deferral_masks[obj] = near | ndimage.binary_dilation(
                disconnected, iterations=steps
            )
        return self._contains_robot(self._deferral_masks[obj], robot_pose)

    def _find_dock_component(self, scene: Scene) -> Mask:
        # One cell of tolerance, so that every gap that the body passes is also open on the raster.
        required_m = self._radius_m - _CELL_M
        labels, _ = ndimage.label(
            scene.compute_clearance_grid(self._window, self._radius_m) >= required_m
        )
        return np.asarray(labels == labels[self._window.compute_indices(np.array(self._dock[:2]))])

    def _contains_robot(self, cells: Mask, robot_pose: Pose) -> bool:
        row, column = self._window.compute_indices(np.array(robot_pose[:2]))
        return bool(cells[row.clip(0, len(cells) - 1), column.clip(0, cells.shape[1] - 1)])
