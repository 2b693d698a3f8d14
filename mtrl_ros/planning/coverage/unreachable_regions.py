"""Classifies unreachable floor as blocked today, covered by furniture, or never reachable."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Ints, Mask
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY
from mtrl_ros.mapping.bounds.reachability import label_floor_components
from mtrl_ros.mapping.cells import COARSE
from mtrl_ros.mapping.components import label_components
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.costmap.lattice import STEP_M

# Unobserved floor with a larger mean depth behind its occluder is a room, and not furniture.
_MAX_FURNITURE_DEPTH_M = 1.0
# An enclosed region smaller than both this area and this fraction of the floor counts as covered.
_MIN_BLOCKED_M2, _MIN_BLOCKED_FRACTION = 1.0, 0.1


class UnreachableRegions(NamedTuple):
    """Lattice cells with enough clearance that are reachable on the static map, but not today."""

    blocked: Mask
    covered: Mask  # Inside furniture, or in a small region behind it.


class UnreachableRegionFinder:
    """Compares what the robot can reach today with what it could reach on the static map."""

    def __init__(self, costmap: Costmap) -> None:
        self._costmap, self._revision = costmap, -1
        self._labels: Ints = np.zeros(costmap.lattice.window.shape, np.int32)
        self._seeds: Mask = np.zeros(costmap.lattice.window.shape, bool)

    def find_map_reachable(self, reached: Mask, box: tuple[slice, slice] = np.s_[:, :]) -> Mask:
        """Return the lattice cells in `box` that the static map connects to the `reached` cells.

        A robot that is boxed in beside a wall may reach no open floor. The last `reached` cells
        that had some are used then.
        """
        costmap = self._costmap
        if self._revision != costmap.map_revision:
            self._labels = label_floor_components(costmap.mapped, costmap.field.edge_clearance_m)
            self._revision = costmap.map_revision
        if self._labels[reached].any():
            self._seeds = reached.copy()
        is_connected = np.zeros(self._labels.max() + 1, bool)
        is_connected[self._labels[self._seeds]] = True
        return np.asarray(is_connected[self._labels[box]] & (self._labels[box] > 0))

    def classify_regions(self, reached: Mask, has_clearance: Mask) -> UnreachableRegions:
        """Classify the lattice cells that are in `has_clearance` but not in `reached`."""
        blocked, covered = np.zeros((2, *reached.shape), bool)
        if not (has_clearance & ~reached).any():
            return UnreachableRegions(blocked, covered)
        mapped = self.find_map_reachable(reached)
        labels = label_components(has_clearance & ~reached)[0]
        seen = self._costmap.seen[::COARSE, ::COARSE]
        min_blocked_m2 = min(
            _MIN_BLOCKED_M2, _MIN_BLOCKED_FRACTION * np.count_nonzero(mapped) * STEP_M**2
        )
        reach_cells = round(self._costmap.robot.tool.reach_m / STEP_M - 0.01)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            near = tuple(
                slice(max(side.start - reach_cells - 1, 0), side.stop + reach_cells + 1)
                for side in box
            )
            region = labels[near] == label
            if not (region & mapped[near]).any():
                continue
            front = (
                ndimage.binary_dilation(region, EIGHT_CONNECTIVITY)
                & ~has_clearance[near]
                & mapped[near]
            )
            is_deep = region.sum() * STEP_M > _MAX_FURNITURE_DEPTH_M * front.sum()
            floor_m2 = ndimage.maximum_filter(region, 2 * reach_cells + 1).sum() * STEP_M**2
            is_floor = floor_m2 >= min_blocked_m2 and (is_deep or seen[near][region].mean() > 0.5)
            (blocked if is_floor else covered)[near] |= region
        return UnreachableRegions(blocked, covered)
