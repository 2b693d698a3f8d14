"""Operator overrides that mark a region as floor, despite the map or a cliff sensor."""

import numpy as np

from mtrl_ros.common.errors import MtrlError
from mtrl_ros.common.raster import Raster, combine_rasters, prefer_later
from mtrl_ros.mapping import layers
from mtrl_ros.mapping.components import label_components
from mtrl_ros.memory.store import Store

_SEARCH_RADIUS_M = 0.5  # Maximum distance from the given point to a region.


def accept_floor(store: Store, room: str, x: float, y: float) -> float:
    """Add the unmapped region of `room` at (`x`, `y`) to its floor, or clear the cliff there.

    Returns the region's area in m². Raises MtrlError if there is neither at that point.
    """
    memory = store.recall(room)
    if region := _find_nearest_region(memory.unmapped, x, y):
        _overwrite_region(store, room, layers.ACCEPTED, memory.accepted, region, 1)
        _overwrite_region(store, room, layers.UNMAPPED, memory.unmapped, region, 0)
    elif region := _find_nearest_region(memory.cliff, x, y):
        _overwrite_region(store, room, layers.CLIFF, memory.cliff, region, 0)
    else:
        raise MtrlError(
            f"the robot has found neither unmapped floor nor a cliff at ({x:g}, {y:g}); "
            "`mtrl memory show` lists what it has found"
        )
    return _compute_area_m2(region)


def withdraw_floor(store: Store, room: str, x: float, y: float) -> float:
    """Undo `accept_floor` for the region of `room` at (`x`, `y`). Returns its area in m²."""
    accepted = store.recall(room).accepted
    if (region := _find_nearest_region(accepted, x, y)) is None:
        raise MtrlError(f"no floor has been accepted at ({x:g}, {y:g})")
    _overwrite_region(store, room, layers.ACCEPTED, accepted, region, 0)
    return _compute_area_m2(region)


def _find_nearest_region(layer: Raster | None, x: float, y: float) -> Raster | None:
    """Return 1 on the connected component of 1s nearest to (`x`, `y`), and NaN elsewhere."""
    if layer is None or not (layer.values == 1).any():
        return None
    labels = label_components(layer.values == 1)[0]
    distances_m = np.hypot(*(layer.window.compute_centres(*np.nonzero(labels)) - (x, y)).T)
    if not distances_m.min() <= _SEARCH_RADIUS_M:
        return None
    region = labels == labels[labels > 0][distances_m.argmin()]
    return Raster(layer.window, np.where(region, np.float32(1), np.float32(np.nan)))


def _overwrite_region(
    store: Store, room: str, name: str, layer: Raster | None, region: Raster, value: float
) -> None:
    change = Raster(region.window, region.values * np.float32(value))
    store.set_layer(room, name, combine_rasters(layer, change, prefer_later) if layer else change)


def _compute_area_m2(region: Raster) -> float:
    return float(np.count_nonzero(region.values == 1) * region.window.cell_m**2)
