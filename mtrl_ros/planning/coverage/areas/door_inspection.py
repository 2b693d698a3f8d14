"""Plans visits to the doors of deferred areas, to see whether they have opened."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY
from mtrl_ros.mapping.components import label_components
from mtrl_ros.planning.costmap.costmap import Costmap
from mtrl_ros.planning.coverage.areas.floor import AreaFloor
from mtrl_ros.planning.coverage.tracker import CoverageTracker

# Within this distance of its viewpoint, the lidar sees through an open door.
_INSPECTED_RADIUS_M = 0.45
_STALE_FRACTION = 0.2  # An inspection is stale after this fraction of the elapsed working time.
_SAME_DOOR_M = 0.5
_DILATION_CELLS = 3  # The search through a door extends this far beyond the shortest path.


@dataclass
class _Door:
    """The door of a deferred area, and the time of its last inspection."""

    viewpoint: Floats  # In front of the door.
    inspected_s: float = -math.inf
    is_skipped: bool = False  # For the rest of this round.


class DoorInspectionPlanner:
    """Inspects each door at most once per round. Passing it while cleaning also counts."""

    def __init__(self, costmap: Costmap, tracker: CoverageTracker) -> None:
        self._costmap, self._tracker = costmap, tracker
        self._doors: list[_Door] = []
        self._began_s: float | None = None
        self._now_s = 0.0
        self.has_new_door = False  # Set when a door is added to the list.

    def set_deferred_areas(self, floors: list[AreaFloor]) -> None:
        """Replace the door list by the doors of `floors`, the areas that are closed now."""
        viewpoints = [viewpoint for floor in floors for viewpoint in self._find_viewpoints(floor)]
        old_doors, self._doors = self._doors, []
        for viewpoint in viewpoints:
            matches = (
                other
                for other in (*self._doors, *old_doors)
                if math.dist(other.viewpoint, viewpoint) < _SAME_DOOR_M
            )
            door = next(matches, None) or _Door(viewpoint)
            door.viewpoint = viewpoint
            if not any(door is other for other in self._doors):
                self._doors.append(door)
                self.has_new_door |= not any(door is other for other in old_doors)

    def begin_round(self) -> None:
        """Make the doors that were inspected or skipped in this round eligible again."""
        for door in self._doors:
            door.is_skipped = False

    def on_pose(self, position: Floats, now_s: float) -> None:
        """Mark the doors near the robot's `position` as inspected at `now_s`."""
        self._began_s, self._now_s = now_s if self._began_s is None else self._began_s, now_s
        for door in self._doors:
            if math.dist(door.viewpoint, position) < _INSPECTED_RADIUS_M:
                door.inspected_s, door.is_skipped = now_s, True

    def find_next_viewpoint(self, position: Floats) -> Floats | None:
        """Return the viewpoint nearest to `position` that is due for inspection, or None."""
        stale_s = self._now_s - _STALE_FRACTION * (self._now_s - (self._began_s or 0.0))
        due = [
            door.viewpoint
            for door in self._doors
            if door.inspected_s < stale_s and not door.is_skipped
        ]
        return min(due, key=lambda viewpoint: math.dist(viewpoint, position), default=None)

    def skip_viewpoint(self, viewpoint: Floats) -> None:
        """Skip the unreachable `viewpoint` for the rest of this round."""
        for door in self._doors:
            door.is_skipped |= door.viewpoint is viewpoint

    def _find_viewpoints(self, floor: AreaFloor) -> list[Floats]:
        """Return where the static map's paths from the blocked `floor` meet the reachable floor."""
        lattice, tracker = self._costmap.lattice, self._tracker
        reached, unreached = tracker.reached, tracker.map_reachable & ~tracker.reached
        behind = floor.to_lattice_mask(self._costmap) & tracker.find_blocked_cells()
        if not behind.any():  # The floor is too small to count as blocked.
            behind = floor.to_lattice_mask(self._costmap) & unreached & tracker.has_clearance
        frontier = unreached & ndimage.binary_dilation(reached, EIGHT_CONNECTIVITY)
        count = 0
        while not (behind & frontier).any() and count < (count := int(behind.sum())):
            behind = ndimage.binary_dilation(behind, EIGHT_CONNECTIVITY, _DILATION_CELLS, unreached)
        behind = ndimage.binary_dilation(behind, EIGHT_CONNECTIVITY, _DILATION_CELLS, unreached)
        fronts, count = label_components(
            reached & ndimage.binary_dilation(behind, EIGHT_CONNECTIVITY)
        )
        viewpoints = []
        for front in range(1, count + 1):
            positions = lattice.positions[lattice.states[fronts == front]]
            viewpoints.append(positions[np.hypot(*(positions - positions.mean(axis=0)).T).argmin()])
        return viewpoints
