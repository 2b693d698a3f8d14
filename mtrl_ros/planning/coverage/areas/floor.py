"""The floor cells of one area, and their cleaning progress."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Area, AreaOutcome, AreaResult, AreaTask
from mtrl_ros.common.records.job import Job
from mtrl_ros.common.records.reasons import FLOOR_LEFT, NO_REASON, Cause, Reason
from mtrl_ros.common.zone import rasterise_shape
from mtrl_ros.mapping.cells import COARSE, downsample_any
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.lattice import STEP_M
from mtrl_ros.planning.coverage.tour.grid import CELL_M2
from mtrl_ros.planning.coverage.tour.lanes import estimate_main_direction
from mtrl_ros.planning.coverage.tracker import CoverageStatistics, CoverageTracker

# Fraction of an area's interior that may be left uncleaned: the limit for DONE, and the target.
_MAX_LEFT_FRACTION, _TARGET_LEFT_FRACTION = 0.02, 0.008
# Fraction assumed uncleaned around obstacle hypotheses, which tend to be slightly too wide.
_HIDDEN_FRACTION = 0.008
_SMALL_AREA_M2, _MAX_THOROUGHNESS_SCALE = 15.0, 3.0
_NEAR_M = 1.0  # More than the robot drives between two progress reports.
_MAX_UNASSIGNED_LEFT_M2 = 0.25  # Patches allowed on the floor outside all areas.
_MISSED_FRACTION = 0.1  # A doorway can be this fraction of a small room's floor.
# If a smaller fraction of an area's open floor is reachable, the area is closed: the rest is too
# large to be merely behind furniture.
_ENTERED_FRACTION = 0.25
# Length over width from which an area is entered at one end and left at the other.
_MIN_CORRIDOR_ASPECT = 2.5

ENTRANCE_CLOSED = Reason(Cause.BLOCKED, "the way in is shut")
_PARTLY_BLOCKED = Reason(Cause.BLOCKED, "a part of it is shut off")
_NO_ENTRANCE = Reason(Cause.UNREACHABLE, "the map shows no way in that the robot may take")


@dataclass(eq=False)
class AreaFloor:
    """An area's floor and progress. `cells` masks `window`, which has whole lattice cells."""

    area: Area
    task: AreaTask | None  # None in a job that does not go area by area
    window: GridWindow
    cells: Mask
    passes_done: int = 0
    result: AreaResult | None = None  # The last result of `update_result`.

    @property
    def is_done(self) -> bool:
        return self.result is not None and self.result.outcome is AreaOutcome.DONE

    @property
    def passes(self) -> int:
        return max(self.area.rules.passes, 1)

    @cached_property
    def coarse_cells(self) -> Mask:
        return downsample_any(self.cells, COARSE)

    def is_near(self, point: Floats) -> bool:
        """Return whether `point` is within about `_NEAR_M` of the area's window."""
        return min(self.window.crop_to_points(point[None], _NEAR_M).shape) > 0

    def contains_point(self, point: Floats) -> bool:
        """Return whether `point` lies on one of the area's cells."""
        return bool(
            self.cells[self.window.get_slices(self.window.crop_to_points(point[None], 0.0))].any()
        )

    def to_lattice_mask(self, costmap: Costmap) -> Mask:
        """Return the area's cells as a mask on the whole lattice of `costmap`."""
        cells = np.zeros(costmap.lattice.window.shape, bool)
        cells[costmap.lattice.window.get_slices(self.window.coarsen(COARSE))] = self.coarse_cells
        return cells

    def compute_direction(self, costmap: Costmap) -> float:
        """Return the wall direction in `costmap` along the area's longer side, in radians."""
        direction = estimate_main_direction(
            costmap.field.clearance_m[costmap.window.get_slices(self.window)]
        )
        points = self.window.coarsen(COARSE).compute_centres(*np.nonzero(self.coarse_cells))
        along_m, across_m = np.ptp(Pose(0.0, 0.0, -direction).transform_points(points), axis=0)
        return direction + (np.pi / 2 if across_m > along_m else 0.0)

    def estimate_endpoints(self, tracker: CoverageTracker) -> Floats:
        """Return likely start and end points (2, 2) of its path, reachable in `tracker`."""
        points = tracker.get_reachable_positions(self.window.coarsen(COARSE), self.coarse_cells)
        offsets = points - points.mean(axis=0)
        variances, axes = np.linalg.eigh(offsets.T @ offsets)
        if variances[1] > _MIN_CORRIDOR_ASPECT**2 * variances[0]:
            along = offsets @ axes[:, 1]
            return np.asarray(points[[along.argmin(), along.argmax()]])
        return np.asarray(points[[np.hypot(*offsets.T).argmin()] * 2])

    def compute_statistics(self, tracker: CoverageTracker) -> CoverageStatistics:
        """Return the statistics of `tracker` for this area's cells."""
        return tracker.compute_statistics(self.window, self.cells, self.coarse_cells)

    def is_closed(self, stats: CoverageStatistics) -> bool:
        """Return whether `stats` show that the robot cannot enter, beyond perhaps the doorway."""
        fraction = 0.0 if self.area.name == UNASSIGNED_AREA else _ENTERED_FRACTION
        return stats.reached_cells <= fraction * (stats.reached_cells + stats.unreached_cells)

    def is_locked_out(self, stats: CoverageStatistics) -> bool:
        """Return whether `stats` show that the area is closed, and was before it was finished."""
        was_entered = stats.passed_cells > _ENTERED_FRACTION * stats.unreached_cells
        has_passes_left = self.task is not None and self.passes_done < self.passes
        return self.is_closed(stats) and (has_passes_left or not was_entered)

    def compute_thoroughness_scale(self, tracker: CoverageTracker) -> float:
        """Return the factor on the thoroughness, from the area's size in `tracker`.

        Each area is judged separately, so a sliver matters more in a small one.
        """
        stats = self.compute_statistics(tracker)
        floor_m2 = max(stats.cleaned_m2 + stats.left_m2, CELL_M2)
        return (
            1.0
            if self.area.name == UNASSIGNED_AREA
            else min(max(_SMALL_AREA_M2 / floor_m2, 1.0), _MAX_THOROUGHNESS_SCALE)
        )

    def needs_touch_up(self, tracker: CoverageTracker, head: Floats) -> bool:
        """Return whether slivers alone will exceed the target once the path `head` is driven."""
        stats = self.compute_statistics(tracker)
        is_open = not (
            self.area.name == UNASSIGNED_AREA or stats.blocked_m2 or self.is_closed(stats)
        )
        left_m2 = (
            np.count_nonzero(tracker.find_uncleaned_interior(self.window, head) & self.cells)
            * CELL_M2
        )
        return is_open and float(left_m2) > _TARGET_LEFT_FRACTION * stats.cleaned_m2

    def update_result(self, tracker: CoverageTracker) -> AreaResult:
        """Update `result` from `tracker` and return it. It has no cause if it only needs time."""
        stats, reason = self.compute_statistics(tracker), NO_REASON
        left_m2 = stats.left_m2
        is_unassigned, is_closed = self.area.name == UNASSIGNED_AREA, self.is_closed(stats)
        if self.is_locked_out(stats) and not is_unassigned:
            left_m2 = max(left_m2, (stats.unreached_cells - stats.passed_cells) * STEP_M**2)
            if stats.has_map_route:
                reason = ENTRANCE_CLOSED
            else:
                reason = _NO_ENTRANCE if _is_on_mapped_floor(tracker) else FLOOR_LEFT
        elif stats.blocked_m2 and (self.passes_done or self.task is None or is_unassigned):
            reason = _PARTLY_BLOCKED
        coverage = stats.cleaned_m2 / (stats.cleaned_m2 + left_m2) if stats.cleaned_m2 else 0.0
        was_attempted = self.task is not None and (self.passes_done >= self.passes or is_closed)
        allowed = _MAX_LEFT_FRACTION - _HIDDEN_FRACTION * stats.has_hypotheses
        is_clean = stats.inner_left_m2 < allowed * stats.cleaned_m2
        if is_unassigned:  # The floor outside all areas may consist of slivers only.
            is_clean = stats.patches_m2 <= _MAX_UNASSIGNED_LEFT_M2 and (
                stats.cleaned_m2 > 0 or _is_on_mapped_floor(tracker)
            )
        if was_attempted and not (reason or is_clean):
            reason = FLOOR_LEFT
        outcome = AreaOutcome.PARTIAL if coverage > _MISSED_FRACTION else AreaOutcome.MISSED
        is_done = is_clean and not reason and (was_attempted or self.task is None)
        passes = self.passes_done if self.task else int(is_done)
        self.result = AreaResult(
            self.area.name,
            AreaOutcome.DONE if is_done else outcome,
            reason.cause,
            reason.text,
            coverage,
            stats.cleaned_m2,
            left_m2,
            passes,
        )
        return self.result


