"""Tracks which floor is cleanable today, and which of it has been cleaned."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import GridWindow, Raster
from mtrl_ros.common.records.floor import FloorState
from mtrl_ros.common.zone import Zone
from mtrl_ros.mapping.cells import COARSE, downsample_any, upsample_mask
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.update import ASSUMED_COST, CELL_M
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.distance_field import DistanceField
from mtrl_ros.planning.costmap.lattice import STEP_M
from mtrl_ros.planning.coverage.tour.grid import CELL_M2, create_grid, crop_grid, rasterise_path
from mtrl_ros.planning.coverage.unreachable_regions import (
    UnreachableRegionFinder,
    UnreachableRegions,
)

_CONTOUR_OFFSET_M = 0.003  # The outermost cell centres lie about this far inside the true contour.
# Width of the strip along an edge that is not counted, as its coverage is within the noise.
_UNCOUNTED_M = 0.013
_BESIDE_ZONE_PENALTY = np.float32(5)  # More than a lane there could gain.
# `get_floor_states` keeps every second cell per axis, which is enough for a picture.
_REPORT_STRIDE = 2
_SLIVER_CELLS = 5  # A region that contains no square with this side is a sliver, however long.


class CoverageStatistics(NamedTuple):
    """The coverage statistics of a part of the floor."""

    cleaned_m2: float
    left_m2: float  # Uncleaned floor, reachable or blocked.
    inner_left_m2: float  # Uncleaned floor without its outermost cells, where noise dominates.
    patches_m2: float  # Reachable floor left in this pass, without slivers.
    blocked_m2: float  # Blocked floor left in this pass, without slivers.
    reached_cells: int  # Reachable lattice cells with enough clearance.
    unreached_cells: int  # Unreachable lattice cells with enough clearance.
    passed_cells: int  # Those unreachable cells that have been cleaned.
    has_map_route: bool  # The static map has a route to some of the unreachable cells.
    has_hypotheses: bool  # Some cells have a finite cost: hypothesised low obstacles.


class CoverageTracker:
    """Tracks which floor the tool can reach, and which it has passed over.

    Attributes:
        requested_cells: The grid cells that the job asks to clean.
        requested: The lattice cells that contain any of those.
        reachable: The lattice states that the robot can reach.
        reached: The lattice cells of those states.
        has_clearance: The lattice cells in which the robot would fit.
    """

    def __init__(self, costmap: Costmap, zone: Zone) -> None:
        self._costmap, self._zone = costmap, zone
        self._tool = costmap.robot.tool
        self._border_cells = int(self._tool.reach_m / STEP_M) + 2  # In lattice cells.
        window, coarse = costmap.window, costmap.lattice.window
        self.requested_cells = zone.compute_mask(window)
        self.requested = downsample_any(self.requested_cells, COARSE)
        inside = zone.compute_mask(coarse)
        self._beside_zone = ndimage.maximum_filter(inside, 2 * self._border_cells + 1) & ~inside
        self.reachable = np.zeros(len(costmap.lattice.positions), bool)
        self.reached = np.zeros(coarse.shape, bool)
        self.has_clearance = np.zeros(coarse.shape, bool)
        self._cleanable = np.zeros(window.shape, bool)
        # Cells that were ever cleanable, without the edge strip.
        self._counted = np.zeros(window.shape, bool)
        self._all_passes = create_grid(window, self._cleanable, self._tool.reach_m)
        self._this_pass = self._all_passes  # The same grid until a second pass begins.
        self._finder = UnreachableRegionFinder(costmap)
        self._unreachable = UnreachableRegions(self.reached.copy(), self.reached.copy())
        self._blocked = np.zeros(window.shape, bool)
        self.revision = 0  # Incremented by each `update_reachability`.

    def record_trail(self, trail: Floats) -> None:
        """Mark the floor under the driven `trail` (n, 2) as cleaned, where the tool was on."""
        trail = self._zone.clip_trail(trail)
        rasterise_path(self._all_passes, trail, 1)
        if self._this_pass is not self._all_passes:
            rasterise_path(self._this_pass, trail, 1)

    def begin_pass(self, window: GridWindow, cells: Mask, trail: Floats) -> None:
        """Start another pass over `cells`, a mask on `window`, with `trail` already driven."""
        self._this_pass = self._this_pass._replace(passes=self._this_pass.passes.copy())
        self._this_pass.passes[self._costmap.window.get_slices(window)][cells] = 0
        rasterise_path(self._this_pass, self._zone.clip_trail(trail), 1)

    @property
    def map_reachable(self) -> Mask:
        """The lattice cells that the robot could reach on the static map."""
        return self._finder.find_map_reachable(self.reached)

    def update_reachability(self, point: Floats) -> bool:
        """Recompute what is reachable from `point`. Return False if no usable state is near it."""
        lattice = self._costmap.lattice
        if (state := int(lattice.find_nearest_states(self._costmap.field, point)[0])) < 0:
            return False
        self.reachable, self.revision = lattice.find_reachable_states(state), self.revision + 1
        self.reached[lattice.rows, lattice.columns] = self.reachable
        self.has_clearance[lattice.rows, lattice.columns] = (
            lattice.clearance_m >= self._edge_clearance_m
        )
        previous = self._unreachable
        self._unreachable = self._finder.classify_regions(self.reached, self.has_clearance)
        if not np.array_equal(previous.blocked, self._unreachable.blocked):
            self._blocked = self._sweep_lattice_cells(self._unreachable.blocked)
            self._blocked &= self._find_countable_cells(self._costmap.window)
        return True

    def build_tour_field(self) -> DistanceField:
        """Return the distance field for tour planning, with a penalty just outside the zone.

        A path there would appear to clean the zone's edge, although the tool is off.
        """
        field, slowdown = self._costmap.field, self._costmap.slowdown
        if slowdown.max() > 1:  # Speed-limited floor must be cleaned just as thoroughly.
            field = field._replace(pace_s_m=field.pace_s_m / slowdown)
        if self._zone.is_whole_floor:
            return field
        return field._replace(
            pace_s_m=field.pace_s_m * (1 + _BESIDE_ZONE_PENALTY * self._beside_zone)
        )

    def find_drivable_cells(self, window: GridWindow, clearance_m: float) -> Mask:
        """Return the reachable, requested cells of `window` that have at least `clearance_m`.

        `window` must consist of whole lattice cells.
        """
        slices = self._costmap.window.get_slices(window)
        cells = self.reached[self._costmap.lattice.window.get_slices(window.coarsen(COARSE))]
        has_clearance = self._costmap.field.clearance_m[slices] >= clearance_m
        return np.asarray(
            has_clearance & upsample_mask(cells, COARSE) & self.requested_cells[slices]
        )

    def update_reachable_cells(self, window: GridWindow) -> Mask:
        """Update which cells of `window` the tool can reach. Return those left in this pass."""
        costmap = self._costmap
        wider = costmap.window.intersection(window.pad(self._border_cells * COARSE))
        slices = costmap.window.get_slices(window)
        centres = self.find_drivable_cells(wider, self._edge_clearance_m)
        swept = self._tool.rasterise_sweep(wider, centres)
        self._cleanable[slices] = swept[wider.get_slices(window)] & self.requested_cells[slices]
        self._counted[slices] |= self._cleanable[slices] & self._find_countable_cells(window)
        return np.asarray(self._cleanable[slices] & (self._this_pass.passes[slices] == 0))

    def measure_coverage_m2(self) -> tuple[float, float]:
        """Return the requested floor's cleaned area and uncleaned (reachable or blocked) area."""
        return self._measure_box_m2(np.s_[:, :], True)

    def compute_mean_slowdown(self) -> float:
        """Return the factor by which speed limits lengthen the cleaning of the remaining floor."""
        samples = np.s_[COARSE // 2 :: COARSE, COARSE // 2 :: COARSE]
        left = self._cleanable[samples] & (self._this_pass.passes[samples] == 0)
        return float(self._costmap.slowdown[left].mean()) if left.any() else 1.0

    def compute_statistics(
        self, window: GridWindow, cells: Mask, coarse: Mask
    ) -> CoverageStatistics:
        """Return statistics for `cells`, a mask on `window`. `coarse` masks their lattice cells."""
        fine = self._costmap.window.get_slices(window)
        box = self._costmap.lattice.window.get_slices(window.coarsen(COARSE))
        left = cells & (self._this_pass.passes[fine] == 0)
        has_clearance = coarse & self.has_clearance[box]
        unreached, cost = has_clearance & ~self.reached[box], self._costmap.cost[fine]
        return CoverageStatistics(
            *self._measure_box_m2(fine, cells),
            float(np.count_nonzero(self.find_uncleaned_interior(window) & cells) * CELL_M2),
            _measure_patches_m2(self._cleanable[fine] & left),
            _measure_patches_m2(self._blocked[fine] & left),
            int(np.count_nonzero(has_clearance & self.reached[box])),
            int(np.count_nonzero(unreached)),
            int(
                np.count_nonzero(
                    unreached & (self._all_passes.passes[fine][::COARSE, ::COARSE] > 0)
                )
            ),
            bool(
                unreached.any()
                and self._finder.find_map_reachable(self.reached, box)[unreached].any()
            ),
            bool(((cost > 0) & (cost < np.inf) & cells).any()),
        )

    def find_uncleaned_interior(self, window: GridWindow, committed: Floats | None = None) -> Mask:
        """Return the floor in `window` that no pass has cleaned, without its outermost cells.

        The path `committed`, if given, counts as driven.
        """
        fine, grid = self._costmap.window.get_slices(window), crop_grid(self._all_passes, window)
        if committed is not None:  # The robot is committed to this path.
            rasterise_path(grid, committed, 1)
        inner = _erode_mask(self._cleanable[fine] & self._counted[fine] | self._blocked[fine])
        return np.asarray(inner & (grid.passes == 0))

    def get_reachable_positions(self, window: GridWindow, cells: Mask) -> Floats:
        """Return the reachable positions (n, 2) in `cells`, a mask on the lattice `window`."""
        lattice = self._costmap.lattice
        box = lattice.window.get_slices(window)
        return np.asarray(lattice.positions[lattice.states[box][cells & self.reached[box]]])

    def find_gained_patches(self, window: GridWindow, centres: Mask, extra_centres: Mask) -> Mask:
        """Return the uncleaned patches swept from `extra_centres` but not from `centres`.

        Both are masks of robot positions on `window`. Only floor that the lidar has seen counts.
        """
        fine = self._costmap.window.get_slices(window)
        gained = self._tool.rasterise_sweep(window, extra_centres & self.requested_cells[fine])
        gained &= ~self._tool.rasterise_sweep(window, centres)
        target = (
            self.requested_cells[fine]
            & self._costmap.seen[fine]
            & (self._all_passes.passes[fine] == 0)
        )
        return _remove_slivers(gained & target)

    def find_blocked_cells(self) -> Mask:
        """Return the lattice cells of each blocked region with more than slivers left to clean."""
        left = downsample_any(
            _remove_slivers(self._blocked & (self._all_passes.passes == 0)), COARSE
        )
        labels = label_components(self._unreachable.blocked)[0]
        return np.asarray(np.isin(labels, labels[left]) & self._unreachable.blocked)

    def measure_patches_m2(self) -> float:
        """Return the area of the reachable floor that is uncleaned, without slivers."""
        return _measure_patches_m2(self._cleanable & (self._all_passes.passes == 0))

    def get_floor_states(self) -> Raster:
        """Return a raster with the `FloorState` of each requested cell, and NaN elsewhere."""
        costmap, done = self._costmap, self._all_passes.passes > 0
        possible = self._tool.rasterise_sweep(
            costmap.window, upsample_mask(self.map_reachable, COARSE)
        )
        states = np.full(self._cleanable.shape, np.nan, np.float32)
        states[costmap.mapped] = FloorState.UNREACHABLE
        covered = costmap.mapped & (costmap.cost > 0) & possible
        states[covered | self._sweep_lattice_cells(self._unreachable.covered)] = FloorState.COVERED
        gap = 2 * round(self._tool_gap_m / CELL_M) + 1
        assumed = ndimage.maximum_filter(costmap.cost == ASSUMED_COST, max(gap, 1))
        states[assumed & (costmap.cost <= ASSUMED_COST)] = FloorState.ASSUMED
        states[self._blocked | self._cleanable] = FloorState.SKIPPED
        states[_remove_slivers(self._blocked & ~done)] = FloorState.SHUT_OFF
        states[_remove_slivers(self._cleanable & ~done)] = FloorState.NOT_REACHED
        states[done] = FloorState.CLEANED
        states[~self.requested_cells] = np.nan
        stride = _REPORT_STRIDE
        return Raster(costmap.window.coarsen(stride), states[::stride, ::stride].copy())

    @property
    def _edge_clearance_m(self) -> float:
        return self._costmap.field.edge_clearance_m - _CONTOUR_OFFSET_M

    @property
    def _tool_gap_m(self) -> float:
        """The distance between the tool and an edge that the robot follows."""
        return self._edge_clearance_m - self._tool.width_m / 2

    def _measure_box_m2(self, box: tuple[slice, slice], cells: Mask | bool) -> tuple[float, float]:
        done = self._all_passes.passes[box] > 0
        counted = self._counted[box]
        blocked = self._blocked[box]
        cleaned = np.count_nonzero((counted | blocked) & done & cells)
        left = np.count_nonzero((self._cleanable[box] & counted | blocked) & ~done & cells)
        return float(cleaned * CELL_M2), float(left * CELL_M2)

    def _find_countable_cells(self, window: GridWindow) -> Mask:
        clearance_m = self._costmap.field.clearance_m[self._costmap.window.get_slices(window)]
        return np.asarray(clearance_m >= self._tool_gap_m + _UNCOUNTED_M)

    def _sweep_lattice_cells(self, cells: Mask) -> Mask:
        """Return the requested floor that the tool would clean from the lattice `cells`."""
        costmap = self._costmap
        centres = upsample_mask(cells, COARSE) & (
            costmap.field.clearance_m >= self._edge_clearance_m
        )
        swept = self._tool.rasterise_sweep(costmap.window, centres & self.requested_cells)
        return np.asarray(swept & self.requested_cells)


def _measure_patches_m2(cells: Mask) -> float:
    return float(np.count_nonzero(_remove_slivers(cells)) * CELL_M2) if cells.any() else 0.0


def _remove_slivers(cells: Mask) -> Mask:
    """Return the morphological opening of `cells`. Shifts are ten times as fast as SciPy."""
    for operator in (np.logical_and, np.logical_or):
        cells = np.pad(cells, _SLIVER_CELLS // 2, "edge")
        for _ in range(_SLIVER_CELLS - 1):
            cells = operator(cells[1:], cells[:-1])
            cells = operator(cells[:, 1:], cells[:, :-1])
    return cells


def _erode_mask(cells: Mask) -> Mask:
    """Return the `cells` whose four neighbours are set too."""
    padded = np.pad(cells, 1)
    return cells & padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2]
