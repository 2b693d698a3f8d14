"""Coverage path search: from scratch, from a stored tour, by repair, by ruin and recreate."""

from dataclasses import replace

import numpy as np

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.kernels import kernel
from mtrl_ros.planning.costmap.distance_field import DistanceField, evaluate_segment
from mtrl_ros.planning.coverage.tour.builder import CandidatePath, TourBuilder
from mtrl_ros.planning.coverage.tour.grid import CoverageGrid, rasterise_path, rasterise_segment
from mtrl_ros.planning.polyline import compute_arc_lengths, find_runs, is_near_any, subdivide_path

# The cost, in metres, of entering a lane along the room and one across it. The pairs favour
# neither, lanes along, and lanes across.
_LANE_PATTERNS = ((0.5, 0.5), (0.3, 1.2), (1.2, 0.3))
# A path is kept or dropped in pieces. Shorter ones keep more of it, and cost more CPU time.
_PIECE_M = 0.6
# Piece length on blocked segments, so that little more than the blocked part is dropped.
_FINE_PIECE_M = 0.15
# Tuned: replanning more of a path that cleans little can save time, but loses good transits.
_IDLE_FRACTION = 0.4  # A segment is idle if its reward is less than this fraction of its time.
_MAX_IDLE_M = 0.5  # An idle run of this length is replanned.
# Tuned: a larger ruin can find a better pattern, but is slower and fails more often.
_RUIN_RADII_M = (0.2, 0.8)
_RUIN_SIGMA_M = 0.2  # Standard deviation of a ruin's centre from a point of the path.
# To save CPU time, a proposal is rejected if it is this much worse after 1, 2 and 3 rounds of
# optimisation.
_ABORT_MARGINS_S = (5.0, 2.0, 1.0)
# A proposal that is worse by less than this is accepted, to escape local minima.
_ACCEPT_MARGIN_S = 0.3


