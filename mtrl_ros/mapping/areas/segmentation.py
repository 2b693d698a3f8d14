"""Segments the floor into rooms by watershed and region merging.

The floor is cut at every constriction. Regions are then merged, most open border first, until
only borders that lie in a wall remain. That distinguishes a door from a gap between furniture.
"""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.mapping.areas.basins import (
    CELL_M,
    GAP_M,
    find_nearest_labels,
    find_roots,
    label_basins,
    remove_clutter,
)

# A divider between two regions is a wall up to the first thickness, and furniture from the second.
_WALL_THICKNESS_M = (0.3, 0.8)
_MAX_DIVIDER_M = 2.4  # A thicker divider is neither a wall nor furniture.
# Sine of half the angle from which two regions count as on opposite sides of a divider.
_MIN_FACING_SINE = 0.9
# Minimum fraction of a border between two rooms that is wall. A door frame in a corridor has this
# much.
_MIN_WALL_FRACTION = 0.14
_WALLED_M2 = 0.8  # The fraction must also reach this over the smaller region's area: 2 m² need 40%.
_OPEN_PLAN_M = 20.0  # It must also reach the openings' width over this: 5 m need 25%.
# A passage narrower than this fraction of a hall ends at the hall, even without a wall.
_MOUTH_WIDTH_RATIO = 0.3
_MIN_PASSAGE_M2 = 6.0  # A smaller passage, such as a guest room's entry, is merged anyway.
_MIN_ROOM_M2, _MIN_ROOM_WIDTH_M = 2.0, 0.8  # The size of a small bathroom.
_MIN_SEALED_M2 = 4.0  # A smaller region with no entrance is the outline of a bed or a table.


@dataclass
class _Border:
    """The border between two regions, with its length divided into opening, wall and furniture."""

    width_m: float = 0.0  # Width of the widest opening.
    open_m: float = 0.0
    wall_m: float = 0.0
    furniture_m: float = 0.0

    def add_border(self, other: "_Border") -> None:
        self.width_m = max(self.width_m, other.width_m)
        self.open_m += other.open_m
        self.wall_m += other.wall_m
        self.furniture_m += other.furniture_m


@dataclass
class _Region:
    """A set of merged basins, with its borders by the neighbour's label."""

    floor_m2: float
    width_m: float  # Diameter of the largest inscribed circle.
    borders: dict[int, _Border] = field(default_factory=dict)

    @property
    def is_too_small(self) -> bool:
        """Whether the region is too small or too narrow to be a room."""
        if self.floor_m2 < _MIN_ROOM_M2 or self.width_m < _MIN_ROOM_WIDTH_M:
            return True
        return self.floor_m2 < _MIN_SEALED_M2 and all(
            border.width_m <= GAP_M for border in self.borders.values()
        )


def segment_rooms(free: Mask) -> Ints:
    """Return a room label for each floor cell of the mask `free`, and 0 elsewhere.

    The cells are `CELL_M` wide, and the border of `free` must not be free.
    """
    floor = remove_clutter(free)
    width_m = 2 * CELL_M * ndimage.distance_transform_edt(floor)
    basins = label_basins(width_m)
    if not basins.any():
        return basins
    distance_m, nearest = find_nearest_labels(basins)
    # Free cells inside a wall that was mapped twice must not count as an opening.
    regions = _build_regions(
        np.where(floor & (distance_m <= (GAP_M + CELL_M) / 2), nearest, 0), width_m
    )
    return np.asarray(
        _merge_into_rooms(regions)[np.where(floor & (distance_m <= GAP_M), nearest, 0)]
    )


def _build_regions(basins: Ints, width_m: Floats) -> dict[int, _Region]:
    floor_m2 = np.bincount(basins.ravel()) * CELL_M**2
    widest_m = np.zeros_like(floor_m2)
    np.maximum.at(widest_m, basins.ravel(), width_m.ravel())
    labels = range(1, len(floor_m2))
    regions = {label: _Region(float(floor_m2[label]), float(widest_m[label])) for label in labels}
    for (a, b), border in _measure_borders(basins, width_m).items():
        # A length counted in cells is an overestimate.
        border.open_m = min(border.open_m, border.width_m)
        regions[a].borders[b] = regions[b].borders[a] = border
    return regions


