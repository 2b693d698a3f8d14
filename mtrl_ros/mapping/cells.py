"""The per-cell evidence of the occupancy grid, and its flag bits."""

from typing import NamedTuple

import numpy as np

from mtrl_ros.common.arrays import Floats, Ints, Mask
from mtrl_ros.common.raster import GridWindow

# Bits of `EvidenceGrid.flags`. These are set during a stage:
SEEN = 1  # A beam ended in the cell or crossed it.
CONFIRMED_FREE = 2  # The cell's log-odds have reached their lower limit.
PASSED = 4  # The body has passed over the cell.
BRUSHED = 8  # The tool has passed over the cell.
LOW_OBSTACLE = 16  # Estimated to hold an obstacle that the lidar cannot see.
EXPIRED_ONCE = 32  # A transient obstacle in the cell has already been cleared once.
MAP_BLOCKED = 64  # The lidar sees through the cell, but it is not floor on the map.
VACATED = 128  # Mapped furniture has been removed, so the cell counts as floor.
# These are set from the map, the keepout mask and the priors:
OFF_MAP = 256  # The map shows no floor.
PARTITION = 512  # never furniture: a filled block, or a thin wall with floor on both sides
REMEMBERED = 1024  # The lidar has usually had a return here in earlier sessions.
KEEPOUT = 2048
FORBIDDEN = 4096  # In a keepout zone, or too far from the mapped floor.
# These are set from the cameras:
CAMERA_HIT = 8192  # A camera has detected an obstacle that the lidar does not show.
RECENT_CAMERA_HIT = 16384  # That detection was within the last few seconds.
BLOCKING = LOW_OBSTACLE | MAP_BLOCKED | FORBIDDEN | CAMERA_HIT
ALL_FLAGS = 0xFFFF  # `flags &= ALL_FLAGS ^ bits` clears `bits`.

# Bits of `EvidenceGrid.tile_flags`.
NEEDS_CLEARANCE = 1  # The tile's clearance must be recomputed.
NEEDS_SEND = 2  # The planner has not received the tile's latest state.

# Channels of `EvidenceGrid.hits`: the total weight of the beams that ended in the cell, and the
# weighted sums of their offsets from its centre, in cells.
HIT_WEIGHT, HIT_X, HIT_Y = range(3)

COARSE = 4  # Grid cells per side of one cell of the planner's lattice.
SOLID_ODDS, FREE_ODDS = 3, -1  # Initial log-odds. Three misses or one hit override them.


class EvidenceGrid(NamedTuple):
    """The evidence on one window of `CELL_M` cells. Arrays are (rows, columns) unless noted."""

    odds: Ints  # Integer log-odds; above 0 where the lidar would have a return.
    hits: Floats  # (rows, columns, 3): HIT_WEIGHT, HIT_X and HIT_Y
    last_scan: Ints  # Number of the last scan that changed the cell.
    flags: Ints  # The bits from SEEN to RECENT_CAMERA_HIT.
    tile_flags: Ints  # (rows / TILE, columns / TILE): NEEDS_CLEARANCE and NEEDS_SEND.


def copy_evidence(
    old_window: GridWindow, old: EvidenceGrid, window: GridWindow, cells: EvidenceGrid
) -> None:
    """Copy the sensed evidence from `old`, on `old_window`, into `cells`, on `window`."""
    overlap = window.intersection(old_window)
    source, target = old_window.get_slices(overlap), window.get_slices(overlap)
    np.copyto(cells.odds[target], old.odds[source], where=old.flags[source] & SEEN > 0)
    cells.hits[target] = old.hits[source]
    cells.last_scan[target] = old.last_scan[source]
    cells.flags[target] |= old.flags[source] & (
        SEEN | CONFIRMED_FREE | PASSED | BRUSHED | EXPIRED_ONCE | VACATED
    )


def reset_evidence(cells: EvidenceGrid) -> None:
    """Weaken the scan evidence in `cells` until it is as easy to override as the map."""
    cells.odds.clip(FREE_ODDS, SOLID_ODDS, out=cells.odds)
    cells.hits[cells.last_scan > 0] = 0
    cells.flags[:] &= ALL_FLAGS ^ CONFIRMED_FREE


def upsample_mask(mask: Mask, factor: int) -> Mask:
    """Return `mask` with each cell repeated `factor` times along both axes."""
    return mask.repeat(factor, axis=0).repeat(factor, axis=1)


def downsample_any(mask: Mask, factor: int) -> Mask:
    """Return whether any cell of `mask` is set in each block of `factor` by `factor` cells."""
    rows = mask.reshape(-1, factor, mask.shape[1]).any(axis=1)
    return np.asarray(rows.reshape(rows.shape[0], -1, factor).any(axis=2))
