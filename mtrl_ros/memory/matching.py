"""Checks that a map shows the same room as a memory, in the same frame."""

import math

import numpy as np
from scipy import ndimage

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.geometry import wrap_angle
from mtrl_ros.common.occupancy import FREE, OCCUPIED, OccupancyMap
from mtrl_ros.common.raster import EIGHT_CONNECTIVITY, GridWindow, Raster
from mtrl_ros.mapping.registration import Registration, register_maps
from mtrl_ros.memory.layers import LOST_CLIFFS
from mtrl_ros.memory.room_memory import RoomMemory

_CELL_M = 0.05  # a usual map's resolution; it sets the smallest shift that is detected

LOST_CLIFFS_MESSAGE = (
    "the remembered cliffs are lost to damage; run `mtrl memory repair`, cover any stairs with a "
    "keep-out, then run `mtrl memory accept-loss`"
)


class UnrelatedMapError(MtrlError):
    """No transform aligns the map with the remembered one."""


def rasterise_map(floor_map: OccupancyMap) -> Raster | None:
    """Resample `floor_map` on a fixed grid: 0 for free, 1 for occupied and NaN for unknown.

    The result is independent of the map's extent and resolution. None if no cell is free.
    """
    cropped = floor_map.crop()
    free = cropped.cells == FREE
    if not free.any():
        return None
    window = GridWindow.from_points(
        cropped.compute_floor_bounds(), _CELL_M, 4 * _CELL_M + cropped.resolution_m
    )
    cells = cropped.sample_window(window)
    values = np.select([cells == FREE, cells == OCCUPIED], [0, 1], np.nan).astype(np.float32)
    # Point sampling alone would miss thin walls.
    faces = (cropped.cells == OCCUPIED) & ndimage.binary_dilation(free, EIGHT_CONNECTIVITY)
    values[window.compute_indices(cropped.compute_centres(*np.nonzero(faces)))] = 1
    return Raster(window, values)


def check_map_matches(memory: RoomMemory, floor_map: OccupancyMap) -> None:
    """Raise MtrlError unless the room's keep-outs and cliffs can be located on `floor_map`.

    They cannot if the map shows another place (`UnrelatedMapError`) or has another frame than that
    of `memory`, or if the cliffs are lost to damage.
    """
    if LOST_CLIFFS in memory.layers:
        raise MtrlError(LOST_CLIFFS_MESSAGE)
    check_frame(memory, floor_map)


def check_frame(memory: RoomMemory, floor_map: OccupancyMap) -> None:
    """Raise MtrlError if `floor_map` differs in place or frame from the map in `memory`."""
    if not (memory.map and (raster := rasterise_map(floor_map))):
        return
    registration = register_maps(memory.map.latest, raster)
    if cause := _describe_mismatch(registration, raster):
        raise (MtrlError if registration.is_same_place else UnrelatedMapError)(
            f"the map does not match this room's memory: {cause}, so keep-outs and cliffs would "
            "be misplaced. The memory is kept; restore the old map or its `origin`, or carry the "
            "areas over with `mtrl areas` and load them under another room name"
        )


def _describe_mismatch(registration: Registration, raster: Raster) -> str | None:
    """Return how the map `raster` differs in place or frame, from its `registration`."""
    if not registration.is_same_place:
        return "too little of its floor and walls is where it was"
    if not (change := registration.frame_change):
        return None
    if change.is_mirrored:
        return "it is mirrored"
    if yaw_deg := round(math.degrees(wrap_angle(change.yaw_rad))):
        return f"its frame is rotated by {yaw_deg}°"
    # Measured at the floor, as a residual rotation distorts the shift at a distant origin.
    centre = raster.window.compute_centres(*np.nonzero(raster.values == 0)).mean(axis=0) @ np.array(
        [1, 1j]
    )
    shift_m = np.round(centre - change.invert().apply(centre), 2) + 0j
    if abs(shift_m) < _CELL_M:
        return "its frame is rotated by less than 1°"
    return f"its frame is shifted by ({shift_m.real:.2f}, {shift_m.imag:.2f}) m"
