"""Replans the coverage path while the robot drives and the costmap changes."""

from collections.abc import Iterator

import numpy as np

from mtrl_ros.common.arrays import Floats
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.regions import Region
from mtrl_ros.planning.coverage.tour.builder import CandidatePath, TourBuilder
from mtrl_ros.planning.coverage.tour.grid import CELL_M2
from mtrl_ros.planning.coverage.tour.search import TourSearch
from mtrl_ros.planning.coverage.tracker import CoverageTracker
from mtrl_ros.planning.polyline import compute_arc_lengths, join_paths
from mtrl_ros.planning.routing.router import Router

_MIN_CLEANED_M2 = 0.004  # A few cells. A path that cleans less ends its region.
# Newly missed floor that triggers a repair; less would react to sensor noise.
_REPAIR_THRESHOLD_M2 = 0.03
_MAX_INTRUSION_M = 0.07  # Local optimisation can avoid an obstacle that intrudes less than this.
_HORIZON_M = 2.0  # Path length optimised in each cycle; the grid further on may still change.
_MIN_HORIZON_POINTS = 4  # The horizon has at least this many points, however long their segments.
_MAX_RESTARTS = 20  # Per region, so that a cell that is always just missed cannot stall the clean.
# A smaller region is planned from scratch, as it uses little of the stored tour.
_MIN_REUSE_M2 = 2.0
# The stored tour may cost this much more than a new one, since it improves more.
_REUSE_COST_RATIO = 1.03
_QUICK_THOROUGHNESS = 3.0  # Tuned: a higher value collects more dirt on the first pass, but later.
_TOUCH_UP_THOROUGHNESS = 70.0  # High enough to return for a few cells.
_ENDPOINT_TOLERANCE_M = 0.005  # A path's clearance may be this much below that of its own endpoint.

# Iterations of ruin and recreate. They are tuned: each costs CPU time and may shorten the path.
_REPLAN_ITERATIONS, _INITIAL_ITERATIONS, _REPAIR_ITERATIONS = 1, 10, 3
_OFFLINE_ITERATIONS_PER_M2, _MAX_OFFLINE_ITERATIONS = 14, 350


