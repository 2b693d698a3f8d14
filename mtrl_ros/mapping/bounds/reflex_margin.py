"""Keeps a base that reverses by itself after a bump that far from keepouts and cliffs.

The reflex cannot be stopped or steered, and a low obstacle may be anywhere, so only distance helps.
"""

import math

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.geometry import Pose
from mtrl_ros.mapping.cells import NEEDS_SEND, EvidenceGrid, downsample_any
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.update import CELL_M, INFERRED_COST, TILE, TileSelection

_MIN_REFLEX_M = 0.055  # the driver's own back-off, with the pose's error, is shorter
_MAX_REFLEX_M = 0.2  # over iRobot's 0.15 m and the braking distance; more is a pose error
_REFLEX_TIMEOUT_S = 2.5  # braking, and that distance at 0.1 m/s
_MAX_TURN_RAD = 0.15  # a reflex reverses straight, so the driver has taken over by then


class ReflexEstimator:
    """Measures from the scans' poses how far the base reverses after a contact."""

    def __init__(self) -> None:
        self.distance_m = 0.0  # the longest reflex so far; 0 if there has been none
        self.contact_s = -math.inf  # the time of the latest contact
        self._contact_pose: Pose | None = None  # None outside a measurement

    def on_contact(self, time_s: float, pose: Pose) -> None:
        """Start a measurement from a contact at `time_s` (s), with the robot at `pose`."""
        self.contact_s, self._contact_pose = time_s, pose

    def add_pose(self, time_s: float, pose: Pose) -> bool:
        """Add the robot's `pose` at `time_s` (s). Return whether a reflex has moved it there."""
        if self._contact_pose is None:
            return False
        offset = self._contact_pose.inverse().compose(pose)
        if abs(time_s - self.contact_s) > _REFLEX_TIMEOUT_S or abs(offset.yaw) > _MAX_TURN_RAD:
            self._contact_pose = None
        elif offset.x > 0:  # the contact's pose was that of an earlier scan
            self._contact_pose = pose
        elif _MIN_REFLEX_M < -offset.x < _MAX_REFLEX_M:
            self.distance_m = max(self.distance_m, -offset.x)
            return True
        return False


class ReflexMargin:
    """A margin around the hazards of one grid, on top of the `edge_gap_m` that paths keep anyway.

    It has the cost of an inferred obstacle, so the planner still takes a passage that it closes.
    """

    def __init__(self, cells: EvidenceGrid, edge_gap_m: float, reach_tiles: int) -> None:
        """`reach_tiles` is the distance, in tiles, up to which clearances are computed."""
        self._cells, self._edge_gap_m, self._reach_tiles = cells, edge_gap_m, reach_tiles
        self._clearance_m: Floats | None = None  # to the margin; None while there is none
        self.width_cells = 0

    def compute_width(self, reflex_m: float) -> int:
        """Return the width in cells for a reflex of `reflex_m` metres."""
        # Clearance is measured to cell centres, and a hazard's cells cover all of it.
        return max(math.ceil((reflex_m - self._edge_gap_m) / CELL_M - 0.5), 0)

    def rasterise_margin(self, hazards: Mask, width_cells: int) -> None:
        """Set a margin of `width_cells` around the cells of `hazards`, and flag its tiles."""
        self.width_cells = width_cells
        if not (width_cells and hazards.any()):
            return
        if self._clearance_m is None:
            self._clearance_m = np.full(hazards.shape, np.inf, np.float32)
        size = 2 * (self._reach_tiles + math.ceil(width_cells / TILE)) + 1
        near_tiles = ndimage.maximum_filter(downsample_any(hazards, TILE), size)
        self._cells.tile_flags[near_tiles] |= NEEDS_SEND
        for tile_box in ndimage.find_objects(label_components(near_tiles)[0]):
            box = tuple(slice(side.start * TILE, side.stop * TILE) for side in tile_box)
            clearance_m = (ndimage.distance_transform_edt(~hazards[box]) - width_cells) * CELL_M
            np.minimum(self._clearance_m[box], clearance_m.clip(0), out=self._clearance_m[box])

    def apply_to_tiles(self, selection: TileSelection, clearance_m: Floats, cost: Floats) -> None:
        """Add the margin, in place, to the `clearance_m` and `cost` of the tiles of `selection`."""
        if self._clearance_m is not None:
            margin_clearance_m = selection.read(self._clearance_m)
            np.minimum(clearance_m, margin_clearance_m, out=clearance_m)
            np.maximum(cost, np.float32(INFERRED_COST), out=cost, where=margin_clearance_m == 0)
