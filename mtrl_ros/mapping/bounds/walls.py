"""Enforces the map's walls where the lidar sees through them.

A lidar sees through glass, a wall that is only drawn and an open front door, and cannot see stairs.
So cells that are not free on the map stay blocked, with two exceptions: the margin in front of a
sensed surface, since maps draw walls too thick, and the footprint of furniture that was removed.
A block that is filled on the map was drawn, and is never taken for such furniture.
"""

import numpy as np
from scipy import ndimage

from mtrl_ros.common.arrays import Ints, Mask
from mtrl_ros.common.kernels import kernel, lean_kernel
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY, GridWindow
from mtrl_ros.mapping.cells import (
    ALL_FLAGS,
    FORBIDDEN,
    HIT_WEIGHT,
    KEEPOUT,
    MAP_BLOCKED,
    NEEDS_CLEARANCE,
    OFF_MAP,
    PARTITION,
    REMEMBERED,
    VACATED,
    EvidenceGrid,
)
from mtrl_ros.mapping.clearance import find_tiles_near_change
from mtrl_ros.mapping.components import label_components
from mtrl_ros.mapping.update import TILE

_MARGIN_CELLS = 4  # Two cells of a typical map.
_MAX_FURNITURE_LENGTH_M = 4.0
# Unobserved cells allowed in a footprint's outline; less than the body's width.
_MAX_UNKNOWN_CELLS = 10
# Floor that is connected within this distance of a footprint is on one side of it.
_NEIGHBOURHOOD_CELLS = 12
_AREA_TOLERANCE = 1.1  # A factor that allows for rasterised outlines.


def enforce_map_walls(window: GridWindow, cells: EvidenceGrid) -> None:
    """Update MAP_BLOCKED and VACATED in `cells`, on `window`, near tiles with NEEDS_CLEARANCE."""
    tiles = find_tiles_near_change(cells.tile_flags, 1)
    changed = tiles[_update_map_blocked(cells, tiles)]
    if len(changed):
        subwindow = window.crop_to_points(
            window.coarsen(TILE).compute_centres(*changed.T), _MAX_FURNITURE_LENGTH_M
        )
        _mark_vacated_footprints(window, cells, subwindow)


@lean_kernel
def _is_near_surface(cells: EvidenceGrid, row: int, column: int) -> bool:
    odds, hits, _, flags, _ = cells
    for r in range(max(row - _MARGIN_CELLS, 0), min(row + _MARGIN_CELLS + 1, odds.shape[0])):
        for c in range(
            max(column - _MARGIN_CELLS, 0), min(column + _MARGIN_CELLS + 1, odds.shape[1])
        ):
            if odds[r, c] > 0 and (hits[r, c, HIT_WEIGHT] > 0 or flags[r, c] & REMEMBERED):
                return True
    return False


@kernel
def _update_map_blocked(cells: EvidenceGrid, tiles: Ints) -> Mask:
    """Update MAP_BLOCKED in `tiles` (n, 2). Return a mask of the tiles in which it changed."""
    odds, _, _, flags, tile_flags = cells
    changed = np.zeros(len(tiles), np.bool_)
    for index in range(len(tiles)):
        top, left = tiles[index, 0] * TILE, tiles[index, 1] * TILE
        for row in range(top, top + TILE):
            for column in range(left, left + TILE):
                if flags[row, column] & (OFF_MAP | VACATED) != OFF_MAP:
                    continue
                is_blocked = odds[row, column] <= 0 and not _is_near_surface(cells, row, column)
                if is_blocked != (flags[row, column] & MAP_BLOCKED > 0):
                    flags[row, column] ^= MAP_BLOCKED
                    changed[index] = True
        if changed[index]:
            tile_flags[tiles[index, 0], tiles[index, 1]] |= NEEDS_CLEARANCE
    return changed


def _mark_vacated_footprints(
    window: GridWindow, cells: EvidenceGrid, subwindow: GridWindow
) -> None:
    flags = cells.flags[window.get_slices(subwindow)]
    labels, _ = label_components(
        (flags & (MAP_BLOCKED | VACATED) > 0) & (flags & (PARTITION | FORBIDDEN) == 0)
    )
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        if not (flags[rows, columns][labels[rows, columns] == label] & MAP_BLOCKED).any():
            continue
        box = subwindow.get_subwindow(rows, columns)
        around = subwindow.intersection(box.pad(_NEIGHBOURHOOD_CELLS))
        if subwindow.intersection(box.pad(1)) != box.pad(1):
            continue  # The component may continue outside `subwindow`.
        component, slices = labels[subwindow.get_slices(around)] == label, window.get_slices(around)
        if _is_vacated_footprint(component, cells.flags[slices], cells.odds[slices] > 0):
            cells.flags[slices][component] = (
                cells.flags[slices][component] & (ALL_FLAGS ^ MAP_BLOCKED) | VACATED
            )
            rows, columns = slices
            cells.tile_flags[
                rows.start // TILE : rows.stop // TILE + 1,
                columns.start // TILE : columns.stop // TILE + 1,
            ] |= NEEDS_CLEARANCE


def _is_vacated_footprint(component: Mask, flags: Ints, solid: Mask) -> bool:
    """Return whether the unmapped `component` is enclosed, and directly behind one floor region."""
    filled = ndimage.binary_fill_holes(component)
    outline = ndimage.binary_dilation(filled, EIGHT_CONNECTIVITY) & ~filled
    floor = flags & OFF_MAP == 0
    # Beside a measured surface, the outline consists of margin cells, which are neither solid nor
    # MAP_BLOCKED.
    unknown = (solid | (flags & (MAP_BLOCKED | FORBIDDEN) > 0)) & ~floor & (flags & KEEPOUT == 0)
    opening = outline & floor
    if np.count_nonzero(outline & unknown) > _MAX_UNKNOWN_CELLS or not opening.any():
        return False
    sides = label_components(floor)[0][opening]
    if sides.min() != sides.max():
        return False  # It would connect two floors, as a thick drawn wall or a doorway does.
    depth = ndimage.distance_transform_edt(~floor)[component].max()
    return bool(np.count_nonzero(component) <= _AREA_TOLERANCE * depth * np.count_nonzero(opening))
