"""The coverage planner of a clean: the path to drive next, and the outcome."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.live_limits import LiveLimits
from mtrl_ros.common.raster import Raster
from mtrl_ros.common.records.area import AreaResult, LanePattern
from mtrl_ros.common.records.job import Job, Progress, create_empty_points
from mtrl_ros.common.records.reasons import (
    FLOOR_LEFT,
    NO_REASON,
    TIME_BUDGET_SPENT,
    Cause,
    Reason,
)
from mtrl_ros.common.zone import PLAN_HORIZON_M, Zone
from mtrl_ros.mapping.observations import merge_rasters
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.mapping.update import RoomUpdate
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import evaluate_path
from mtrl_ros.planning.coverage.areas.area_scheduler import AreaScheduler
from mtrl_ros.planning.coverage.areas.door_inspection import DoorInspectionPlanner
from mtrl_ros.planning.coverage.areas.enclosed_regions import open_enclosed_regions
from mtrl_ros.planning.coverage.areas.floor import build_area_floors
from mtrl_ros.planning.coverage.budget import TimeBudget
from mtrl_ros.planning.coverage.coverage_replanner import CoverageReplanner
from mtrl_ros.planning.coverage.regions import Region, iter_dirty_regions, iter_floor_regions
from mtrl_ros.planning.coverage.tracker import CoverageTracker
from mtrl_ros.planning.polyline import make_stationary_path
from mtrl_ros.planning.recovery.escape import plan_escape
from mtrl_ros.planning.recovery.hypotheses import Barrier, find_movable_barriers
from mtrl_ros.planning.routing.router import Router
from mtrl_ros.planning.settings import PlannerSettings

_BLOCKED = Reason(Cause.BLOCKED, "the way to some of the floor is blocked")
# If a larger fraction of the stored tour is unreachable, it is not optimised today.
_MAX_UNREACHABLE_TOUR = 0.05
# Fraction of the floor that may be left in patches, or under a new obstacle.
_SIGNIFICANT_FRACTION = 0.02
_SIGNIFICANT_RANGE_M2 = 0.1, 1.0  # The bounds on that area.
_NEAR_DOCK_M = 0.5  # Larger than a region in which the robot counts as boxed in.
_SAME_OBJECT_M = 0.6  # Maximum distance from a remembered object's mean position.


class CoveragePlanner:
    """Maintains the coverage path of one stage, and reports what is left when it ends.

    Attributes:
        is_over: The clean has ended. A later `replan_path` may restart it.
        reason: Why floor is left. It is NO_REASON until the clean is over, and also if all is
            clean except slivers and occupied floor.
    """

    def __init__(
        self,
        costmap: Costmap,
        router: Router,
        settings: PlannerSettings,
        job: Job,
        priors: Priors,
        started_s: float,
        limits: LiveLimits | None = None,
    ) -> None:
        """Prepare to clean `job` on `costmap`.

        Args:
            costmap: The stage's costmap.
            router: Routes on `costmap`, with the dock as its goal.
            settings: Gives the thoroughness.
            job: What remains of the job.
            priors: Gives the remembered dirt, tour, doors and low obstacles.
            started_s: The time from which the job's time budget counts.
            limits: The current speed limits; None if those of the costmap's robot never change.
        """
        self._costmap, self._router, self._settings, self._job = costmap, router, settings, job
        self._dirt, self._tour = priors.dirt, priors.tour
        limits = limits or LiveLimits(costmap.robot)
        self._budget = TimeBudget(costmap.robot, limits, job.time_budget_s, started_s)
        self._replanner: CoverageReplanner | None = None
        # Low obstacles at these positions are not retried: they are known from earlier sessions, or
        # were already retried.
        self._known_obstacles = [
            track.usual.mean[:2] for track in priors.objects if not track.is_new
        ]
        for outline in priors.outlines:
            self._known_obstacles += list(
                outline.usual_places(costmap.robot.body.inscribed_radius_m)
            )
        self.zone = Zone.from_job(job)
        self.tracker = CoverageTracker(costmap, self.zone)
        self._floors = build_area_floors(costmap, job, self.tracker.requested_cells)
        self._tool_zone, self._finished_count = self.zone, 0
        self._report_count = 0
        self._scheduler = None
        if job.tasks:
            self._scheduler = AreaScheduler(
                costmap, router, self.tracker, job, self._floors, priors
            )
        # As `Observations.shut`, at the times when areas were deferred.
        self.closed_doors: Raster | None = None
        self.is_over, self.reason = False, NO_REASON

    @property
    def area_name(self) -> str:
        """The name of the area being cleaned or driven to, or "" if there is none."""
        current = self._scheduler.current if self._scheduler and not self.is_over else None
        return current.area.name if current else ""

    def find_tool_intervals(self, path: Floats, ahead_m: float = PLAN_HORIZON_M) -> Floats:
        """Return the intervals of `path` in which the tool is on.

        As `Zone.compute_tool_intervals` over the first `ahead_m`, but the tool is off over
        finished areas with straight lanes.
        """
        finished = [
            floor.area.shape
            for floor in self._floors
            if floor.area.rules.lanes is LanePattern.STRAIGHT
            and floor.area.name != self.area_name
            and floor.passes_done >= floor.passes
        ]
        if len(finished) != self._finished_count:
            self._finished_count = len(finished)
            self._tool_zone = self.zone.subtract_shapes(finished)
        return self._tool_zone.compute_tool_intervals(path, ahead_m)

    def update_area_results(self, position: Floats | None = None) -> tuple[AreaResult, ...]:
        """Return each area's result.

        With `position`, only nearby areas, those that finished a pass, and one more in rotation
        are recomputed, to save CPU time.
        """
        self._report_count += 1
        for index, floor in enumerate(self._floors):
            result = floor.result
            is_cached = result and position is not None and not floor.is_near(position)
            has_new_pass = result and floor.task and result.passes != floor.passes_done
            if not is_cached or has_new_pass or index == self._report_count % len(self._floors):
                floor.update_result(self.tracker)
        return tuple(floor.result for floor in self._floors if floor.result)

    def compute_remaining_m2(self, progress: Progress) -> float:
        """Return the floor that is left according to `progress`, counted once for each pass."""
        if not self._scheduler:
            return progress.left_m2
        return sum(
            result.left_m2 + max(floor.passes - max(floor.passes_done, 1), 0) * floor_m2
            for floor, result in zip(self._floors, progress.areas, strict=True)
            if floor.task and not floor.task.spare
            for floor_m2 in [result.cleaned_m2 + result.left_m2]
        )

    def replan_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        """Return the path that continues the committed `head`, starting from the old `tail`.

        `update` gives the time and the pose. Returns None if no reachable floor is left, or the
        time budget is spent.
        """
        costmap = self._costmap
        if not self._update_reachability(head[-1]):
            return None
        if open_enclosed_regions(costmap, self.tracker, self._floors, head[-1]):
            self._router.update_values()
            self.tracker.update_reachability(head[-1])
        if self._job.time_budget_s:
            return_path = self._router.plan_to_goal(head[-1])
            return_s = (
                0.0
                if return_path is None
                else float(evaluate_path(costmap.field, return_path)[0].sum())
            )
            self._budget.update_remaining(update.time_s, head[-1], return_s)
            if self._budget.spare_s <= 0:
                self.tracker.update_reachable_cells(costmap.window)
                self.is_over, self.reason = True, TIME_BUDGET_SPENT
                return None
        path = self._plan_next_path(update, head, tail)
        self.is_over, self.reason = False, NO_REASON
        if path is None:
            self._replanner = None
            self.tracker.update_reachable_cells(costmap.window)
        return path

    def set_thoroughness(self, thoroughness: float) -> None:
        """Use `thoroughness` for all planning from now on."""
        self._settings = replace(self._settings, thoroughness=thoroughness)
        if self._replanner:
            self._replanner.thoroughness = thoroughness

    def has_new_work(self, position: Floats) -> bool:
        """Return whether an area has become reachable from `position` since the clean ended."""
        if not (self._scheduler and self.is_over) or self.reason == TIME_BUDGET_SPENT:
            return False
        return self._update_reachability(position) and self._scheduler.has_new_work()

    def take_barriers_to_retry(self) -> list[Barrier]:
        """Return the new low obstacles that cover much floor, each only once: they may be pets."""
        barriers = [
            barrier
            for barrier in find_movable_barriers(self._costmap, self._compute_significant_m2())
            if all(
                math.dist(barrier.position, other) > _SAME_OBJECT_M
                for other in self._known_obstacles
            )
        ]
        self._known_obstacles += [barrier.position for barrier in barriers]
        return barriers

    def finish_coverage(self) -> None:
        """End the clean and set `reason`, given that no more floor will become reachable."""
        self.is_over, self.reason = True, self._find_incomplete_reason()

    def optimise_next_tour(self) -> Floats:
        """Return a tour (n, 2) for the next clean, optimised on today's costmap; may be empty."""
        costmap, head = self._costmap, make_stationary_path(self._job.dock)
        has_ended = self.is_over and self.reason.cause in (Cause.NONE, Cause.BLOCKED)
        if not (has_ended and self.zone.is_whole_floor):
            return create_empty_points()
        tracker = CoverageTracker(costmap, self.zone)
        if not tracker.update_reachability(head[-1]):
            return create_empty_points()
        states = costmap.lattice.find_nearest_states(costmap.field, self._tour)
        if ((states >= 0) & ~tracker.reachable[states]).sum() > _MAX_UNREACHABLE_TOUR * len(states):
            return create_empty_points()
        regions = iter_floor_regions(costmap, tracker, self._floors, head[-1], head[-1])
        return self._create_replanner(tracker, regions).optimise_next_tour(head)

    def _update_reachability(self, position: Floats) -> bool:
        """Update the tracker from `position`. Return False if the lattice does not connect it.

        A dock that needs an escape would make all remaining floor appear unreachable on the map.
        """
        is_near_dock = math.dist(position, self._router.goal) < _NEAR_DOCK_M
        if is_near_dock and plan_escape(self._costmap, position) is not None:
            return False
        return self.tracker.update_reachability(position)

    def _find_incomplete_reason(self) -> Reason:
        if self._scheduler:  # Each area has its own result, which accounts for its patches.
            is_blocked = any(result.cause is Cause.BLOCKED for result in self.update_area_results())
            has_patches = False
        else:
            is_blocked = bool(self.tracker.find_blocked_cells().any())
            has_patches = self.tracker.measure_patches_m2() > self._compute_significant_m2()
        if is_blocked:
            return _BLOCKED
        return FLOOR_LEFT if has_patches or not self.tracker.measure_coverage_m2()[0] else NO_REASON

    def _plan_next_path(self, update: RoomUpdate, head: Floats, tail: Floats) -> Floats | None:
        """Return the next path, or None if no floor is reachable and no door is due a visit."""
        if scheduler := self._scheduler:
            scheduler.head = head
            scheduler.inspection.on_pose(np.array(update.pose[:2]), update.time_s)
        if self._replanner is None:
            self._replanner = self._create_replanner(self.tracker, self._iter_regions(head[-1]))
            tail = head[-1:] if scheduler else tail  # The old tail may have led to a door.
        if (path := self._replanner.replan_path(head, tail)) is None and scheduler:
            self._replanner, path = None, self._plan_door_inspection(scheduler.inspection, head[-1])
        if scheduler and scheduler.inspection.has_new_door:
            scheduler.inspection.has_new_door = False
            self.closed_doors = merge_rasters(
                self.closed_doors, self._router.detect_closed_doors(), np.fmax
            )
        return path

    def _plan_door_inspection(
        self, inspection: DoorInspectionPlanner, position: Floats
    ) -> Floats | None:
        while (viewpoint := inspection.find_next_viewpoint(position)) is not None:
            if (path := self._router.plan_path(position, viewpoint)) is not None and len(path) > 1:
                return path
            inspection.skip_viewpoint(viewpoint)
        return None

    def _iter_regions(self, start: Floats) -> Iterator[Region]:
        costmap, tracker, job = self._costmap, self.tracker, self._job
        if self._scheduler:
            regions = self._scheduler.iter_regions()
        else:
            regions = iter_floor_regions(
                costmap, tracker, self._floors, start, np.array(job.dock[:2])
            )
        if self._dirt and (job.dirt_first or (job.time_budget_s and not job.selects_areas)):
            return chain(
                iter_dirty_regions(costmap, tracker, job, self._dirt, start, self._budget), regions
            )
        return regions

    def _create_replanner(
        self, tracker: CoverageTracker, regions: Iterator[Region]
    ) -> CoverageReplanner:
        thoroughness = self._settings.thoroughness
        return CoverageReplanner(
            self._costmap, self._router, tracker, regions, self._tour, thoroughness
        )

    def _compute_significant_m2(self) -> float:
        return float(
            np.clip(
                _SIGNIFICANT_FRACTION * sum(self.tracker.measure_coverage_m2()),
                *_SIGNIFICANT_RANGE_M2,
            )
        )
