"""Observes whether remembered doors are open or closed, and detects newly blocked passages."""

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Floats, Mask
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY, Raster
from mtrl_ros.mapping.cells import COARSE, downsample_any
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.doors import MIN_SEEN_FRACTION, count_doors, rasterise_doors
from mtrl_ros.planning.costmap.costmap import Costmap

_WALL_TOLERANCE_M = 0.08  # More than a wall's apparent offset between the map and the scans.
# Fraction of an open door's cells that may be blocked, since the robot may not fit beside a wall.
_MAX_BLOCKED_FRACTION = 0.1
# A cell is on a passage's centre line if its clearance is within the tolerance of the maximum in a
# window of this many cells.
_RIDGE_CELLS, _RIDGE_TOLERANCE_M = 5, 0.02
_OPEN_CLEARANCE_M = 0.4  # Floor with this clearance always counts as a centre line.
# The distance within which a detour around an obstacle is sought, and the smallest floor that
# counts as one of its sides.
_DETOUR_CELLS, _MIN_SIDE_CELLS = 15, 100
_MIN_SEEN_PASSABLE_FRACTION = 0.75  # Of a partly blocked door's passable cells, to count as open.
_Box = tuple[slice, ...]


class DoorObservations:
    """The observed state of each remembered door.

    `door_states` has 1 for closed, 0 for open and NaN for unobserved. `labels` has each lattice
    cell's door, or -1.
    """

    def __init__(self, costmap: Costmap, cells: Floats) -> None:
        self._costmap = costmap
        self.labels = rasterise_doors(cells, costmap.lattice.window)
        self.door_states = np.full(count_doors(cells), np.nan)
        rows, columns = np.nonzero(self.labels >= 0)
        self._door_by_cell = self.labels[rows, columns]
        self._centres = COARSE * rows + COARSE // 2, COARSE * columns + COARSE // 2
        self._boxes = ndimage.find_objects(self.labels + 1, len(self.door_states))
        # By door: the passable cells when `_is_cut` was last computed.
        self._passable_counts: np.ndarray = np.zeros(len(self.door_states))
        self._is_cut = np.zeros(len(self.door_states), bool)

    def update_states(self) -> None:
        """Recompute `door_states` from the costmap."""
        if not len(self._door_by_cell):
            return
        costmap = self._costmap
        seen = costmap.seen[self._centres]
        blocked = (
            costmap.field.clearance_m[self._centres]
            < costmap.field.min_clearance_m - _WALL_TOLERANCE_M
        )
        passable = costmap.field.clearance_m[self._centres] >= costmap.field.min_clearance_m
        cell_counts, seen_cells, blocked_cells, passable_cells, seen_passable = (
            np.bincount(self._door_by_cell, weights, len(self.door_states))
            for weights in (None, seen, blocked, passable, seen & passable)
        )
        clear = blocked_cells <= _MAX_BLOCKED_FRACTION * cell_counts
        for door in np.flatnonzero(
            (passable_cells != self._passable_counts) | (~clear & ~self._is_cut)
        ).tolist():
            padded_box = _pad_box(self._boxes[door])
            self._is_cut[door] = (
                not clear[door]
                and _count_sides(self.labels[padded_box] == door, self._find_passable(padded_box))
                != 1
            )
        self._passable_counts = passable_cells
        # A half-observed closed door appears passable until the rest is observed.
        is_open = np.where(
            clear,
            seen_cells > MIN_SEEN_FRACTION * cell_counts,
            seen_passable > _MIN_SEEN_PASSABLE_FRACTION * passable_cells,
        )
        self.door_states = np.select(
            [self._is_cut & (seen_cells > 0), is_open & ~self._is_cut], [1, 0], np.nan
        )

    def detect_blocked_passages(self, mapped: Raster) -> Raster:
        """Return 1 where an obstacle cuts a passage of `mapped`, and 0 where the robot would fit.

        Other cells, and unobserved ones, are NaN.
        """
        costmap, window = self._costmap, self._costmap.lattice.window
        full_box = np.s_[0 : window.rows, 0 : window.columns]
        clearance_m = self._get_max_clearance(full_box)
        passable = self._find_passable(full_box)
        min_clearance_m = costmap.field.min_clearance_m
        seen = costmap.seen[COARSE // 2 :: COARSE, COARSE // 2 :: COARSE]
        closed = np.where(passable & seen, np.float32(0), np.float32(np.nan))
        closed[self.labels >= 0] = self.door_states[self._door_by_cell]
        half = window.subdivide(2)
        mapped_m = (
            ndimage.distance_transform_edt(mapped.sample_window(half, 1) == 0) - 0.5
        ) * half.cell_m
        mapped_m = np.minimum(_downsample_max(mapped_m, 2), _OPEN_CLEARANCE_M)
        blocked = ~passable & (
            mapped_m >= np.maximum(min_clearance_m + 0.01, clearance_m + _WALL_TOLERANCE_M)
        )
        # A pose error blocks strips along the walls, but not a passage's centre line.
        on_ridge = mapped_m >= ndimage.maximum_filter(mapped_m, _RIDGE_CELLS) - _RIDGE_TOLERANCE_M
        labels = label_components(
            ndimage.binary_dilation(blocked & on_ridge, EIGHT_CONNECTIVITY, 2, blocked)
        )[0]
        lidar_hits = downsample_any(costmap.seen & (costmap.field.clearance_m == 0), COARSE)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            padded_box = _pad_box(box)
            cells = labels[padded_box] == label
            if (
                lidar_hits[padded_box][cells].any()
                and _count_sides(cells, passable[padded_box]) > 1
            ):
                closed[padded_box][cells] = 1
        return Raster(window, closed)

    def _find_passable(self, box: _Box) -> Mask:
        return self._get_max_clearance(box) >= self._costmap.field.min_clearance_m + 0.01

    def _get_max_clearance(self, box: _Box) -> Floats:
        """Return the maximum clearance in metres within each lattice cell of `box`."""
        fine = tuple(slice(COARSE * side.start, COARSE * side.stop) for side in box)
        return _downsample_max(self._costmap.field.clearance_m[fine], COARSE)


def _downsample_max(fine: Floats, factor: int) -> Floats:
    rows = fine.reshape(-1, factor, fine.shape[1]).max(axis=1)
    return np.asarray(np.maximum.reduce([rows[:, i::factor] for i in range(factor)]))


def _pad_box(box: _Box) -> _Box:
    pad = _DETOUR_CELLS
    return tuple(slice(max(side.start - pad, 0), side.stop + pad) for side in box)


def _count_sides(obstacle: Mask, passable: Mask) -> int:
    """Count the `passable` components next to `obstacle`, except small enclosed ones."""
    labels = label_components(passable)[0]
    sides = np.setdiff1d(labels[ndimage.binary_dilation(obstacle, EIGHT_CONNECTIVITY, 2)], [0])
    reaches_border = np.isin(sides, np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    return int((reaches_border | (np.bincount(labels.ravel())[sides] >= _MIN_SIDE_CELLS)).sum())
