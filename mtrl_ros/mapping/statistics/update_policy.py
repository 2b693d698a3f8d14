"""Selects the observations of a session that are learned, and merges them into a room's layers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mtrl_ros.common.raster import Layers, Raster
from mtrl_ros.mapping.layers import CHECKS, CLIFF, LIST, MAP
from mtrl_ros.mapping.registration import register_maps
from mtrl_ros.mapping.statistics.door_log import append_to_door_log
from mtrl_ros.mapping.statistics.layer_statistics import (
    LayerStatistics,
    crop_to_finite,
    decode_statistics,
    update_statistics,
)

# Returns a room's layer by name, in the storage format of `layer_statistics`; None if it has none.
LayerReader = Callable[[str], Raster | None]


@dataclass(frozen=True)
class LayerUpdate:
    """Observations to merge into a room's layers."""

    observations: Layers  # each a result of `crop_to_finite`; empty if nothing is learned
    index: int  # the room's update index after this update

    def compute_layers(self, read_layer: LayerReader) -> Iterator[tuple[str, Raster]]:
        """Yield the name and the new value of each layer that changes.

        A raster accumulates statistics, and a list is replaced. `read_layer` returns the current
        layers. They are large, so they are read and yielded one at a time.
        """

        def read_statistics(name: str) -> LayerStatistics | None:
            layer = read_layer(name)
            return decode_statistics(layer, self.index - 1) if layer else None

        for name, observed in append_to_door_log(self.observations, read_statistics).items():
            stored = read_layer(name)  # also for a list, so that a corrupt one is reported
            previous = None if name.startswith(LIST) else stored
            yield name, update_statistics(previous, observed, self.index)


def select_update(
    observed: Layers, stored_map: Raster | None, update_index: int, *, is_completed: bool
) -> LayerUpdate:
    """Return the part of a session's observations that the room's memory learns.

    An aborted session may have been mislocalised or carried, and its values have not converged.
    It contributes only its cliffs and the map that fixes their frame, and it ages no layer.

    A session on a different map contributes nothing. The check before the job misses that case if
    the store was down or still empty.

    Args:
        observed: The session's observations, by layer name.
        stored_map: The room's MAP layer in its storage format; None if it has none.
        update_index: The room's current update index.
        is_completed: Whether the job ran to its end, and was not aborted.
    """
    layers = {name: layer for name, layer in observed.items() if name != CHECKS}
    if cliffs := layers.get(CLIFF):  # only an operator may clear a cliff, by writing a 0
        layers[CLIFF] = Raster(cliffs.window, np.where(cliffs.values == 1, 1.0, np.nan))
    if not is_completed:
        layers = {name: layers[name] for name in (CLIFF, MAP) if cliffs and name in layers}
    layers = {name: cropped for name, layer in layers.items() if (cropped := crop_to_finite(layer))}
    if not layers or (stored_map and MAP in layers and not _is_same_frame(stored_map, layers[MAP])):
        return LayerUpdate({}, update_index)
    return LayerUpdate(layers, update_index + 1 if is_completed else update_index)


def _is_same_frame(stored_map: Raster, observed_map: Raster) -> bool:
    registration = register_maps(decode_statistics(stored_map, 0).latest, observed_map)
    return registration.is_same_place and not registration.frame_change
