"""Plans a whole clean offline with the robot's coverage planner, assuming perfect tracking."""

import math
from collections.abc import Iterator

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.records.area import UNASSIGNED_AREA
from mtrl_ros.common.records.job import Job
from mtrl_ros.jobs.areas.metrics import describe_unfinished_areas
from mtrl_ros.mapping.priors import Priors
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.coverage_planner import CoveragePlanner
from mtrl_ros.planning.coverage.tour.builder import CandidatePath
from mtrl_ros.planning.coverage.tour.grid import rasterise_path
from mtrl_ros.planning.polyline import make_stationary_path, subdivide_path
from mtrl_ros.planning.routing.router import Router
from mtrl_ros.planning.routing.transit import plan_transit
from mtrl_ros.planning.settings import PlannerSettings
from mtrl_ros.planning.speed_limits import SpeedLimits

# Ruin and recreate shortens the path by a few per cent on a small floor, and negligibly on a large
# one. Its budget is therefore the planning time saved relative to a floor of this area.
_BUDGET_AREA_M2 = 120.0
_ITERATIONS_PER_SPARE_M2, _MAX_ITERATIONS_PER_M2 = 0.7, 5.0
_TRAIL_STEP_M = 0.05


class OfflineCoveragePlanner(CoveragePlanner):
    """Coverage planner that plans each region once, since no sensor updates the costmap."""

    def __init__(self, costmap: Costmap, settings: PlannerSettings, job: Job, tour: Floats) -> None:
        """Prepare to plan `job` on `costmap`. `tour` is the room's stored tour, or empty.

        Raises MtrlError if the start has too little clearance.
        """
        robot, start, priors = costmap.robot, np.array(job.dock[:2]), Priors(tour=tour)
        costmap.set_speed_limits(SpeedLimits(robot, costmap.window, job.areas, None))
        router = Router(costmap, start, priors, settings.lookahead_levels)
        router.update_values()
        if router.plan_to_goal(start) is None:
            raise MtrlError(
                f"the start ({start[0]:.2f}, {start[1]:.2f}) is too tight for a radius of "
                f"{robot.body.circumscribed_radius_m:g} m and a gap of {robot.edge_gap_m:g} m: "
                f"it is {costmap.field.sample_point(start):.2f} m from an obstacle"
            )
        super().__init__(costmap, router, settings, job, priors, 0.0)
        self.tracker.requested_cells &= costmap.mapped  # a tool may be wider than the body
        self.tracker.update_reachability(start)

    def plan_legs(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield each region's path and then the return path, each with its tool-on intervals."""
        head = make_stationary_path(self._job.dock)
        replanner = self._create_replanner(self.tracker, self._iter_regions(head[-1]))
        floor_m2 = max(self.tracker.measure_coverage_m2()[1], 1.0)
        iterations = _ITERATIONS_PER_SPARE_M2 * max(_BUDGET_AREA_M2 - floor_m2, 0.0)
        iterations_per_m2 = min(iterations / floor_m2, _MAX_ITERATIONS_PER_M2)
        while (candidate := replanner.plan_next_region(head, iterations_per_m2)) is not None:
            if len(path := _trim_return_path(candidate)) > 1:
                yield path, self.find_tool_intervals(path, math.inf)
                self._record_coverage(path)
                head = path[-2:]
            if self._scheduler:
                self._scheduler.head = head
        return_path = plan_transit(self._costmap, self._router, head, head[-1:])
        if return_path is None:
            raise MtrlError(f"no way back was found from ({head[-1, 0]:.2f}, {head[-1, 1]:.2f})")
        yield return_path, self.find_tool_intervals(return_path, math.inf)
        self._record_coverage(return_path)

    def summarise_coverage(self) -> tuple[float, float, str]:
        """Return the covered area in m², the uncovered area in m², and the reason for it."""
        self.finish_coverage()
        if not self._job.tasks:
            return *self.tracker.measure_coverage_m2(), self.reason.text
        results = self.update_area_results()
        incomplete = [
            result
            for result in results
            if self._job.is_incomplete(result) and result.name != UNASSIGNED_AREA
        ]
        return (
            sum(result.cleaned_m2 for result in results),
            sum(
                result.left_m2 for result in results if self._job.selects_areas or result.cleaned_m2
            ),
            "; ".join(describe_unfinished_areas(tuple(incomplete))),
        )

    def _record_coverage(self, path: Floats) -> None:
        """Record `path` in short steps, as a step that ends outside the zone is not counted."""
        self.tracker.record_trail(subdivide_path(path, np.full(len(path) - 1, _TRAIL_STEP_M)))


def _trim_return_path(candidate: CandidatePath) -> Floats:
    """Return the path without its trailing steps that clean nothing; another region may follow."""
    path = candidate.path[1:]
    while len(path) > 1 and not rasterise_path(candidate.grid, path[-2:], -1):
        path = path[:-1]
    return path