def _measure_borders(basins: Ints, width_m: Floats) -> dict[tuple[int, int], _Border]:
    """Grow `basins` until they meet, and classify each pair of adjacent cells where they do."""
    index = ndimage.distance_transform_edt(basins == 0, return_distances=False, return_indices=True)
    grown = basins[tuple(index)]
    borders: dict[tuple[int, int], _Border] = defaultdict(_Border)
    for axis, step in enumerate(np.eye(2, dtype=int)):
        cell = np.array(np.nonzero(np.diff(grown, axis=axis)))
        neighbour = cell + step[:, None]
        sources = index[:, *cell], index[:, *neighbour]
        distance = np.hypot(*(sources[0] - cell)) + np.hypot(*(sources[1] - neighbour))
        separation = np.hypot(*(sources[0] - sources[1]))
        thickness_m, is_open = (separation - 1) * CELL_M, distance == 0
        is_between = (
            ~is_open
            & (separation >= _MIN_FACING_SINE * (distance + 1))
            & (thickness_m <= _MAX_DIVIDER_M)
        )
        wall_weight = np.interp(thickness_m, _WALL_THICKNESS_M, (1, 0)) * is_between
        widths_m = np.minimum(width_m[*cell], width_m[*neighbour]) * is_open
        lengths_m = CELL_M * np.array([is_open, wall_weight, is_between & (wall_weight == 0)])
        pairs = np.sort([grown[*cell], grown[*neighbour]], axis=0)
        counted = is_open | is_between
        values = np.vstack([widths_m, lengths_m]).T[counted].tolist()
        for (a, b), measures in zip(pairs.T[counted].tolist(), values, strict=True):
            borders[a, b].add_border(_Border(*measures))
    return borders


def _compute_merge_cost(region: _Region, other: _Region, border: _Border) -> float:
    """Return the cost of merging across `border`: lowest first, and infinite between two rooms."""
    has_small_region = region.is_too_small or other.is_too_small
    if border.width_m <= GAP_M:
        return 3 + 1 / (1 + border.wall_m) if has_small_region else math.inf
    floor_m2 = min(region.floor_m2, other.floor_m2)
    narrower_m, wider_m = sorted((region.width_m, other.width_m))
    wall_fraction = border.wall_m / (border.wall_m + border.open_m + border.furniture_m)
    if wall_fraction >= max(
        _MIN_WALL_FRACTION, _WALLED_M2 / floor_m2, border.open_m / _OPEN_PLAN_M
    ):
        return 2 + wall_fraction if has_small_region else math.inf
    if border.width_m < _MOUTH_WIDTH_RATIO * wider_m:
        return 2 if has_small_region or floor_m2 < _MIN_PASSAGE_M2 else math.inf
    # Ties go to the smallest constriction.
    return wall_fraction + 0.05 * (1 - border.width_m / narrower_m)


def _merge_into_rooms(regions: dict[int, _Region]) -> Ints:
    """Return each basin's room label, or 0 for a small region that is far from any room."""
    parents = np.arange(len(regions) + 1)

    def compute_cost(a: int, b: int) -> float:
        return _compute_merge_cost(regions[a], regions[b], regions[a].borders[b])

    queue = [(compute_cost(a, b), a, b) for a in regions for b in regions[a].borders if a < b]
    heapq.heapify(queue)
    while queue and queue[0][0] < math.inf:
        queued_cost, a, b = heapq.heappop(queue)
        if a not in regions or b not in regions:
            continue
        if (cost := compute_cost(a, b)) > queued_cost:
            heapq.heappush(queue, (cost, a, b))
            continue
        absorbed, kept = sorted((a, b), key=lambda label: len(regions[label].borders))
        parents[absorbed] = kept
        for other in _merge_regions(regions, absorbed, kept):
            heapq.heappush(queue, (compute_cost(kept, other), kept, other))
    rooms = [label for label, region in regions.items() if not region.is_too_small]
    owners = find_roots(parents)
    largest = max(regions, key=lambda label: regions[label].floor_m2)
    return np.where(np.isin(owners, rooms or [largest]), owners, 0)


def _merge_regions(regions: dict[int, _Region], label: int, into: int) -> list[int]:
    """Merge the region `label` into `into`. Return the neighbours whose border has changed."""
    kept, absorbed = regions[into], regions.pop(label)
    kept.floor_m2 += absorbed.floor_m2
    kept.width_m = max(kept.width_m, absorbed.width_m)
    del kept.borders[label], absorbed.borders[into]
    for other, border in absorbed.borders.items():
        del regions[other].borders[label]
        regions[other].borders[into] = kept.borders.setdefault(other, _Border())
        kept.borders[other].add_border(border)
    return list(absorbed.borders)