def _is_on_mapped_floor(tracker: CoverageTracker) -> bool:
    """Return whether the robot reaches any open floor of the static map.

    If not, `tracker` has no evidence that an area is unreachable or has no floor.
    """
    return bool(tracker.map_reachable.any())


def build_area_floors(costmap: Costmap, job: Job, requested: Mask) -> list[AreaFloor]:
    """Return the floor of each open task of `job` or, without tasks, of each area that it cleans.

    `requested` masks the cells of `costmap` that the job asks for.
    """
    pairs: list[tuple[AreaTask | None, Area]] = [*job.get_unfinished_tasks()]
    if not job.tasks:
        cleaned = (area for area in job.areas if area.rules.is_cleaned)
        pairs = [(None, area) for area in cleaned if job.compute_zone_fraction(area)]
    lattice, floors = costmap.lattice.window, []
    bounds = lattice.compute_centres(
        np.array([0, lattice.rows - 1]), np.array([0, lattice.columns - 1])
    )
    for task, area in pairs:
        # Clipping gives an area outside the grid a window at its border, with no cells set.
        window = lattice.crop_to_points(area.polygon.clip(*bounds), STEP_M).subdivide(COARSE)
        shape = area.shape
        if area.name == UNASSIGNED_AREA:
            shape = shape - shapely.union_all(
                [other.shape for other in job.areas if other.name != UNASSIGNED_AREA]
            )
        cells = rasterise_shape(shape, window) & requested[costmap.window.get_slices(window)]
        floors.append(AreaFloor(area, task, window, cells, task.passes_done if task else 0))
    return floors
