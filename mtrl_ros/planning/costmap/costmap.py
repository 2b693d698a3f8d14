"""The planner's copy of the occupancy grid, maintained from the belief's updates."""

import math
from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.robot import Robot
from mtrl_ros.mapping.cells import COARSE, upsample_mask
from mtrl_ros.mapping.update import CELL_M, FADED_COST, TILE, RoomUpdate, TileSelection
from mtrl_ros.planning.costmap.collision_checker import CollisionChecker
from mtrl_ros.planning.costmap.distance_field import DistanceField
from mtrl_ros.planning.costmap.lattice import Lattice
from mtrl_ros.planning.speed_limits import SpeedLimits

_EDGE_GAP_TOLERANCE_M = 0.023  # A path may give up this much of the edge gap in a narrow passage.


class ClearanceOverride(NamedTuple):
    """Floor that is treated as free although an obstacle hypothesis covers it.

    The arrays are on `window`.
    """

    window: GridWindow
    clearance_m: Floats  # Clearance without the hypothesis; 0 outside the floor to try.
    cost: Floats  # The cost when the override began.


class Costmap:
    """The distance field, the lattice and the collision checker of one stage.

    It adds the planner's virtual obstacles and clearance overrides to the belief's grid.
    """

    def __init__(self, robot: Robot, update: RoomUpdate) -> None:
        """Build the costmap for `robot` from `update`, which must be complete."""
        self.robot, self.window, self.tiles = robot, update.window, update.tiles
        coarse = self.window.coarsen(COARSE)
        active_tiles = np.zeros(self.window.coarsen(TILE).shape, bool)
        active_tiles.flat[update.tiles] = True
        self.lattice = Lattice(coarse, upsample_mask(active_tiles, TILE // COARSE))
        self.seen, self.mapped = np.zeros((2, *self.window.shape), bool)
        self.map_revision = 0  # Incremented when `mapped` changes.
        self.cost = np.full(self.window.shape, np.inf, np.float32)
        self.traction = np.ones(coarse.shape, np.float32)
        self.speed_limits = SpeedLimits(robot, self.window, (), None)
        self.slowdown = np.ones(coarse.shape, np.float32)  # Cruise speed over the speed limit.
        edge_footprint = robot.body.pad(robot.edge_gap_m)
        min_footprint = edge_footprint.pad(-_EDGE_GAP_TOLERANCE_M)
        self.collision_checker = CollisionChecker(min_footprint)
        speed = robot.cruise_m_s
        turn_s_rad = robot.half_track_m / robot.max_speed_m_s
        about_turn_s = math.pi / robot.max_turn_rad_s + speed / robot.max_accel_m_s2
        self.field = DistanceField(
            np.zeros(self.window.shape, np.float32),
            np.full(coarse.shape, 1 / speed, np.float32),
            *self.window.corner,
            edge_footprint.circumscribed_radius_m,
            min_footprint.circumscribed_radius_m,
            1 / speed,
            turn_s_rad,
            max(about_turn_s - math.pi * turn_s_rad, 0.0) / math.pi**2,
        )
        self._stale = np.zeros(coarse.shape, bool)
        self._virtual_obstacles: list[Floats] = []
        self._overrides: list[ClearanceOverride] = []
        self._override_windows: list[GridWindow] = []  # Includes the overrides that have ended.
        # A window around each stop within an override.
        self._failure_windows: list[GridWindow] = []
        self._sensed_clearance_m = np.zeros_like(self.field.clearance_m)
        self.apply_update(update)

    def has_same_tiles(self, update: RoomUpdate) -> bool:
        """Return whether the complete `update` has this costmap's window and tiles."""
        return update.window == self.window and np.array_equal(update.tiles, self.tiles)

    def apply_update(self, update: RoomUpdate) -> None:
        """Copy the tiles of `update`, and end the overrides that it refutes."""
        if not len(update.tiles):
            return
        selection = TileSelection(self.window, update.tiles)
        self.map_revision += not np.array_equal(selection.read(self.mapped), update.mapped)
        selection.write(self.field.clearance_m, update.clearance_m)
        selection.write(self._sensed_clearance_m, update.clearance_m)
        selection.write(self.seen, update.seen)
        selection.write(self.mapped, update.mapped)
        selection.write(self.cost, update.cost)
        selection.write(self.traction, update.grip[:, ::COARSE, ::COARSE])
        selection.write(self._stale, True)
        self._apply_overlays(
            ended=[override for override in self._overrides if self._is_refuted(override)]
        )

    def set_speed_limits(self, limits: SpeedLimits) -> None:
        """Use `limits` for travel times, from the next `update_lattice` on."""
        slowdown = (self.robot.cruise_m_s / limits.sample_window(self.lattice.window)).astype(
            np.float32
        )
        self._stale |= slowdown != self.slowdown
        self.speed_limits, self.slowdown = limits, slowdown

    def add_virtual_obstacle(self, point: Floats) -> None:
        """Block `point`, where the robot is stopped by something that the belief does not show."""
        self._virtual_obstacles.append(point)
        self._mark_stale(self.window.crop_to_points(point[None], 2 * self.field.edge_clearance_m))
        self._apply_overlays(ended=[])

    def get_field_without_virtual_obstacles(self) -> DistanceField:
        """Return a copy of `field` whose clearance ignores the virtual obstacles."""
        return self.field._replace(
            clearance_m=np.maximum(self.field.clearance_m, self._sensed_clearance_m)
        )

    def add_override(self, window: GridWindow, clearance_m: Floats) -> None:
        """Raise the clearance in `window` to at least `clearance_m`, until that is refuted."""
        self._overrides.append(
            ClearanceOverride(window, clearance_m, self.cost[self.window.get_slices(window)].copy())
        )
        self._override_windows.append(window)
        self._mark_stale(window)
        self._apply_overlays(ended=[])

    def end_overrides(self, point: Floats) -> None:
        """End the overrides around `point`, where the robot was stopped, and record the failure."""
        stop = GridWindow.from_points(point[None], CELL_M, self.field.edge_clearance_m)
        self._failure_windows += [stop] * any(
            min(window.intersection(stop).shape) for window in self._override_windows
        )
        self._apply_overlays(
            [
                override
                for override in self._overrides
                if min(override.window.intersection(stop).shape)
            ]
        )

    def count_failed_overrides(self, window: GridWindow) -> int:
        """Return the number of stops within overrides that intersect `window`."""
        return sum(min(window.intersection(failure).shape) > 0 for failure in self._failure_windows)

    def update_lattice(self) -> Ints:
        """Update the lattice in the stale cells. Return the states whose move costs changed."""
        stale = np.flatnonzero(self._stale)
        if not len(stale):
            return stale
        self._stale.flat[stale] = False
        pace = self.slowdown.flat[stale] / (self.robot.cruise_m_s * self.traction.flat[stale])
        self.field.pace_s_m.flat[stale] = pace
        states = self.lattice.states.flat[stale].astype(np.int64)
        return self.lattice.update_states(self.field, states[states >= 0])

    def _is_refuted(self, override: ClearanceOverride) -> bool:
        """Return whether a new obstacle has been sensed on the floor that `override` frees."""
        cost = self.cost[self.window.get_slices(override.window)]
        return bool(
            ((cost > np.maximum(override.cost, FADED_COST)) & (override.clearance_m > 0)).any()
        )

    def _apply_overlays(self, ended: list[ClearanceOverride]) -> None:
        clearance_m = self.field.clearance_m
        for override in ended:
            self._overrides = [other for other in self._overrides if other is not override]
            slices = self.window.get_slices(override.window)
            clearance_m[slices] = self._sensed_clearance_m[slices]
            self._mark_stale(override.window)
        for point in self._virtual_obstacles:
            window = self.window.crop_to_points(point[None], 2 * self.field.edge_clearance_m)
            part = clearance_m[self.window.get_slices(window)]
            np.minimum(
                part, np.linalg.norm(window.compute_all_centres() - point, axis=-1), out=part
            )
            cost = self.cost[self.window.get_slices(self.window.crop_to_points(point[None], 0.0))]
            np.maximum(cost, FADED_COST, out=cost)
        for override in self._overrides:
            part = clearance_m[self.window.get_slices(override.window)]
            np.maximum(part, override.clearance_m, out=part)

    def _mark_stale(self, window: GridWindow) -> None:
        coarse = self.lattice.window
        self._stale[coarse.get_slices(coarse.intersection(window.resample(coarse.cell_m)))] = True
