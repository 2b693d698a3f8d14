"""Rebuilds a region's path: keeps some segments, adds strokes and orders them into a tour."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import DistanceField, evaluate_path
from mtrl_ros.planning.coverage.regions import Region
from mtrl_ros.planning.coverage.tour.edges import find_edge_strokes
from mtrl_ros.planning.coverage.tour.grid import (
    CELL_M2,
    CoverageGrid,
    count_missed,
    create_grid,
    crop_grid,
    find_missed_cells,
    rasterise_difference,
    rasterise_path,
)
from mtrl_ros.planning.coverage.tour.lanes import select_lanes
from mtrl_ros.planning.coverage.tour.links import compute_link_times
from mtrl_ros.planning.coverage.tour.ordering import drop_unprofitable_strokes, find_tour
from mtrl_ros.planning.optimiser import optimise_path
from mtrl_ros.planning.polyline import (
    compute_arc_lengths,
    find_runs,
    is_near_any,
    join_paths,
    remove_collinear_points,
)
from mtrl_ros.planning.routing.router import Router

# Subtracted from the tool's radius, since no robot tracks a path exactly.
_TRACKING_ERROR_M = 0.002
# A stroke that cleans this much justifies any detour, as the patch would be visible.
_PATCH_M2 = 0.05
_STRIPE_M = 0.06  # A narrower stripe is not a patch, however long.
# A kept run may be split within this distance of a stroke's end. Tuned: a larger value gives the
# tour more options, and more pieces to order.
_JUNCTION_M = 0.45
_FORBIDDEN_LANE_M = 1e4  # Entry cost of a lane direction that must not be used.
_MANDATORY_S = 1e4  # A profit above any detour, so that the stroke is never dropped.
_MIN_WINDOW_CELLS = 4  # A narrower window is too small for a contour or a lane.


@dataclass(frozen=True)
class CandidatePath:
    """A candidate path, with the grid of the floor that it covers.

    Its first segment is the last one that the robot is committed to, and gives the heading.
    """

    path: Floats
    grid: CoverageGrid
    changed: Mask  # The points that are new or have moved, and still need optimisation.

    @property
    def missed_m2(self) -> float:
        return float(count_missed(self.grid) * CELL_M2)

    @property
    def cleaned_m2(self) -> float:
        return float(np.count_nonzero(self.grid.target) * CELL_M2 - self.missed_m2)


class TourBuilder:
    """Creates, rebuilds and evaluates one region's candidate paths, after the committed path."""

    def __init__(
        self,
        costmap: Costmap,
        field: DistanceField,
        router: Router,
        region: Region,
        head: Floats,
        target: Mask,
        drivable: Mask,
        thoroughness: float,
    ) -> None:
        """Start after the committed path `head`. `target` and `drivable` are on `region.window`."""
        self._costmap, self._router, self._region, self._head = costmap, router, region, head
        self.field, self._drivable = field, drivable
        self.collision_checker = costmap.collision_checker
        self._clearance_m = costmap.field.clearance_m[costmap.window.get_slices(region.window)]
        robot = costmap.robot
        self._reward_m_per_m2 = thoroughness / robot.tool.width_m
        reward_s = self._reward_m_per_m2 / robot.cruise_m_s * CELL_M2
        grid = create_grid(region.window, target, robot.tool.reach_m - _TRACKING_ERROR_M, reward_s)
        rasterise_path(grid, head, 1)
        self._target_grid = create_grid(
            region.window, find_missed_cells(grid), grid.radius_m, reward_s
        )

    def create_empty_grid(self) -> CoverageGrid:
        """Return a grid without passes, whose target is the floor left after the committed path."""
        return self._target_grid._replace(passes=np.zeros_like(self._target_grid.passes))

    def create_candidate(self, tail: Floats) -> CandidatePath:
        """Return the candidate for `tail` (n, 2), which starts where the committed path ends."""
        grid, path = self.create_empty_grid(), np.concatenate((self._head[-2:-1], tail))
        rasterise_path(grid, tail, 1)
        return CandidatePath(path, grid, np.zeros(len(path), bool))

    def optimise_candidate(
        self, candidate: CandidatePath, active: Mask, rounds: int, seed: int
    ) -> CandidatePath:
        """Optimise the `active` points of `candidate` in `rounds` passes, with the random `seed`.

        The grid of `candidate` is modified in place, so do not reuse it.
        """
        if self._region.straight:  # A straight lane bends only around obstacles.
            blocked = ~self.collision_checker.check_path(self.field, candidate.path)
            active = active & (np.r_[False, blocked] | np.r_[blocked, False])
        path, changed = optimise_path(
            self.field, candidate.grid, candidate.path, active, rounds, seed
        )
        return CandidatePath(path, candidate.grid, changed)

    def compute_cost_s(self, candidate: CandidatePath) -> float:
        """Return the travel time of `candidate` plus the penalty for the floor that it misses."""
        travel_s = evaluate_path(self.field, candidate.path)[0].sum()
        return float(travel_s + candidate.missed_m2 / CELL_M2 * candidate.grid.reward_s)

    def rebuild_candidate(
        self,
        old: CandidatePath,
        tail: Floats,
        keep: Mask,
        entry_costs_m: tuple[float, float],
        seed: int,
        *,
        local: bool,
    ) -> CandidatePath:
        """Keep some segments of a path, and cover the remaining floor with new strokes.

        Args:
            old: The candidate whose grid is copied and updated for the result.
            tail: The path of `old` after its first point, possibly subdivided.
            keep: Mask of the segments of `tail` to keep.
            entry_costs_m: As for `select_lanes`.
            seed: Seeds the ordering.
            local: Add strokes only around the dropped segments, and keep the path's first and last
                parts in position.
        """
        dropped = np.concatenate((tail[:-1][~keep], tail[1:][~keep]))
        window = self._region.window
        if local:
            window = window.crop_to_points(dropped, 2 * self._target_grid.radius_m)
        grid = crop_grid(self._target_grid, window)
        for start, end in find_runs(keep):
            rasterise_path(grid, tail[start : end + 1], 1)
        strokes, profits_s = self._generate_strokes(window, grid, entry_costs_m)
        ends = np.array([stroke[i] for stroke in strokes for i in (0, -1)]).reshape(-1, 2)
        junctions = is_near_any(tail, np.concatenate((ends, dropped)), _JUNCTION_M)
        pieces = []
        for start, end in find_runs(keep):
            cuts = [start, *(np.flatnonzero(junctions[start + 1 : end]) + start + 1), end]
            pieces += [tail[first : last + 1] for first, last in pairwise(cuts)]
        prefix = pieces.pop(0) if local and keep[0] else tail[:1]
        suffix = (pieces.pop() if pieces and keep[-1] else tail[-1:]) if local else None
        profits_s = np.concatenate((np.full(len(pieces), _MANDATORY_S), profits_s))
        prefix = np.concatenate((self._head[-2:-1], prefix))
        path = self._connect_strokes(
            prefix, [*pieces, *strokes], suffix, len(pieces), profits_s, seed
        )
        return _replace_path(old, np.concatenate((prefix[:1], remove_collinear_points(path))))

    def _generate_strokes(
        self, window: GridWindow, grid: CoverageGrid, entry_costs_m: tuple[float, float]
    ) -> tuple[list[Floats], Floats]:
        """Return new strokes for the cells that `grid` misses, and each one's profit in seconds."""
        slices = self._region.window.get_slices(window)
        clearance_m, drivable = self._clearance_m[slices], self._drivable[slices]
        if min(window.shape) < _MIN_WINDOW_CELLS:
            return [], np.empty(0)
        strokes = find_edge_strokes(window, clearance_m, self.field, grid, drivable)
        for stroke in strokes:
            rasterise_path(grid, stroke, 1)
        lanes = select_lanes(
            window,
            find_missed_cells(grid),
            drivable & (clearance_m >= self.field.edge_clearance_m - _TRACKING_ERROR_M),
            direction=self._region.direction,
            width_m=2 * grid.radius_m,
            reward_m_per_m2=self._reward_m_per_m2,
            entry_costs_m=(entry_costs_m[0], _FORBIDDEN_LANE_M)
            if self._region.is_parallel
            else entry_costs_m,
        )
        for stroke in lanes:
            rasterise_path(grid, stroke, 1)
        strokes += lanes
        cell_counts = np.array([rasterise_path(grid, stroke, -1) for stroke in reversed(strokes)])[
            ::-1
        ]
        lengths_m = np.array([compute_arc_lengths(stroke)[-1] for stroke in strokes])
        is_patch = (cell_counts * CELL_M2 >= _PATCH_M2 + _STRIPE_M * lengths_m) & (
            not self._region.is_quick
        )
        profits_s = cell_counts * grid.reward_s - lengths_m / self._costmap.robot.cruise_m_s
        # Link times include the speed limits, so scale the profit on slow floor to match.
        coarse = self._costmap.lattice.window
        if (slowdown := self._costmap.slowdown).max() > 1:
            profits_s *= [slowdown[coarse.compute_indices(stroke)].mean() for stroke in strokes]
        return strokes, np.where(is_patch, _MANDATORY_S, profits_s)

    def _connect_strokes(
        self,
        prefix: Floats,
        strokes: list[Floats],
        suffix: Floats | None,
        ordered_count: int,
        profits_s: Floats,
        seed: int,
    ) -> Floats:
        """Return a path along `prefix`, the profitable `strokes`, and `suffix` if there is one.

        The first point of `prefix` only gives the heading. The first `ordered_count` strokes are
        already in order.
        """
        finish = self._region.finish
        last = suffix if suffix is not None else prefix[-1:] if finish is None else finish[None]
        ends = np.array([*(s[i] for s in strokes for i in (0, -1)), prefix[-1], last[0]])
        inner = np.array([*(s[i] for s in strokes for i in (1, -2)), prefix[-2], last[:2][-1]])
        link_s = compute_link_times(self._costmap, ends, ends - inner)
        if suffix is None and finish is None:
            link_s[-1, :-1] = link_s[:-1, -1] = 0
        tour = drop_unprofitable_strokes(link_s, find_tour(link_s, ordered_count, seed), profits_s)
        sequence = [strokes[end // 2][:: -1 if end % 2 else 1] for end in tour[1:-1:2].tolist()]
        if suffix is not None or (sequence and np.array_equal(last[0], self._router.goal)):
            sequence.append(last)
        parts = [prefix[1:]]
        for stroke in sequence:
            if parts[-1][-1].tolist() == stroke[0].tolist():
                parts.append(stroke)
            elif (link := self._router.plan_path(parts[-1][-1], stroke[0])) is not None:
                parts += [link, stroke]
        return join_paths(*parts)


def _replace_path(old: CandidatePath, path: Floats) -> CandidatePath:
    """Return the candidate for `path`, which shares segments with `old` in either direction."""
    grid = old.grid._replace(passes=old.grid.passes.copy())
    return CandidatePath(path, grid, rasterise_difference(grid, old.path, path))