class TourSearch:
    """Searches for a good candidate path with a `TourBuilder`.

    Effort is counted in rounds and iterations, never in seconds, so that a seed reproduces the
    result. The round counts are tuned: more give a slightly better path, for more CPU time.
    """

    def __init__(
        self, builder: TourBuilder, random: np.random.Generator, *, allow_ruin: bool
    ) -> None:
        """Search with `builder` and `random`. Without `allow_ruin`, lanes stay whole."""
        self.builder, self._random, self._allow_ruin = builder, random, allow_ruin

    def optimise_path(
        self, candidate: CandidatePath, rounds: int, active: Mask | None = None
    ) -> CandidatePath:
        """Optimise the `active` points of `candidate`, by default changed ones, for `rounds`."""
        active = candidate.changed if active is None else active
        return self.builder.optimise_candidate(candidate, active, rounds, self._draw_seed())

    def build_from_scratch(self, start: Floats) -> CandidatePath:
        """Build a candidate from the point `start` with each lane pattern, and return the best."""
        candidates: list[CandidatePath] = []
        for pattern in _LANE_PATTERNS:
            if not candidates or len(candidates[0].path) > 2:
                candidate = self.builder.rebuild_candidate(
                    self.builder.create_candidate(start[None]),
                    start[None],
                    np.zeros(0, bool),
                    pattern,
                    self._draw_seed(),
                    local=False,
                )
                candidates.append(self.optimise_path(candidate, rounds=2))
        candidate = min(candidates, key=self.builder.compute_cost_s)
        return self.optimise_path(candidate, rounds=4, active=np.ones(len(candidate.path), bool))

    def adapt_tour(self, tour: Floats) -> CandidatePath:
        """Adapt the stored `tour` to today's costmap. `changed` marks where it was rebuilt."""
        candidate = self.builder.create_candidate(tour)
        candidate = self.optimise_path(
            candidate, rounds=3, active=np.ones(len(candidate.path), bool)
        )
        rebuilt = self._rebuild_path(candidate.path[1:])
        candidate = self.optimise_path(rebuilt, rounds=5)
        return replace(
            candidate,
            changed=is_near_any(candidate.path, rebuilt.path[rebuilt.changed], _FINE_PIECE_M),
        )

    def repair_path(self, tail: Floats, iterations: int) -> CandidatePath:
        """Drop the blocked and idle parts of `tail`, and cover the missed floor.

        Then run `iterations` of ruin and recreate around the changes.
        """
        candidate = self._rebuild_path(tail)
        return self.ruin_and_recreate(
            self.optimise_path(candidate, rounds=4), iterations, candidate.path[candidate.changed]
        )

    def _rebuild_path(self, tail: Floats) -> CandidatePath:
        field, checker = self.builder.field, self.builder.collision_checker
        old = self.builder.create_candidate(tail)
        blocked = ~checker.check_path(field, tail)
        tail = subdivide_path(tail, np.where(blocked, _FINE_PIECE_M, _PIECE_M))
        keep = checker.check_path(field, tail)
        idle = _find_idle_segments(field, self.builder.create_empty_grid(), tail, keep)
        along_m = compute_arc_lengths(tail)
        for start, end in find_runs(idle):
            bounded = start > 0 and end < len(keep) and keep[start - 1] and keep[end]
            keep[start:end] = bounded and along_m[end] - along_m[start] < _MAX_IDLE_M
        return self.builder.rebuild_candidate(
            old, tail, keep, _LANE_PATTERNS[0], self._draw_seed(), local=False
        )

    def ruin_and_recreate(
        self, candidate: CandidatePath, iterations: int, around: Floats | None = None
    ) -> CandidatePath:
        """Improve `candidate` by `iterations` of ruin and recreate.

        Each removes the path within a random disc, covers that floor again, and keeps the result
        unless it is worse. The discs lie near the points `around`, or else anywhere on the path.
        """
        builder, random = self.builder, self._random
        cost_s = builder.compute_cost_s(candidate)
        for _ in range(iterations if len(candidate.path) > 3 and self._allow_ruin else 0):
            tail = candidate.path[1:]
            # Points are densest where the path turns, which is where time is lost.
            centres = tail if around is None or not len(around) else around
            centre = centres[random.integers(len(centres))] + random.normal(0, _RUIN_SIGMA_M, 2)
            fine = subdivide_path(tail, np.full(len(tail) - 1, _PIECE_M))
            near = is_near_any(fine, centre[None], random.uniform(*_RUIN_RADII_M))
            if not near.any() or len(fine) < 2:
                continue
            pattern = _LANE_PATTERNS[random.integers(len(_LANE_PATTERNS))]
            proposal = builder.rebuild_candidate(
                candidate, fine, ~(near[1:] | near[:-1]), pattern, self._draw_seed(), local=True
            )
            for margin_s in _ABORT_MARGINS_S:
                proposal = self.optimise_path(proposal, rounds=1)
                if builder.compute_cost_s(proposal) > cost_s + margin_s:
                    break
            else:
                proposal = self.optimise_path(proposal, rounds=3)
                if (proposal_s := builder.compute_cost_s(proposal)) < cost_s + _ACCEPT_MARGIN_S:
                    candidate, cost_s = proposal, proposal_s
        return candidate

    def _draw_seed(self) -> int:
        return int(self._random.integers(2**31))


@kernel
def _find_idle_segments(
    field: DistanceField, grid: CoverageGrid, path: Floats, usable: Mask
) -> Mask:
    """Return the `usable` segments that clean too little, once earlier idle ones are removed."""
    idle = np.zeros(len(usable), np.bool_)
    for i in range(len(usable)):
        if usable[i]:
            rasterise_path(grid, path[i : i + 2], 1)
    for i in range(len(usable)):
        if usable[i]:
            ends = path[i, 0], path[i, 1], path[i + 1, 0], path[i + 1, 1]
            idle[i] = (
                rasterise_segment(grid, *ends, -1) * grid.reward_s
                < _IDLE_FRACTION * evaluate_segment(field, *ends)[0]
            )
            if not idle[i]:
                rasterise_segment(grid, *ends, 1)
    return idle