class CoverageReplanner:
    """Plans a path over each region in turn, and repairs and improves it in every cycle."""

    def __init__(
        self,
        costmap: Costmap,
        router: Router,
        tracker: CoverageTracker,
        regions: Iterator[Region],
        tour: Floats,
        thoroughness: float,
    ) -> None:
        """Start on the first of `regions`. `tour` is the stored path (n, 2), which may be empty."""
        self._costmap, self._router, self._tracker = costmap, router, tracker
        self._regions, self._tour, self.thoroughness = regions, tour, thoroughness
        tracker.update_reachable_cells(costmap.window)
        self._region = next(regions, None)
        self._accepted_missed_m2, self._start_count = 0.0, 0
        self._random = np.random.default_rng(len(tour))

    def replan_path(self, head: Floats, tail: Floats) -> Floats | None:
        """Return the path from the end of `head`, or None when all regions are finished.

        `head` is the part of the plan that the robot is committed to, and `tail` is the rest.
        """
        while self._region is not None:
            region = self._region
            candidate = (
                self._update_path(self._create_search(region, head), tail)
                if len(tail) > 1
                else None
            )
            if candidate is None or candidate.cleaned_m2 < _MIN_CLEANED_M2:
                candidate = self._plan_initial_path(region, head, _INITIAL_ITERATIONS)
                self._accepted_missed_m2 = candidate.missed_m2
                self._start_count += 1
            if candidate.cleaned_m2 >= _MIN_CLEANED_M2 and self._start_count <= _MAX_RESTARTS:
                return join_paths(candidate.path[1:])
            self._region, self._start_count, tail = next(self._regions, None), 0, head[-1:]
        return None

    def optimise_next_tour(self, head: Floats) -> Floats:
        """Plan all regions offline from the end of `head`, and return the next clean's tour."""
        floor_m2 = self._tracker.measure_coverage_m2()[1]
        iterations_per_m2 = min(
            _OFFLINE_ITERATIONS_PER_M2, _MAX_OFFLINE_ITERATIONS / max(floor_m2, 1.0)
        )
        paths = [head[-1:]]
        while (candidate := self.plan_next_region(head, iterations_per_m2)) is not None:
            paths.append(candidate.path[1:])
            self._tracker.record_trail(paths[-1])
            head = candidate.path[-2:]
        return join_paths(*paths)

    def plan_next_region(self, head: Floats, iterations_per_m2: float) -> CandidatePath | None:
        """Plan the next region offline from the end of `head`. Return None after the last one.

        `iterations_per_m2` scales the effort of ruin and recreate.
        """
        if self._start_count:
            self._region = next(self._regions, None)
        if self._region is None or self._region.is_revisit:
            return None
        self._start_count = 1
        iterations = round(iterations_per_m2 * self._compute_target_m2(self._region))
        return self._plan_initial_path(self._region, head, iterations)

    def _create_search(self, region: Region, head: Floats) -> TourSearch:
        target = self._tracker.update_reachable_cells(region.window) & region.cells
        drivable = self._tracker.find_drivable_cells(
            region.window, self._costmap.field.min_clearance_m
        )
        thoroughness = _QUICK_THOROUGHNESS if region.is_quick else self.thoroughness
        thoroughness *= region.thoroughness_scale
        if region.is_touch_up:
            target &= self._tracker.find_uncleaned_interior(region.window)
            thoroughness = max(thoroughness, _TOUCH_UP_THOROUGHNESS)
        builder = TourBuilder(
            self._costmap,
            self._tracker.build_tour_field(),
            self._router,
            region,
            head,
            target,
            drivable,
            thoroughness,
        )
        return TourSearch(builder, self._random, allow_ruin=not region.straight)

    def _compute_target_m2(self, region: Region) -> float:
        return float(
            np.count_nonzero(self._tracker.update_reachable_cells(region.window) & region.cells)
            * CELL_M2
        )

    def _plan_initial_path(self, region: Region, head: Floats, iterations: int) -> CandidatePath:
        """Return a region's first path: the stored tour adapted to today, or else a new one."""
        search, tour = self._create_search(region, head), join_paths(head[-1:], self._tour)
        reused = None
        may_reuse = not (region.is_quick or region.is_parallel)
        if len(tour) > 1 and may_reuse and self._compute_target_m2(region) > _MIN_REUSE_M2:
            reused = search.adapt_tour(tour)
        candidate, cost_s = search.build_from_scratch(head[-1]), search.builder.compute_cost_s
        if reused is None or cost_s(reused) > _REUSE_COST_RATIO * cost_s(candidate):
            return search.ruin_and_recreate(candidate, iterations)
        # A third of the iterations go to where the stored tour had to be changed.
        candidate = search.ruin_and_recreate(reused, iterations // 3, reused.path[reused.changed])
        return search.ruin_and_recreate(candidate, iterations - iterations // 3)

    def _update_path(self, search: TourSearch, tail: Floats) -> CandidatePath:
        """Repair `tail` if it is blocked or misses more floor than before, and else improve it."""
        candidate = search.builder.create_candidate(tail)
        intrusion_m = self._compute_intrusion_m(candidate)
        if intrusion_m.max() < _MAX_INTRUSION_M:
            active = compute_arc_lengths(candidate.path) < _HORIZON_M
            active[:_MIN_HORIZON_POINTS] = True
            active[1:] |= intrusion_m > 0
            candidate = search.optimise_path(candidate, rounds=2, active=active)
        blocked = self._compute_intrusion_m(candidate).max() > 0
        if blocked or candidate.missed_m2 > self._accepted_missed_m2 + _REPAIR_THRESHOLD_M2:
            repaired = search.repair_path(candidate.path[1:], _REPAIR_ITERATIONS)
            candidate = (
                repaired if blocked else min(candidate, repaired, key=search.builder.compute_cost_s)
            )
            self._accepted_missed_m2 = candidate.missed_m2
        else:
            before_m2 = candidate.missed_m2
            candidate = search.ruin_and_recreate(candidate, _REPLAN_ITERATIONS)
            self._accepted_missed_m2 = (
                min(self._accepted_missed_m2, before_m2) + candidate.missed_m2 - before_m2
            )
        return candidate

    def _compute_intrusion_m(self, candidate: CandidatePath) -> Floats:
        """Return how far each segment is below the minimum clearance; 0 or less if it is clear."""
        field, checker, path = self._costmap.field, self._costmap.collision_checker, candidate.path
        min_gaps_m = np.zeros(len(path) - 1)
        # The robot's position and the dock may have less than the minimum clearance.
        start_gap_m = checker.compute_rotation_gap_m(field, path[1])
        min_gaps_m[:2] = min(0.0, start_gap_m - _ENDPOINT_TOLERANCE_M)
        if np.array_equal(path[-1], self._router.goal):
            end_gap_m = checker.compute_rotation_gap_m(field, path[-1])
            min_gaps_m[-1] = min(min_gaps_m[-1], end_gap_m - _ENDPOINT_TOLERANCE_M)
        return np.asarray(min_gaps_m - checker.compute_path_gaps_m(field, path))
