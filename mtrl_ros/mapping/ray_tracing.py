"""Traces the beams of a scan through the evidence grid.

Positions in these kernels are in cells from the window's corner.
"""

import math

from mtrl_ros.common.arrays import Floats, Ints
from mtrl_ros.common.kernels import kernel, lean_kernel, unsigned
from mtrl_ros.common.records.sensing import RANGE_NOISE_PER_M
from mtrl_ros.mapping.cells import (
    CONFIRMED_FREE,
    HIT_WEIGHT,
    HIT_X,
    HIT_Y,
    NEEDS_CLEARANCE,
    NEEDS_SEND,
    SEEN,
    EvidenceGrid,
)
from mtrl_ros.mapping.update import CELL_M, TILE

# The limits of the log-odds, and the increment for a hit. A miss subtracts only 1, so that thin
# legs persist.
MIN_ODDS, _MAX_ODDS, _HIT_ODDS = -6, 9, 3
_MAX_WEIGHT = 40.0  # Older hits decay beyond this weight, so that an edge can shift.
_HALF_WEIGHT_CELLS = 1.2 / CELL_M  # Distant hits weigh less, as they magnify heading errors.
_NOISE_CELLS = 0.03 / CELL_M  # A beam clears no cell this close to its end.
_NOISE_SIGMAS = 3.0  # A range error within this many standard deviations is noise.
_FRACTION_BITS = 32
_FIXED_ONE = 1 << _FRACTION_BITS


@lean_kernel
def _is_range_noise(
    cells: EvidenceGrid, origins: Floats, ends: Floats, beam: int, length: float
) -> bool:
    """Return whether a known edge lies behind the end of `beam`, within its range noise."""
    x, y = ends[beam, 0], ends[beam, 1]
    dx, dy = (x - origins[beam, 0]) / length, (y - origins[beam, 1]) / length
    for step in range(1, int(_NOISE_SIGMAS * RANGE_NOISE_PER_M * length) + 1):
        row, column = int(y + dy * step), int(x + dx * step)
        if not (0 <= row < cells.odds.shape[0] and 0 <= column < cells.odds.shape[1]):
            break
        if cells.odds[row, column] > 0:
            return True
    return False


