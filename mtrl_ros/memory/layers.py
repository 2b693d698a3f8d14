"""A room's layers in compressed form, as the store sends them."""

from collections.abc import Collection
from dataclasses import dataclass, field

from mtrl_ros.common.records.area import AreaStatistics
from mtrl_ros.mapping.layers import MAP
from mtrl_ros.mapping.statistics.layer_statistics import decode_statistics
from mtrl_ros.memory.packing import unpack_raster
from mtrl_ros.memory.room_memory import RoomMemory

LOST_CLIFFS = "lost:cliff"  # the name of the layer that marks the cliffs as lost to damage


@dataclass(frozen=True)
class PackedMemory:
    """A room's compressed layers, which the store sends without unpacking them.

    `sessions` counts all sessions, and `lessons` those that updated the layers. `upkeep` holds
    each area's cleaning statistics.
    """

    sessions: int = 0
    lessons: int = 0
    layers: dict[str, bytes] = field(default_factory=dict)
    upkeep: tuple[AreaStatistics, ...] = ()

    def unpack_all(self) -> RoomMemory:
        """Unpack every layer."""
        return self._unpack_layers(self.layers)

    def unpack_map(self) -> RoomMemory:
        """Unpack only the layers that `check_map_matches` reads, which is quick."""
        return self._unpack_layers(self.layers.keys() & {MAP, LOST_CLIFFS})

    def _unpack_layers(self, names: Collection[str]) -> RoomMemory:
        layers = {
            name: decode_statistics(unpack_raster(self.layers[name]), self.lessons)
            for name in names
        }
        return RoomMemory(self.sessions, layers)
