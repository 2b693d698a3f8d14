"""Scores a driven trajectory against the ground truth."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import shapely
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.area import Area
from mtrl_ros.common.robot import Robot
from mtrl_ros.common.zone import rasterise_shape
from mtrl_ros.sim.dirt import CELL_M, SweepTracker
from mtrl_ros.sim.history import EventHistory
from mtrl_ros.sim.objects import WorldObject
from mtrl_ros.sim.scene import Scene
from mtrl_ros.sim.world import World

MARGIN_M = 0.05  # Floor is reachable if the tool can sweep it while the body keeps this clearance.
BUMP_GAP_M = 0.005


@dataclass(frozen=True)
class Score:
    """A day's metrics. Those after `end_error_m` are for a clean; None means never reached."""

    time_s: float
    length_m: float
    bumps: int
    bumps_tall: int
    end_error_m: float  # from the errand's goal, or else from the dock
    floor_m2: float = 0.0
    coverage: float = 0.0
    bound_s: float = 0.0  # to sweep the floor at top speed with no overlap, turn or transit
    t90_s: float | None = None
    t95_s: float | None = None
    dirt70_s: float | None = None
    dirt_share: float = 0.0  # The fraction of the reachable dirt that was collected.


@dataclass(frozen=True)
class AreaScore:
    """One area's metrics. Its floor counts whether or not its door was open."""

    floor_m2: float
    coverage: float
    bumps: int
    dirt_left_g: float
    # Since when most of it stayed reachable; None if it was closed at the end.
    open_from_s: float | None


