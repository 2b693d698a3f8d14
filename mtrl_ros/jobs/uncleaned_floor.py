"""Finds the floor that a job left uncleaned, with its position and cause."""

import numpy as np
from scipy import ndimage

from mtrl_ros.common.raster import Raster, combine_rasters
from mtrl_ros.common.records.floor import FloorPart, FloorState
from mtrl_ros.mapping.components import label_components

_MIN_LISTED_M2 = 0.05  # A patch of this size is visible to a person.
_MIN_DESCRIBED_M2 = 0.25  # Smaller parts are listed, but omitted from the job's reason.
_MAX_LISTED_PARTS, _MAX_DESCRIBED_PARTS = 100, 5
_STATE_DESCRIPTIONS = {
    FloorState.NOT_REACHED: "was not reached",
    FloorState.SHUT_OFF: "is shut off",
    FloorState.ASSUMED: "was left for a remembered low object",
    FloorState.UNMAPPED: "is open, but no floor on the map",
}


def mark_unmapped_floor(floor: Raster | None, unmapped: Raster | None) -> Raster | None:
    """Return the FloorState raster `floor`, with UNMAPPED added where `unmapped` is 1.

    Those cells were observed as free space, but the map's walls exclude them.
    """
    if unmapped is None or not (unmapped.values == 1).any():
        return floor
    states = np.where(unmapped.values == 1, np.float32(FloorState.UNMAPPED), np.float32(np.nan))
    unmapped_states = Raster(unmapped.window, states)
    return combine_rasters(unmapped_states, floor, np.fmin) if floor else unmapped_states


def find_uncleaned_parts(floor: Raster) -> tuple[FloorPart, ...]:
    """Return the connected uncleaned regions of the FloorState raster `floor`.

    The largest come first, except that COVERED regions follow all others. Slivers and
    unreachable floor are omitted.
    """
    parts = []
    for state in (*_STATE_DESCRIPTIONS, FloorState.COVERED):
        labels = label_components(floor.values == state)[0]
        for label, slices in enumerate(ndimage.find_objects(labels), 1):
            points = floor.window.get_subwindow(*slices).compute_centres(
                *np.nonzero(labels[slices] == label)
            )
            if (area_m2 := len(points) * floor.window.cell_m**2) >= _MIN_LISTED_M2:
                x, y = points[np.hypot(*(points - points.mean(axis=0)).T).argmin()].tolist()
                parts.append(FloorPart(state, round(x, 2), round(y, 2), round(area_m2, 2)))
    parts.sort(key=lambda part: (part.state is FloorState.COVERED, -part.area_m2))
    return tuple(parts[:_MAX_LISTED_PARTS])


def compute_unreachable_m2(floor: Raster) -> float:
    """Return the area of the UNREACHABLE cells in the FloorState raster `floor`."""
    return float(np.count_nonzero(floor.values == FloorState.UNREACHABLE) * floor.window.cell_m**2)


def describe_parts(parts: tuple[FloorPart, ...]) -> list[str]:
    """Return a phrase for each of the largest uncleaned `parts`, and a count of the others."""
    described = [
        part
        for part in parts
        if part.state in _STATE_DESCRIPTIONS and part.area_m2 >= _MIN_DESCRIBED_M2
    ]
    descriptions = [
        f"{part.area_m2:.1f} m² at ({part.x:.1f}, {part.y:.1f}) {_STATE_DESCRIPTIONS[part.state]}"
        for part in described[:_MAX_DESCRIBED_PARTS]
    ]
    return descriptions + [f"and {len(described) - _MAX_DESCRIBED_PARTS} smaller parts"] * (
        len(described) > _MAX_DESCRIBED_PARTS
    )