@kernel
def add_hits(
    cells: EvidenceGrid,
    scan_number: int,
    origins: Floats,
    ends: Floats,
    ranges: Floats,
    new_cells: Ints,
) -> int:
    """Add a hit to `cells` at the end of each beam.

    Args:
        cells: The grid to update.
        scan_number: Identifies the scan, which changes each cell's log-odds at most once.
        origins: The beams' origins (n, 2), in cells.
        ends: The beams' ends (n, 2), in cells.
        ranges: The beams' lengths (n,), in cells.
        new_cells: Output (n, 2): the row and column of CONFIRMED_FREE cells that became solid.

    Returns:
        The number of rows written to `new_cells`.
    """
    odds, hits, last_scan, flags, tile_flags = cells
    count = 0
    for beam in range(len(ranges)):
        x, y = ends[beam, 0], ends[beam, 1]
        if not (1 <= x < odds.shape[1] - 1 and 1 <= y < odds.shape[0] - 1):
            continue
        row, column = int(y), int(x)
        if odds[row, column] <= 0 and _is_range_noise(cells, origins, ends, beam, ranges[beam]):
            continue
        weight = 1 / (1 + (ranges[beam] / _HALF_WEIGHT_CELLS) ** 2)
        old_weight = hits[row, column, HIT_WEIGHT]
        decay = min(1.0, (_MAX_WEIGHT - weight) / max(old_weight, 1e-6))
        hits[row, column, HIT_WEIGHT] = old_weight * decay + weight
        hits[row, column, HIT_X] = hits[row, column, HIT_X] * decay + weight * (x - column - 0.5)
        hits[row, column, HIT_Y] = hits[row, column, HIT_Y] * decay + weight * (y - row - 0.5)
        for threshold in (2.0, 8.0, 30.0):  # The edge's error about halves at each threshold.
            if old_weight < threshold <= old_weight + weight:
                tile_flags[row // TILE, column // TILE] |= NEEDS_CLEARANCE
        if last_scan[row, column] == scan_number:
            continue
        last_scan[row, column] = scan_number
        was_free = odds[row, column] <= 0
        odds[row, column] = min(odds[row, column] + _HIT_ODDS, _MAX_ODDS)
        became_solid = was_free and odds[row, column] > 0
        if became_solid or not flags[row, column] & SEEN:
            tile_flags[row // TILE, column // TILE] |= NEEDS_CLEARANCE | NEEDS_SEND
        if became_solid and flags[row, column] & CONFIRMED_FREE:
            new_cells[count, 0], new_cells[count, 1] = row, column
            count += 1
        flags[row, column] |= SEEN
    return count


@lean_kernel
def _count_steps_inside(start: int, step: int, cell_count: int) -> int:
    """Return how many fixed-point steps from `start` stay within cells 1 to `cell_count` - 1."""
    room = cell_count * _FIXED_ONE - 1 - start if step >= 0 else start - _FIXED_ONE
    return room // max(abs(step), 1) + 1


@kernel
def add_misses(
    cells: EvidenceGrid, scan_number: int, origins: Floats, ends: Floats, ranges: Floats
) -> None:
    """Lower the log-odds of the `cells` that beams crossed. The parameters are as in `add_hits`."""
    odds, hits, last_scan, flags, tile_flags = cells
    beam_count = len(ranges)
    for beam in range(beam_count):
        if math.isnan(ranges[beam]):
            continue
        # Clear no further than the adjacent beams, or grazing beams would erode walls and thin
        # legs.
        length = ranges[beam]
        for other in (ranges[beam - 1], ranges[(beam + 1) % beam_count]):
            if other < length:
                length = other
        length -= max(_NOISE_CELLS, _NOISE_SIGMAS * RANGE_NOISE_PER_M * length)
        x, y = origins[beam, 0], origins[beam, 1]
        dx, dy = (ends[beam, 0] - x) / ranges[beam], (ends[beam, 1] - y) / ranges[beam]
        stride = 1 / max(abs(dx), abs(dy))
        if not (1 <= x < odds.shape[1] and 1 <= y < odds.shape[0] and stride < math.inf):
            continue
        # In fixed point, as converting floats at each step would double the time.
        u, v = int(x * _FIXED_ONE), int(y * _FIXED_ONE)
        du, dv = int(dx * stride * _FIXED_ONE), int(dy * stride * _FIXED_ONE)
        inside = min(
            _count_steps_inside(u, du, odds.shape[1]), _count_steps_inside(v, dv, len(odds))
        )
        for step in range(min(int(length / stride) + 1, inside)):
            row, column = (v + dv * step) >> _FRACTION_BITS, (u + du * step) >> _FRACTION_BITS
            if (
                odds[unsigned(row), unsigned(column)] == MIN_ODDS
                or last_scan[row, column] == scan_number
            ):
                continue
            last_scan[row, column] = scan_number
            odds[row, column] -= 1
            if odds[row, column] == 0:
                tile_flags[row // TILE, column // TILE] |= NEEDS_CLEARANCE
            if odds[row, column] <= 0 and not flags[row, column] & SEEN:
                flags[row, column] |= SEEN
                tile_flags[row // TILE, column // TILE] |= NEEDS_SEND
            if odds[row, column] == MIN_ODDS:
                flags[row, column] |= CONFIRMED_FREE
            if hits[row, column, HIT_WEIGHT] > 0 and odds[row, column] <= 0:
                for channel in range(3):
                    hits[row, column, channel] *= 0.7 if odds[row, column] > MIN_ODDS else 0.0