@dataclass(frozen=True, eq=False)
class TrueDay:
    """A day's trajectory in the true room, from which its metrics are computed."""

    world: World
    day: int
    trajectory: Floats  # rows of t, x, y and yaw
    robot: Robot = field(default_factory=Robot)
    history: EventHistory = field(default_factory=EventHistory)
    areas: Sequence[Area] = ()  # The robot's areas.
    requested_areas: Collection[str] | None = None  # None for the whole floor.

    @property
    def points(self) -> Floats:
        return self.trajectory[:, 1:3]

    @cached_property
    def window(self) -> GridWindow:
        return self.world.build_window(CELL_M)

    @cached_property
    def scene(self) -> Scene:
        """The day's scene, including the timed objects that were present throughout."""
        permanent = frozenset.intersection(*(scene.timed_objects for _, scene in self._intervals))
        return self.world.build_scene(self.day).with_objects(*permanent)

    @cached_property
    def sweeper(self) -> SweepTracker:
        """A sweep tracker that has swept the whole trajectory."""
        piles, times_s = self.world.get_day(self.day).dirt, self.trajectory[:, 0]
        sweeper = SweepTracker(self.window, self.robot.tool.width_m, piles, self.history.dust)
        sweeper.sweep_path(np.ascontiguousarray(self.points), self.history.is_tool_on(times_s[:-1]))
        return sweeper

    @cached_property
    def floor(self) -> Mask:
        """The mask of the requested floor that was reachable at some time."""
        floor: Mask = np.logical_or.reduce(list(self._reachable_floors.values()))
        if self.requested_areas is not None:
            floor &= self._rasterise_areas(
                [area for area in self.areas if area.name in self.requested_areas]
            )
        return floor

    def find_bumps(self, *, tall_only: bool = False) -> Floats:
        """Return the robot's position (n, 2) at the start of each contact.

        With `tall_only`, low objects are ignored.
        """
        gaps_m = [
            scene.compute_clearance_m(self.points[rows], tall_only=tall_only)
            for rows, scene in self._intervals
        ]
        touching = np.concatenate(gaps_m) < self.robot.body.circumscribed_radius_m + BUMP_GAP_M
        return self.points[touching & ~np.r_[False, touching[:-1]]]

    def compute_dirt_left_g(self) -> float:
        """Return the dirt left on all floor, even if unrequested or behind closed doors."""
        return float(
            self.sweeper.compute_grams(self._whole_floor & (self.sweeper.first_sweep == 0)).sum()
        )

    def compute_dust_left(self) -> Raster | None:
        """Return the dust that carries over to the next day; None if dust does not accumulate."""
        return None if self.history.dust is None else self.sweeper.compute_remaining()

    def compute_area_scores(self) -> dict[str, AreaScore]:
        """Return the metrics of each of `areas`, by name."""
        if not self.areas:
            return {}
        scores, bumps, missed = {}, self.find_bumps(), self.sweeper.first_sweep == 0
        for area in self.areas:
            floor = self._whole_floor & self._rasterise_areas([area])
            scores[area.name] = AreaScore(
                floor_m2=float(floor.sum()) * CELL_M**2,
                coverage=float((floor & ~missed).sum() / max(1, floor.sum())),
                bumps=int(shapely.contains_xy(area.shape, bumps).sum()),
                dirt_left_g=float(self.sweeper.compute_grams(floor & missed).sum()),
                open_from_s=self._find_open_from_s(floor),
            )
        return scores

    def compute_score(self) -> Score:
        """Return the day's metrics. An errand has no coverage metrics."""
        world, robot, points = self.world, self.robot, self.points
        times_s = self.trajectory[:, 0] - self.trajectory[0, 0]
        errand = world.get_day(self.day).errand
        goal = world.dock[:2] if errand is None else world.places[errand]
        base_score = Score(
            time_s=float(times_s[-1]),
            length_m=float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum()),
            bumps=len(self.find_bumps()),
            bumps_tall=len(self.find_bumps(tall_only=True)),
            end_error_m=float(np.linalg.norm(points[-1] - goal)),
        )
        if errand is not None or not self.floor.any():
            return base_score
        first_sweep = self.sweeper.first_sweep[self.floor]
        grams = self.sweeper.compute_grams(self.floor)
        cell_s = CELL_M**2 / (robot.tool.width_m * robot.max_speed_m_s)

        def find_time_to(fraction: float, weights: Floats | None = None) -> float | None:
            per_step = np.bincount(first_sweep, weights, minlength=len(times_s))
            reached = np.flatnonzero(np.cumsum(per_step[1:]) >= fraction * per_step.sum())
            return float(times_s[reached[0] + 1]) if len(reached) and per_step.any() else None

        return replace(
            base_score,
            floor_m2=len(first_sweep) * CELL_M**2,
            coverage=float((first_sweep > 0).mean()),
            bound_s=self.scene.sum_inverse_traction(self.window, self.floor) * cell_s,
            t90_s=find_time_to(0.90),
            t95_s=find_time_to(0.95),
            dirt70_s=find_time_to(0.70, grams),
            dirt_share=float(grams[first_sweep > 0].sum() / grams.sum()) if grams.any() else 0.0,
        )

    @cached_property
    def _intervals(self) -> list[tuple[slice, Scene]]:
        scene = self.world.build_scene(self.day)
        intervals = self.history.split_intervals(self.trajectory[:, 0])
        return [(rows, scene.with_objects(*timed)) for rows, timed in intervals]

    @cached_property
    def _reachable_floors(self) -> dict[frozenset[WorldObject], Mask]:
        """The reachable floor for each set of timed objects that occurred."""
        scenes = {scene.timed_objects: scene for _, scene in self._intervals}
        return {
            timed: self._find_cleanable_cells(self._find_reachable_cells(timed_scene))
            for timed, timed_scene in scenes.items()
        }

    def _find_open_from_s(self, floor: Mask) -> float | None:
        times_s, since_s = self.trajectory[:, 0], None
        for rows, scene in reversed(self._intervals):
            if 2 * self._reachable_floors[scene.timed_objects][floor].sum() <= floor.sum():
                break
            since_s = float(times_s[rows.start] - times_s[0])
        return since_s

    @cached_property
    def _whole_floor(self) -> Mask:
        """The floor if the robot could pass through timed objects, but not clean under them."""
        if frozenset() in self._reachable_floors:
            return self._reachable_floors[frozenset()]
        centres = self._find_reachable_cells(self.world.build_scene(self.day))
        return self._find_cleanable_cells(centres & self._find_free_cells(self.scene))

    def _find_free_cells(self, scene: Scene) -> Mask:
        required_m = self.robot.body.circumscribed_radius_m + MARGIN_M
        return scene.compute_clearance_grid(self.window, required_m + CELL_M) >= required_m

    def _find_reachable_cells(self, scene: Scene) -> Mask:
        """Return the cells that the robot's centre can reach from the trajectory's first point."""
        labels, count = ndimage.label(self._find_free_cells(scene))
        if not count:
            return np.zeros(self.window.shape, bool)
        (xs, ys), (x, y) = self.window.compute_axes(), self.points[0]
        distances_sq = np.add.outer((ys - y) ** 2, (xs - x) ** 2, dtype=np.float32)
        distances_sq[labels == 0] = np.inf
        return np.asarray(labels == labels.flat[distances_sq.argmin()])

    def _find_cleanable_cells(self, centres: Mask) -> Mask:
        excluded = self._rasterise_areas([area for area in self.areas if not area.rules.is_cleaned])
        return _dilate_by_disc(centres, self.robot.tool.reach_m / CELL_M) & ~excluded

    def _rasterise_areas(self, areas: Sequence[Area]) -> Mask:
        cells = np.zeros(self.window.shape, bool)
        for area in areas:
            area_window = self.window.crop_to_points(area.polygon, CELL_M)
            cells[self.window.get_slices(area_window)] |= rasterise_shape(area.shape, area_window)
        return cells


def score_trajectory(world: World, day: int, trajectory: Floats, robot: Robot = Robot()) -> Score:
    """Score `trajectory`, rows of t, x, y and yaw, of `robot` on `day` of `world`.

    The tool is taken to be always on, and every timed door to be open.
    """
    return TrueDay(world, day, trajectory, robot).compute_score()


def _dilate_by_disc(centres: Mask, radius_cells: float) -> Mask:
    """Dilate `centres` by a disc row by row, which is much faster than a distance transform."""
    covered, row_dilated, width = centres.copy(), centres.copy(), 0
    for dy in range(int(radius_cells), -1, -1):
        while (width + 1) ** 2 + dy**2 <= radius_cells**2:
            width += 1
            row_dilated[:, width:] |= centres[:, :-width]
            row_dilated[:, :-width] |= centres[:, width:]
        covered[dy:] |= row_dilated[: len(row_dilated) - dy]
        covered[: len(row_dilated) - dy] |= row_dilated[dy:]
    return covered
