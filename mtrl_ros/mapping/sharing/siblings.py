"""Which areas have the layout of the one that the robot is in, and how each lies."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np
import shapely
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import GridWindow
from mtrl_ros.common.records.area import UNASSIGNED_AREA, Area
from mtrl_ros.mapping.cells import CONFIRMED_FREE, OFF_MAP, SEEN, downsample_any
from mtrl_ros.mapping.contact.layer import ContactLayer
from mtrl_ros.mapping.sharing.congruence import ROUGH_M, Fit, FloorPlan
from mtrl_ros.mapping.sharing.findings import Findings, Lender

# These three bound the time that entering an area takes, however many there are.
_LARGEST_M2 = 200.0
_MOST_TRIED, _MOST_LENDERS = 12, 6
_SIZES_APART = 1.6  # the most that two rough polygons of one layout differ in area
_MOST_OVERLAP = 0.25  # two polygons that share more are of the same floor
# The share of the edges that may have no counterpart, as of chairs and suitcases. Where the user
# says that two areas are alike, little more than their walls must be.
_MOST_MISFIT, _MOST_MISFIT_IF_NAMED = 0.2, 0.5
_RIVAL_TIMES, _RIVAL_M = 1.3, 0.6  # more than a map's noise, and less than a doorway
_DOUBT_CELLS = 2  # of a plan, in where the edge of a sibling's furniture comes to lie


class Siblings:
    """Compares areas only when the robot is in one, and only with those that it knows."""

    def __init__(self, areas: tuple[Area, ...], contacts: ContactLayer) -> None:
        self._contacts, self._cells = contacts, contacts.cells
        self._areas = [
            x for x in areas if x.name != UNASSIGNED_AREA and x.shape.area <= _LARGEST_M2
        ]
        self._index = shapely.STRtree([each.shape for each in self._areas])
        self._alike: dict[Area, list[Area]] = {}
        self._plans: dict[Area, FloorPlan] = {}
        self._fits: dict[tuple[Area, Area], list[Fit]] = {}

    def area_at(self, point: Floats) -> Area | None:
        """The smallest that holds the point."""
        found = (self._areas[at] for at in self._index.query(shapely.Point(point), "intersects"))
        return min(found, key=lambda area: area.shape.area, default=None)

    def areas_with(self, points: Floats) -> list[Area]:
        """Those that hold any of the points (n, 2)."""
        return list(self._counts(points))

    def plan(self, area: Area) -> FloorPlan:
        if self._cells is not self._contacts.cells:  # a newer map has come
            self._cells, self._plans, self._fits = self._contacts.cells, {}, {}
        if area not in self._plans:
            window = GridWindow.from_points(
                area.polygon, 2 * self._contacts.window.cell_m, 3 * ROUGH_M
            )
            flags = self._contacts.cells.flags
            shared = self._contacts.window.intersection(window.subdivide(2))
            mapped = np.zeros(window.shape, bool)
            off_map = flags[self._contacts.window.get_slices(shared)] & OFF_MAP > 0
            if off_map.size:
                mapped[window.get_slices(shared.coarsen(2))] = ~downsample_any(off_map, 2)
            self._plans[area] = FloorPlan(area.shape, window, mapped)
        return self._plans[area]

    def alike(self, area: Area) -> list[Area]:
        """The areas that may have its layout, by their polygons and by what the user says."""
        if area not in self._alike:
            self._alike[area] = [each for each in self._areas if _may_be_alike(area, each)]
        return self._alike[area]

    def most_telling(self, area: Area, others: list[Area], findings: Findings) -> list[Area]:
        """Of the others that have been driven in, those to compare it with."""
        visited, touches = self._counts(findings.visited()), self._counts(findings.touches[:, :2])
        # Neighbours are most often alike. Where the robot first felt its way, it learned most.
        nearest = sorted(filter(visited.get, others), key=lambda x: x.shape.distance(area.shape))
        felt = sorted(nearest, key=lambda each: -touches[each])
        in_turn = (each for pair in zip(felt, nearest, strict=True) for each in pair)
        return list(dict.fromkeys(in_turn))[:_MOST_TRIED]

    def lenders(self, area: Area, candidates: list[Area], findings: Findings) -> list[Lender]:
        """Those candidates that the map and today's lidar show to lie one way, and no other."""
        return list(islice(self._settled(area, candidates, findings), _MOST_LENDERS))

    def _counts(self, points: Floats) -> Counter[Area]:
        found = self._index.query(shapely.points(points), "intersects")[1]
        return Counter(self._areas[at] for at in found)

    def _settled(self, area: Area, others: list[Area], findings: Findings) -> Iterator[Lender]:
        plan = self.plan(area)
        furniture = self._unmapped_furniture(plan)
        for other in others:
            theirs = self.plan(other)
            most_m = _MOST_MISFIT_IF_NAMED if area.layout else _MOST_MISFIT
            most_m *= (plan.edges_m + theirs.edges_m) / 2
            if (other, area) not in self._fits:
                self._fits[other, area] = theirs.fits(plan)
            fits = [each for each in self._fits[other, area] if each.misfit_m <= _rival_m(most_m)]
            if not fits:
                continue
            driven = ndimage.minimum_filter(findings.driven(theirs.window), 2 * _DOUBT_CELLS + 1)
            ways = [Lender(other, theirs, each.congruence) for each in fits]
            # Furniture cannot stand here where the robot drove there, but for chairs and the like.
            misfits_m = [
                fit.misfit_m + float(way.under(driven, furniture).sum()) * plan.window.cell_m
                for fit, way in zip(fits, ways, strict=True)
            ]
            best_m, *others_m = sorted(misfits_m)
            if best_m <= most_m and all(each > _rival_m(best_m) for each in others_m):
                yield ways[misfits_m.index(best_m)]

    def _unmapped_furniture(self, plan: FloorPlan) -> Floats:
        """Where the lidar has met something on the map's floor, (n, 2), but for passers-by."""
        window = self._contacts.window.intersection(plan.window.subdivide(2))
        box, cells = self._contacts.window.get_slices(window), self._contacts.cells
        met = (cells.odds[box] > 0) & (cells.flags[box] & (SEEN | CONFIRMED_FREE | OFF_MAP) == SEEN)
        found = np.zeros(plan.window.shape, bool)
        found[plan.window.compute_indices(window.compute_centres(*np.nonzero(met)))] = True
        return plan.window.compute_centres(*np.nonzero(found & plan.floor))


def _rival_m(misfit_m: float) -> float:
    """Another way round with up to this misfit leaves the matter open."""
    return _RIVAL_TIMES * misfit_m + _RIVAL_M


def _may_be_alike(area: Area, other: Area) -> bool:
    small_m2, large_m2 = sorted((area.shape.area, other.shape.area))
    if area.layout != other.layout or not (area.layout or large_m2 < _SIZES_APART * small_m2):
        return False
    return bool((area.shape & other.shape).area < _MOST_OVERLAP * small_m2)
